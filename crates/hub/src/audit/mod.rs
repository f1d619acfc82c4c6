//! Writing the audit log. An entry is part of the [`Change`] that it describes.

mod excerpt;
mod search;

use paddock_protocol::WorkerId;
use paddock_protocol::audit::Action;
use paddock_store::{Actor, AgentRow, CallRow, Deed};
use serde_json::{Value, json};

pub(crate) use excerpt::KnownSecrets;

use crate::change::Change;
use crate::{Caller, Result};

/// The fields of a call's input that say what it does. The rest may be a file's content, which is not the hub's to keep.
const TELLING_FIELDS: [&str; 5] = ["command", "cwd", "path", "pattern", "event"];

impl Caller {
    /// Who it is in the log.
    pub(crate) fn actor(&self) -> Actor {
        Actor::Principal(self.credential.principal, Some(self.credential.key.id.clone()))
    }

    pub(crate) async fn record(&self, change: &mut Change, deed: Deed) -> Result<()> {
        change.record(&self.actor(), deed).await
    }

    /// Records something that is done to a call that exists, and where that runs.
    pub(crate) async fn record_on_call(&self, change: &mut Change, call: &CallRow, deed: Deed) -> Result<()> {
        let agent = change.agent(&call.agent_id).await?;
        let claim = change.store.claim_of(&agent.id).await?;
        let worker =
            claim.filter(|claim| call.claim_id.as_ref() == Some(&claim.id)).map(|claim| claim.worker_id);
        self.record(change, deed.to(&call.id).of(&agent).on(&worker)).await
    }
}

impl Change {
    pub(crate) async fn record(&mut self, actor: &Actor, deed: Deed) -> Result<()> {
        Ok(self.store.audit(actor, deed, self.now).await?)
    }

    /// Records a call that `caller` makes, or with none, one that the hub sends on after it has waited.
    pub(crate) async fn record_call(
        &mut self,
        caller: Option<&Caller>,
        agent: &AgentRow,
        worker: Option<&WorkerId>,
        (call, input): (&CallRow, &Value),
    ) -> Result<()> {
        let details = self.describe_call(agent, call, input).await?;
        let (actor, action) =
            caller.map_or((Actor::Hub, Action::CallPlaced), |caller| (caller.actor(), Action::CallMade));
        self.record(&actor, Deed::new(action).to(&call.id).of(agent).on(worker).with(details)).await
    }

    pub(crate) async fn describe_call(
        &mut self,
        agent: &AgentRow,
        call: &CallRow,
        input: &Value,
    ) -> Result<Value> {
        let mut details = json!({"tool": call.tool, "inputDigest": call.digest});
        for field in TELLING_FIELDS {
            if let Some(text) = input[field].as_str() {
                details[field] = self.excerpt(agent, text).await?.into();
            }
        }
        Ok(details)
    }
}
