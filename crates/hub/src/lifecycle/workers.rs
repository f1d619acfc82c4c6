//! How a worker's changes of state reach its claims.

use std::time::Duration;

use paddock_protocol::fleet::TeardownReason;
use paddock_protocol::link::{Dismissal, Frame, Readiness, Status};
use paddock_store::{ClaimState, Presence, WorkerRow};

use crate::Result;
use crate::change::{Change, Effect};

/// How long the hub remembers a worker that has gone, so that its instance is refused if it returns.
const REMEMBERED: Duration = Duration::from_hours(7 * 24);

impl Change {
    /// Records what a connected worker says about itself, and gives it work if it can take some.
    pub(crate) async fn take_status(&mut self, mut worker: WorkerRow, status: Status) -> Result<()> {
        let is_taken = worker.queue.pool().is_some() && !self.store.claims_on(&worker.id).await?.is_empty();
        let readiness = match (worker.readiness, status.readiness()) {
            (Readiness::Draining, _) | (_, Readiness::Draining) => return self.drain(worker).await,
            // It has not heard of its newest seat yet.
            _ if is_taken => Readiness::Busy,
            (_, said) => said,
        };
        let timeout = Duration::from_secs(worker.profile.idle_timeout_seconds.into());
        let leaves_when_idle = readiness == Readiness::Spent && !timeout.is_zero();
        worker.deadline = leaves_when_idle.then(|| worker.deadline.unwrap_or(self.now + timeout));
        (worker.readiness, worker.message, worker.workspace) = (readiness, status.message, status.workspace);
        self.store.save(&worker).await?;
        self.offer(worker).await
    }

    /// Sends the worker no more calls, and tells it so. It exits once its running calls have ended.
    pub(crate) async fn drain(&mut self, mut worker: WorkerRow) -> Result<()> {
        worker.readiness = Readiness::Draining;
        self.send(&worker.id, Frame::Drain(()));
        self.save(&worker).await
    }

    /// Ends a worker's instance, and lets its seats sleep or move on.
    pub(crate) async fn retire(
        &mut self,
        mut worker: WorkerRow,
        presence: Presence,
        why: &str,
    ) -> Result<()> {
        let mut seats = self.store.claims_on(&worker.id).await?;
        seats.retain(|claim| claim.state == ClaimState::Seated);
        for claim in &seats {
            self.abandon_calls(claim, &worker, why).await?;
        }
        self.mark_gone(&mut worker, presence, why).await?;
        for claim in seats {
            self.vacate(claim, why).await?;
        }
        if self.store.claims_on(&worker.id).await?.is_empty() {
            let reason =
                if presence == Presence::Lost { TeardownReason::Lost } else { TeardownReason::Finished };
            self.finish_lease(&worker.id, reason).await?;
        }
        Ok(())
    }

    pub(super) async fn mark_gone(
        &mut self,
        worker: &mut WorkerRow,
        presence: Presence,
        why: &str,
    ) -> Result<()> {
        tracing::info!(worker = %worker.id, "worker is gone: {why}");
        (worker.presence, worker.message, worker.deadline) =
            (presence, why.to_owned(), Some(self.now + REMEMBERED));
        let dismissal = if presence == Presence::Left { Dismissal::Done } else { Dismissal::Refused };
        self.send(&worker.id, dismissal.because(why));
        self.then(Effect::Detach(worker.id.clone()));
        self.touch_pools(worker).await?;
        self.save(worker).await
    }
}
