//! Live claims, and the little that is kept of those that have ended.

use paddock_protocol::{AgentId, ClaimId, PrincipalId, Timestamp, WorkerId, spelled};

use super::due;
use crate::column::text_column;
use crate::record::record;
use crate::{Session, StoreError};

record! {
    /// An agent bound to a worker id.
    pub struct ClaimRow in "claims" {
        /// Its id.
        id: ClaimId,
        /// The agent, which has no other claim.
        agent_id: AgentId,
        /// The worker id.
        worker_id: WorkerId,
        /// The only principal whose worker may serve it. An admin's claim is open until a worker connects.
        principal: Option<PrincipalId>,
        /// Whether a controller made it for a worker that it was about to start.
        is_spawned: bool,
        /// Where it is in its life.
        state: ClaimState,
        /// Whether it ends as soon as the run does.
        is_released: bool,
        /// When its worker is late, idle for too long, or no longer expected.
        deadline: Option<Timestamp>,
    }
}

record! {
    /// A claim whose worker may still have something to say, such as where it has saved the agent's work.
    pub struct PastClaimRow in "past_claims" {
        /// Its id.
        id: ClaimId,
        /// The agent.
        agent_id: AgentId,
        /// When it is forgotten.
        deadline: Timestamp,
    }
}

spelled! {
    /// Where a claim is in its life.
    pub enum ClaimState {
        /// Its worker has not connected yet.
        Starting = "starting",
        /// A live worker serves it.
        Seated = "seated",
        /// Its worker has gone, and may be woken.
        Offline = "offline",
    }
}
text_column!(ClaimState);

impl Session {
    /// One claim.
    pub async fn claim(&mut self, id: &ClaimId) -> Result<Option<ClaimRow>, StoreError> {
        self.one("WHERE id = $1", &[id]).await
    }

    /// Removes the past claims whose deadline has come.
    pub async fn forget_past_claims(&mut self, now: Timestamp) -> Result<(), StoreError> {
        self.execute("DELETE FROM past_claims WHERE deadline <= $1", &[&now]).await
    }

    /// An agent's claim.
    pub async fn claim_of(&mut self, agent: &AgentId) -> Result<Option<ClaimRow>, StoreError> {
        self.one("WHERE agent_id = $1", &[agent]).await
    }

    /// The claims on a worker id. A pool worker has at most one.
    pub async fn claims_on(&mut self, worker: &WorkerId) -> Result<Vec<ClaimRow>, StoreError> {
        self.all("WHERE worker_id = $1", &[worker]).await
    }

    /// How many pool workers serve agents of `owner`.
    pub async fn count_pool_seats(&mut self, owner: PrincipalId) -> Result<i64, StoreError> {
        let sql = "SELECT COUNT(*) FROM claims JOIN agents ON agents.id = claims.agent_id
                   WHERE claims.state = 'seated' AND agents.owner = $1 AND agents.queue LIKE 'pool:%'";
        Ok(self.scalar(sql, &[&owner]).await?.unwrap_or(0))
    }

    /// Claims whose deadline has come.
    pub async fn due_claims(&mut self, now: Timestamp) -> Result<Vec<ClaimRow>, StoreError> {
        self.all(&due(), &[&now]).await
    }
}
