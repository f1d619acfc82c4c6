//! Takes deduplication out of the real hub and workers from the outside, to see that the checker notices.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use paddock_protocol::link::{CallRef, Finished, Frame, Open, Start};

use crate::interpose;

/// The hub's half: its store loses the call's row.
pub(super) fn forget_call(store: &Path, id: &str) {
    rusqlite::Connection::open(store).unwrap().execute("DELETE FROM calls WHERE id = ?1", [id]).unwrap();
}

/// The workers' half: on links through the address that it gives, a call has a new name each time that it is sent.
pub(super) fn disguise_calls(hub: &str) -> String {
    let times_sent = Mutex::new(HashMap::<CallRef, u32>::new());
    interpose(hub, move |frame| {
        let mut times_sent = times_sent.lock().unwrap();
        if let Frame::Start(Start { call, .. }) = frame {
            *times_sent.entry(call.clone()).or_default() += 1;
        }
        match frame {
            Frame::Start(Start { call, .. })
            | Frame::Open(Open { call, .. })
            | Frame::Cancel(call)
            | Frame::Stored(call) => {
                call.id = format!("{}#{}", call.id, times_sent.get(call).unwrap_or(&0));
            }
            Frame::Finished(Finished { call, .. }) | Frame::Started(call) => {
                call.id.truncate(call.id.find('#').unwrap());
            }
            _ => {}
        }
    })
}
