//! The way to the hub, whichever link is current, and the results that the hub has yet to store.

use std::collections::HashMap;
use std::sync::Mutex;

use paddock_link::Sender;
use paddock_protocol::calls::{CallError, ErrorCode, Outcome};
use paddock_protocol::json;
use paddock_protocol::link::{CallRef, Finished, Frame, MAX_FRAME_BYTES};
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

use crate::lock;

const MAX_RESULT_BYTES: usize = MAX_FRAME_BYTES / 2;

#[derive(Default)]
pub(crate) struct Uplink {
    state: Mutex<State>,
    stored: Notify,
    /// The tasks that send output to those who follow it.
    pub(super) followers: TaskTracker,
}

#[derive(Default)]
struct State {
    link: Option<Sender>,
    unstored: HashMap<CallRef, String>,
}

impl Uplink {
    /// With no link the frame is dropped. Whatever still matters is said again on the next.
    pub(crate) fn send(&self, frame: Frame) {
        if let Some(link) = &lock(&self.state).link {
            link.send(frame);
        }
    }

    /// Sends an outcome, now and on every new link until the hub has stored it.
    pub(crate) fn report(&self, call: CallRef, outcome: &Outcome) {
        let mut text = json::to_string(outcome);
        if text.len() > MAX_RESULT_BYTES {
            let message = format!(
                "the call ran, but its result is over the limit of {} MiB; ask for less",
                MAX_RESULT_BYTES >> 20
            );
            text = json::to_string(&Outcome::from(CallError::new(ErrorCode::TooLarge, message)));
        }
        let mut state = lock(&self.state);
        if let Some(link) = &state.link {
            link.send(Frame::Finished(Finished { call: call.clone(), outcome: text.clone() }));
        }
        state.unstored.insert(call, text);
    }

    pub(crate) fn is_unstored(&self, call: &CallRef) -> bool {
        lock(&self.state).unstored.contains_key(call)
    }

    pub(crate) fn is_connected(&self) -> bool {
        lock(&self.state).link.is_some()
    }

    /// Waits until followers have all of their output, and the hub has stored every result.
    pub(crate) async fn all_delivered(&self) {
        self.followers.close();
        self.followers.wait().await;
        loop {
            let stored = self.stored.notified();
            if lock(&self.state).unstored.is_empty() {
                return;
            }
            stored.await;
        }
    }

    pub(super) fn forget(&self, call: &CallRef) {
        lock(&self.state).unstored.remove(call);
        self.stored.notify_waiters();
    }

    pub(super) fn attach(&self, link: Option<Sender>) {
        let mut state = lock(&self.state);
        for (link, (call, outcome)) in
            link.iter().flat_map(|link| state.unstored.iter().map(move |result| (link, result)))
        {
            link.send(Frame::Finished(Finished { call: call.clone(), outcome: outcome.clone() }));
        }
        state.link = link;
    }
}
