//! Keeping one owner from taking the whole queue, or the whole fleet.

use paddock_protocol::PrincipalId;
use paddock_store::{AgentRow, ClaimState, HeldRow};

use crate::change::Change;
use crate::{Fault, Result};

impl Change {
    /// A follow-up that has its worker adds nothing to the queue.
    pub(super) async fn check_waiting_quota(&mut self, agent: &AgentRow) -> Result<()> {
        let limit = self.settings().await?.max_waiting_per_owner;
        if limit == 0
            || self.store.claim_of(&agent.id).await?.is_some_and(|claim| claim.state != ClaimState::Offline)
            || self.store.count_waiting(agent.owner).await? < limit.into()
        {
            return Ok(());
        }
        let message = format!(
            "its owner has {limit} requests waiting, which is the team's `maxWaitingPerOwner`; try again when some have a worker"
        );
        Err(Fault::TooOften.error("too_many_waiting", message))
    }

    /// Returns whether the request was held back, behind any of its owner's that are already.
    pub(super) async fn hold_if_over_quota(&mut self, agent: &AgentRow) -> Result<bool> {
        if agent.queue.pool().is_none()
            || (self.has_room(agent.owner).await?
                && self.store.next_held_request(agent.owner).await?.is_none())
        {
            return Ok(false);
        }
        let (number, deadline) =
            (self.latest_run(agent).await?.number, self.now + self.hub.0.config.request_lifetime);
        self.make_durable();
        self.store
            .hold_request(&HeldRow { agent_id: agent.id.clone(), number, owner: agent.owner, deadline })
            .await?;
        self.note(&agent.id, "held", "held back by the team's `maxSeatsPerOwner`").await.map(|()| true)
    }

    pub(super) async fn release_held_requests(&mut self) -> Result<()> {
        for held in self.store.due_held_requests(self.now).await? {
            self.expire_request(&held.agent_id).await?;
        }
        for HeldRow { owner, .. } in self.store.first_held_requests().await? {
            for _ in 0..paddock_store::DUE_BATCH {
                let (true, Some(held)) =
                    (self.has_room(owner).await?, self.store.next_held_request(owner).await?)
                else {
                    break;
                };
                self.store.forget_held_request(&held.agent_id).await?;
                let (agent, asleep) =
                    (self.agent(&held.agent_id).await?, self.store.claim_of(&held.agent_id).await?);
                self.seek_worker(agent, asleep).await?;
            }
        }
        Ok(())
    }

    async fn has_room(&mut self, owner: PrincipalId) -> Result<bool> {
        let limit = self.settings().await?.max_seats_per_owner;
        Ok(limit == 0 || self.store.count_places(owner).await? < limit.into())
    }
}
