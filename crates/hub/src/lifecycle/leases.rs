//! How a machine's lease follows its worker and its claim.
//!
//! ```text
//! starting -- connects --> running -- leaves --> finished --> stopping --> no row
//!    |  ^                     |                     ^
//!    |  '- wake - sleeping <--' its claim stays     |
//!    '------------ late or failed ------------------'
//! ```

use std::time::Duration;

use paddock_protocol::fleet::TeardownReason;
use paddock_protocol::{AgentId, WorkerId};
use paddock_store::{ClaimRow, ClaimState, ControlRow, LeaseRow, LeaseState, Queue, RequestRow, RunRow};

use crate::Result;
use crate::change::Change;
use crate::metrics::Measure;

/// A run fails after this many starts have.
const SPAWN_ATTEMPTS: u32 = 4;
const LONGEST_BACKOFF: Duration = Duration::from_mins(1);

impl Change {
    /// A leased worker has connected.
    pub(crate) async fn start_lease(&mut self, lease: LeaseRow) -> Result<()> {
        let control = self.store.control(&lease.pool).await?;
        if control.failures > 0 {
            self.save(&ControlRow { failures: 0, failure: None, retry_at: self.now, ..control }).await?;
        }
        self.save(&LeaseRow { state: LeaseState::Running, deadline: None, ..lease }).await
    }

    /// A worker has an agent, so it is no longer part of the warm supply.
    pub(super) async fn use_lease(&mut self, worker: &WorkerId, agent: &AgentId) -> Result<()> {
        match self.store.lease(worker).await? {
            Some(lease) if lease.agent_id.is_none() => {
                self.save(&LeaseRow { agent_id: Some(agent.clone()), ..lease }).await
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn put_lease_to_sleep(&mut self, worker: &WorkerId) -> Result<()> {
        let Some(lease) = self.store.lease(worker).await?.filter(|lease| lease.state.is_live()) else {
            return Ok(());
        };
        self.save(&LeaseRow { state: LeaseState::Sleeping, deadline: None, ..lease }).await
    }

    /// The worker's machine, if a controller started it, is no longer needed.
    pub(super) async fn finish_lease(&mut self, worker: &WorkerId, reason: TeardownReason) -> Result<()> {
        match self.store.lease(worker).await?.filter(|lease| lease.state.is_live()) {
            Some(lease) if lease.needs_teardown => {
                self.save(&LeaseRow {
                    state: LeaseState::Finished,
                    reason: Some(reason),
                    deadline: None,
                    ..lease
                })
                .await
            }
            Some(lease) => self.delete(&lease).await,
            None => Ok(()),
        }
    }

    pub(super) async fn lease_is_due(&mut self, lease: LeaseRow) -> Result<()> {
        if lease.state != LeaseState::Starting {
            // The controller that took its teardown has not been heard from.
            return self.save(&LeaseRow { state: LeaseState::Finished, deadline: None, ..lease }).await;
        }
        let said = if lease.message.is_empty() {
            String::new()
        } else {
            format!("; the spawn hook said: {}", lease.message)
        };
        let message = format!(
            "worker {} did not connect within the controller's --spawn-timeout{said}",
            lease.worker_id
        );
        self.lease_failed(lease, TeardownReason::Late, message).await
    }

    /// No worker came of a start. What it was for is tried again later, and later each time.
    pub(crate) async fn lease_failed(
        &mut self,
        lease: LeaseRow,
        reason: TeardownReason,
        message: String,
    ) -> Result<()> {
        match self.store.claims_on(&lease.worker_id).await?.pop() {
            Some(claim) if claim.state == ClaimState::Offline => {
                self.put_lease_to_sleep(&lease.worker_id).await?;
                self.count_failure(&claim.agent_id, &message).await?;
                self.hold_back(&claim.agent_id).await
            }
            Some(claim) => {
                self.finish_lease(&lease.worker_id, reason).await?;
                self.retry_claim(claim, message).await
            }
            None => {
                self.finish_lease(&lease.worker_id, reason).await?;
                self.measure(&Queue::Pool(lease.pool.clone()), Measure::SpawnFailed);
                let mut control = self.store.control(&lease.pool).await?;
                // Workers that were started together and fail together count as one round.
                if control.retry_at <= self.now {
                    control.failures += 1;
                    control.retry_at = self.now + backoff(control.failures);
                }
                self.save(&ControlRow { failure: Some(message), ..control }).await
            }
        }
    }

    /// The worker that was started for a claim cannot serve it. Only a start that holds a lease is tried again.
    pub(crate) async fn reject_worker(&mut self, claim: ClaimRow, message: String) -> Result<()> {
        match self.store.lease(&claim.worker_id).await? {
            Some(_) => self.retry_claim(claim, message).await,
            None => self.fail_claim(claim, message).await,
        }
    }

    async fn retry_claim(&mut self, claim: ClaimRow, message: String) -> Result<()> {
        let agent = claim.agent_id.clone();
        if self.count_failure(&agent, &message).await? >= SPAWN_ATTEMPTS {
            return self.give_up_claim(claim, message).await;
        }
        self.end_claim(claim, "it could not be started").await?;
        self.hold_back(&agent).await
    }

    /// Returns how many starts have failed for the agent's run.
    async fn count_failure(&mut self, agent: &AgentId, message: &str) -> Result<u32> {
        self.note(agent, "spawn_failed", message).await?;
        let agent = self.agent(agent).await?;
        self.measure(&agent.queue, Measure::SpawnFailed);
        let run = self.latest_run(&agent).await?;
        let spawn_failures = run.spawn_failures + 1;
        self.save(&RunRow { spawn_failures, spawn_failure: Some(message.to_owned()), ..run }).await?;
        Ok(spawn_failures)
    }

    async fn hold_back(&mut self, agent: &AgentId) -> Result<()> {
        let Some(request) = self.store.request(agent).await? else { return Ok(()) };
        let agent = self.agent(agent).await?;
        let spawn_after = self.now + backoff(self.latest_run(&agent).await?.spawn_failures);
        self.save(&RequestRow { spawn_after, ..request }).await
    }
}

/// One second, then twice as long each time.
fn backoff(failures: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(failures.saturating_sub(1))).min(LONGEST_BACKOFF)
}
