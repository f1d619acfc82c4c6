//! How a claim idles, sleeps and ends.

use std::time::Duration;

use paddock_protocol::fleet::{QueueEvent, TeardownReason};
use paddock_protocol::link::Frame;
use paddock_store::{ClaimRow, ClaimState, PastClaimRow};

use super::{Activity, ready_timeout};
use crate::Result;
use crate::change::Change;
use crate::metrics::Measure;

/// How long a hibernating worker keeps its agent.
const OFFLINE_LIFETIME: Duration = Duration::from_hours(7 * 24);

/// How long after its claim a worker can still add to the agent's timeline.
const REMEMBERED: Duration = Duration::from_hours(30 * 24);

impl Change {
    /// Ends a claim. An agent with an open run goes back into the queue.
    pub(crate) async fn end_claim(&mut self, claim: ClaimRow, why: &str) -> Result<()> {
        let agent = claim.agent_id.clone();
        self.remove_claim(claim, why).await?;
        // Boxed because seating an agent can, in turn, end a claim.
        Box::pin(self.place(&agent)).await
    }

    pub(super) async fn remove_claim(&mut self, claim: ClaimRow, why: &str) -> Result<()> {
        self.delete(&claim).await?;
        let past = PastClaimRow {
            id: claim.id.clone(),
            agent_id: claim.agent_id.clone(),
            deadline: self.now + REMEMBERED,
        };
        self.store.save(&past).await?;
        self.store.withdraw_offer(claim.id.as_str()).await?;
        self.note(&claim.agent_id, "claim_ended", format!("left worker {}: {why}", claim.worker_id)).await?;
        self.store.remove_request(&claim.agent_id).await?;
        match claim.state {
            ClaimState::Starting => return self.finish_lease(&claim.worker_id, TeardownReason::Late).await,
            ClaimState::Offline => {
                return self.finish_lease(&claim.worker_id, TeardownReason::Finished).await;
            }
            ClaimState::Seated => {}
        }
        let worker = self.worker(&claim.worker_id).await?;
        self.abandon_calls(&claim, &worker, why).await?;
        self.send(&worker.id, Frame::Unseat(claim.id.to_string()));
        if worker.is_single_use && worker.is_live() {
            self.send_home(worker, &format!("its claim has ended: {why}")).await?;
        }
        Ok(())
    }

    /// Starts the idle timer of a seat whose run has ended, or ends it if it was released meanwhile.
    pub(crate) async fn start_idling(&mut self, claim: ClaimRow) -> Result<()> {
        if !claim.is_released {
            let timeout = self.worker(&claim.worker_id).await?.profile.idle_timeout_seconds;
            let deadline = (timeout > 0).then(|| self.now + Duration::from_secs(timeout.into()));
            return self.save(&ClaimRow { deadline, ..claim }).await;
        }
        if Activity::of(&mut self.store, &claim.agent_id).await?.has_foreground {
            return self.save(&ClaimRow { deadline: Some(self.now), ..claim }).await;
        }
        self.end_claim(claim, "the claim was released").await
    }

    /// What becomes of a seat whose worker has gone: it waits for that worker if its pool does so.
    pub(super) async fn vacate(&mut self, claim: ClaimRow, why: &str) -> Result<()> {
        let agent = self.agent(&claim.agent_id).await?;
        if claim.is_released || ready_timeout(&mut self.store, &agent).await?.is_zero() {
            return self.end_claim(claim, why).await;
        }
        self.note(&agent.id, "offline", format!("worker {} is offline: {why}", claim.worker_id)).await?;
        self.put_lease_to_sleep(&claim.worker_id).await?;
        self.keep_offline(claim).await?;
        self.place(&agent.id).await
    }

    pub(super) async fn keep_offline(&mut self, claim: ClaimRow) -> Result<()> {
        self.save(&ClaimRow {
            state: ClaimState::Offline,
            deadline: Some(self.now + OFFLINE_LIFETIME),
            ..claim
        })
        .await
    }

    /// The worker that was started for a claim will not serve it.
    pub(crate) async fn fail_claim(&mut self, claim: ClaimRow, message: String) -> Result<()> {
        self.measure_for(&claim.agent_id, Measure::SpawnFailed).await?;
        self.give_up_claim(claim, message).await
    }

    /// The same, for a failure that has been counted.
    pub(super) async fn give_up_claim(&mut self, claim: ClaimRow, message: String) -> Result<()> {
        let agent = self.agent(&claim.agent_id).await?;
        self.dequeue(&agent, QueueEvent::Expired).await?;
        self.remove_claim(claim, "it could not be started").await?;
        self.fail_run(&agent.id, "spawn_failed", message).await
    }
}
