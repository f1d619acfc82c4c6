//! Giving a seat's sandboxes the secrets of the open run.

use std::sync::Arc;

use paddock_protocol::secrets::EnvVars;

use super::Session;
use crate::lock;
use crate::seat::Room;

/// A shorter line of a secret, such as a brace, is too common to mask.
const MIN_LINE_BYTES: usize = 16;

impl Session {
    /// Acts on the hub's newest briefing, unless that has been done.
    pub(crate) async fn deliver_secrets(&self) {
        let mut delivered = self.delivered.lock().await;
        let newest = Arc::clone(&lock(&self.newest_briefing));
        if Arc::ptr_eq(&delivered, &newest) {
            return;
        }
        self.room.secrets.add(
            newest.secrets.0.values().chain(newest.team_secrets.0.values()).flat_map(|value| forms(value)),
        );
        replace(&self.room, &delivered.secrets, &newest.secrets).await;
        if let Some(guard) = self.guard.get() {
            replace(guard, &delivered.team_secrets, &newest.team_secrets).await;
        }
        for notice in newest.notices.iter().filter(|notice| !delivered.notices.contains(notice)) {
            self.complain(&notice.code, vec![notice.message.clone()]);
        }
        *delivered = newest;
    }
}

async fn replace(room: &Room, old: &EnvVars, new: &EnvVars) {
    let gone = old.0.keys().filter(|name| !new.0.contains_key(*name)).map(|name| (name.clone(), None));
    let changed = new.0.iter().filter(|(name, value)| old.0.get(*name) != Some(value));
    room.change_variables(
        gone.chain(changed.map(|(name, value)| (name.clone(), Some(value.clone())))).collect(),
    )
    .await;
}

/// How a secret shows in output: whole, inside JSON, or a line at a time as from a terminal or `grep`.
fn forms(value: &str) -> Vec<String> {
    let (value, quoted) = (value.trim(), serde_json::Value::from(value.trim()).to_string());
    let lines = value.lines().map(str::trim).filter(|line| line.len() >= MIN_LINE_BYTES);
    [value, &quoted[1..quoted.len() - 1]].into_iter().chain(lines).map(str::to_owned).collect()
}
