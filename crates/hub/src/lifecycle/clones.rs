//! A request whose repositories are being cloned, or could not be.

use paddock_protocol::ClaimId;
use paddock_protocol::agents::AgentStatus;
use paddock_protocol::link::Ability;
use paddock_store::{ClaimRow, RunRow, Session};

use crate::Result;
use crate::change::Change;

const ATTEMPTS: u32 = 4;

/// A seat says what it offers once it is ready.
pub(crate) async fn is_cloning(store: &mut Session, claim: &ClaimId) -> Result<bool> {
    let Some(row) = store.offer(claim.as_str()).await?.filter(|row| row.offer.is_none()) else {
        return Ok(false);
    };
    Ok(store.worker(&row.worker_id).await?.is_some_and(|worker| worker.can(Ability::Clone)))
}

impl Change {
    /// Queues the request again, or fails its run. Whichever worker takes it next waits a little first.
    pub(crate) async fn clone_failed(&mut self, claim: ClaimRow, message: String) -> Result<()> {
        let agent = self.agent(&claim.agent_id).await?;
        self.note(&agent.id, "clone_failed", &message).await?;
        self.remove_claim(claim, "the clone has failed").await?;
        if agent.status != AgentStatus::Active {
            return Ok(());
        }
        let run = self.latest_run(&agent).await?;
        let clone_failures = run.clone_failures + 1;
        self.save(&RunRow { clone_failures, clone_failure: Some(message.clone()), ..run }).await?;
        if clone_failures < ATTEMPTS {
            self.place(&agent.id).await
        } else {
            self.fail_run(&agent.id, "clone_failed", message).await
        }
    }
}
