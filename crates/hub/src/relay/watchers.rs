//! Wakes the callers who wait for a call.

use std::collections::HashMap;
use std::sync::Mutex;

use paddock_protocol::calls::Call;
use paddock_protocol::{AgentId, CallId};
use tokio::sync::watch;

use crate::Hub;
use crate::hub::lock;

type Key = (AgentId, CallId);

#[derive(Default)]
pub(crate) struct CallWatchers(Mutex<HashMap<Key, watch::Sender<Progress>>>);

/// What has happened to a call since someone began to watch it.
#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) has_started: bool,
    pub(crate) ended: Option<Call>,
}

impl CallWatchers {
    pub(crate) fn update(&self, agent: AgentId, call: CallId, change: impl FnOnce(&mut Progress)) {
        if let Some(progress) = lock(&self.0).get(&(agent, call)) {
            progress.send_modify(change);
        }
    }
}

/// Make it before you read the call's row, and no change can fall between the two.
pub(crate) struct CallWatch {
    hub: Hub,
    key: Key,
    progress: Option<watch::Receiver<Progress>>,
}

impl CallWatch {
    pub(crate) fn new(hub: &Hub, agent: &AgentId, call: &CallId) -> Self {
        let key = (agent.clone(), call.clone());
        let progress = lock(&hub.0.watchers.0).entry(key.clone()).or_default().subscribe();
        Self { hub: hub.clone(), key, progress: Some(progress) }
    }

    /// Waits for any news of the call. Gives nothing if the hub stops first.
    pub(crate) async fn changed(&mut self) -> Option<()> {
        self.hub.0.stopping.run_until_cancelled(self.progress.as_mut()?.changed()).await?.ok()
    }

    /// Waits until `read` gives something. Gives nothing if the hub stops first.
    pub(crate) async fn until<T>(&mut self, read: impl Fn(&Progress) -> Option<T>) -> Option<T> {
        loop {
            if let Some(found) = read(&self.progress.as_mut()?.borrow_and_update()) {
                return Some(found);
            }
            self.changed().await?;
        }
    }
}

impl Drop for CallWatch {
    fn drop(&mut self) {
        let mut watchers = lock(&self.hub.0.watchers.0);
        self.progress = None;
        if watchers.get(&self.key).is_some_and(watch::Sender::is_closed) {
            watchers.remove(&self.key);
        }
    }
}
