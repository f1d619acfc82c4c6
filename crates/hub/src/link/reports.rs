//! What a connected worker tells the hub. A worker speaks only for its own claims.

use std::sync::Arc;

use paddock_link::Sender;
use paddock_protocol::calls::{CallError, Outcome};
use paddock_protocol::link::{CallRef, Decline, Finished, Frame, Note};
use paddock_protocol::{WorkerId, json};
use paddock_store::{ClaimRow, Presence, Session, WorkerRow};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::change::Change;
use crate::relay::Peer;
use crate::{Fault, Hub, Result};

/// The most characters kept of a worker's free-form message.
const MAX_MESSAGE: usize = 4000;

/// A result that a working store has refused this often is given up, or its worker would send it for ever.
const STORE_TRIES: usize = 3;

/// One link of one worker.
pub(super) struct Admitted {
    pub(super) hub: Hub,
    pub(super) worker: WorkerId,
    pub(super) number: i64,
    pub(super) peer: Arc<Peer>,
    pub(super) link: Sender,
    pub(super) ended: CancellationToken,
    pub(super) open_questions: Arc<Semaphore>,
}

impl Admitted {
    pub(super) async fn handle(&self, frame: Frame) -> Result<()> {
        match frame {
            Frame::Finished(finished) => self.finished(finished).await?,
            Frame::Started(call) => self.started(&call).await?,
            Frame::Data(ref data) => self.peer.deliver(data.stream, frame),
            Frame::Credit(ref credit) => self.peer.deliver(credit.stream, frame),
            Frame::Close(ref close) => self.peer.deliver(close.stream, frame),
            Frame::Ask(ask) => self.asked(ask).await?,
            Frame::Status(_) | Frame::Report(_) | Frame::Decline(_) | Frame::Note(_) | Frame::Goodbye(()) => {
                Box::pin(self.report(frame)).await?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The worker's row, unless another link has replaced this one or the worker is gone.
    pub(super) async fn current(&self, change: &mut Change) -> Result<Option<WorkerRow>> {
        let worker = change.store.worker(&self.worker).await?;
        Ok(worker.filter(|worker| worker.number == self.number && worker.presence == Presence::Connected))
    }

    pub(super) async fn own_claim(&self, store: &mut Session, id: &str) -> Result<Option<ClaimRow>> {
        let Ok(id) = id.parse() else { return Ok(None) };
        Ok(store.claim(&id).await?.filter(|claim| claim.worker_id == self.worker))
    }

    async fn started(&self, call: &CallRef) -> Result<()> {
        let claim = self.own_claim(&mut self.hub.0.store.read().await?, &call.claim).await?;
        if let (Some(claim), Ok(id)) = (claim, call.id.parse()) {
            self.hub.0.watchers.update(&(claim.agent_id, id), |progress| progress.has_started = true);
        }
        Ok(())
    }

    async fn finished(&self, Finished { call, outcome: stored }: Finished) -> Result<()> {
        let mut lack = "its worker sent a result that the hub cannot read";
        for _ in 0..STORE_TRIES {
            let outcome = json::from_slice::<Outcome>(stored.as_bytes());
            let Some(outcome) = outcome.ok().filter(|outcome| outcome.status.is_final()) else { break };
            // A store that is away fails here, and one that is full may get room. The worker then says it again.
            let mut change = Change::begin(&self.hub).await?;
            match self.take_outcome(&mut change, &call, outcome, &stored).await {
                Ok(()) => return self.acknowledge(change, call).await,
                Err(error) if error.fault != Fault::Internal => return Err(error),
                Err(error) => {
                    tracing::error!(error = &error as &dyn std::error::Error, "could not store a result");
                }
            }
            lack = "the hub's store refuses its result; the hub's log has the cause";
        }
        let stand_in = Outcome::from(CallError::tool(format!("the call ran, but {lack}")));
        let (stored, mut change) = (json::to_string(&stand_in), Change::begin(&self.hub).await?);
        self.take_outcome(&mut change, &call, stand_in, &stored).await?;
        self.acknowledge(change, call).await
    }

    async fn take_outcome(
        &self,
        change: &mut Change,
        call: &CallRef,
        outcome: Outcome,
        stored: &str,
    ) -> Result<()> {
        match (self.own_claim(&mut change.store, &call.claim).await?, call.id.parse()) {
            (Some(claim), Ok(id)) => change.take_outcome(&claim, id, outcome, stored).await,
            _ => Ok(()),
        }
    }

    async fn acknowledge(&self, change: Change, call: CallRef) -> Result<()> {
        change.commit().await?;
        self.peer.send(Frame::Stored(call));
        Ok(())
    }

    async fn report(&self, frame: Frame) -> Result<()> {
        let mut change = Change::begin(&self.hub).await?;
        let Some(worker) = self.current(&mut change).await? else { return Ok(()) };
        match frame {
            Frame::Status(mut status) => {
                status.message = shorten(&status.message);
                change.take_status(worker, status).await?;
            }
            Frame::Report(report) => {
                let claim = self.own_claim(&mut change.store, &report.subject).await?;
                change.take_report(&self.worker, claim, report).await?;
            }
            Frame::Decline(decline) => self.declined(&mut change, decline).await?,
            Frame::Note(Note { claim, kind, message }) => {
                if let Some(claim) = self.own_claim(&mut change.store, &claim).await? {
                    change.note(&claim.agent_id, &shorten(&kind), shorten(&message)).await?;
                }
            }
            // It has reported all that it started, so anything still open is not known to have stopped.
            _ => {
                let why = if worker.message.is_empty() {
                    "it was stopped".to_owned()
                } else {
                    worker.message.clone()
                };
                change.retire(WorkerRow { presence: Presence::Away, ..worker }, Presence::Left, &why).await?;
            }
        }
        change.commit().await
    }

    async fn declined(&self, change: &mut Change, decline: Decline) -> Result<()> {
        let Some(claim) = self.own_claim(&mut change.store, &decline.claim).await? else { return Ok(()) };
        let why = shorten(&decline.message);
        change.recall_calls(&claim).await?;
        if decline.is_failed_clone {
            change.clone_failed(claim, why).await
        } else if claim.is_spawned {
            change.reject_worker(claim, format!("worker {} cannot serve: {why}", self.worker)).await
        } else {
            change.end_claim(claim, &why).await
        }
    }
}

pub(super) fn shorten(message: &str) -> String {
    message.chars().take(MAX_MESSAGE).collect()
}
