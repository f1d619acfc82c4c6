//! How a worker's changes of state reach its claims.

use std::time::Duration;

use paddock_protocol::fleet::TeardownReason;
use paddock_protocol::link::{Dismissal, Frame, Readiness, Status};
use paddock_store::{ClaimRow, ClaimState, Presence, WorkerRow};

use crate::Result;
use crate::change::{Change, Effect};

/// How long the hub remembers a worker that has gone, so that its instance is refused if it returns.
const REMEMBERED: Duration = Duration::from_hours(7 * 24);

/// How long a worker that is sent home has to run its last hooks and save its agent's work.
const FAREWELL: Duration = Duration::from_mins(10);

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
        if std::mem::replace(&mut worker.readiness, Readiness::Draining) != Readiness::Draining {
            worker.message.clear();
        }
        self.send(&worker.id, Frame::Drain(()));
        self.save(&worker).await
    }

    /// Has a worker leave. Its machine is torn down only once it has said goodbye.
    pub(super) async fn send_home(&mut self, mut worker: WorkerRow, why: &str) -> Result<()> {
        if worker.presence != Presence::Connected {
            return Box::pin(self.retire(worker, Presence::Left, why)).await;
        }
        for claim in self.store.claims_on(&worker.id).await? {
            self.abandon_calls(&claim, &worker, why).await?;
            self.save(&ClaimRow { deadline: None, ..claim }).await?;
        }
        (worker.readiness, worker.message, worker.deadline) =
            (Readiness::Draining, why.to_owned(), Some(self.now + FAREWELL));
        self.send(&worker.id, Frame::Leave(why.to_owned()));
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

    async fn mark_gone(&mut self, worker: &mut WorkerRow, presence: Presence, why: &str) -> Result<()> {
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
