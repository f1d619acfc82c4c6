//! Attaching to a call's input and output.

use std::sync::Arc;

use paddock_protocol::audit::Action;
use paddock_protocol::calls::{CallStatus, Stream};
use paddock_protocol::link::{CallRef, Open, Port};
use paddock_protocol::tools::is_unlisted;
use paddock_protocol::{AgentId, CallId};
use paddock_store::{CallRow, Deed, Session};

use crate::lifecycle::is_cloning;
use crate::relay::{CallWatch, Peer};
use crate::{Caller, Fault, HubError, InputStream, OutputStream, Result};

impl Caller {
    /// Follows one of a call's output streams from `offset`. A queued call is waited for.
    pub async fn output(
        &self,
        agent: &AgentId,
        id: &CallId,
        stream: Stream,
        offset: u64,
    ) -> Result<OutputStream> {
        let (row, seat) = Box::pin(self.when_sent(agent, id, None)).await?;
        let Some((peer, call)) = seat else {
            let gone =
                Fault::Gone.error("output_gone", "the call's seat has ended; only its stored result remains");
            return if row.instance.is_some() { Err(gone) } else { Ok(OutputStream::empty()) };
        };
        let port = if stream == Stream::Stdout { Port::Stdout } else { Port::Stderr };
        OutputStream::open(&self.hub, peer, Open { stream: 0, call, port: port.into(), offset }).await
    }

    /// Writes to the input of a call that asked for some. A queued call is waited for.
    pub async fn input(&self, agent: &AgentId, id: &CallId) -> Result<InputStream> {
        let (row, seat) = Box::pin(self.when_sent(agent, id, Some(Action::CallInputOpened))).await?;
        let ended = || Fault::Conflict.error("input_closed", "the call has ended");
        let (peer, call) = seat.filter(|_| !row.status.is_final()).ok_or_else(ended)?;
        Ok(InputStream::open(&self.hub, peer, Open { stream: 0, call, port: Port::Stdin.into(), offset: 0 }))
    }

    /// The call once it has left the queue, and where it runs if that seat is still there.
    async fn when_sent(
        &self,
        agent: &AgentId,
        id: &CallId,
        action: Option<Action>,
    ) -> Result<(CallRow, Option<(Arc<Peer>, CallRef)>)> {
        loop {
            let mut watch = CallWatch::new(&self.hub, agent, id);
            let mut offer = self.hub.watch_offer(agent.to_string());
            // Taking the writer's turn means that the call's `Start` has gone out before anything that follows here.
            let mut change = self.change().await?;
            let row = self.own_call(&mut change.store, agent, id).await?;
            let seat = self.seat_of(&mut change.store, &row).await?;
            // If the clone fails, the call goes back into the queue.
            let is_cloning = match &row.claim_id {
                Some(claim) if row.status == CallStatus::Running => {
                    is_cloning(&mut change.store, claim).await?
                }
                _ => false,
            };
            let is_sent = row.status != CallStatus::Queued && !is_cloning;
            if let Some(action) =
                action.filter(|_| is_sent && !row.status.is_final() && !is_unlisted(&row.tool))
            {
                self.record_on_call(&mut change, &row, Deed::new(action)).await?;
            }
            change.commit().await?;
            if is_sent {
                return Ok((row, seat));
            }
            let news = tokio::select! { news = watch.changed() => news, news = offer.changed() => news };
            news.ok_or_else(HubError::stopping)?;
        }
    }

    async fn seat_of(&self, store: &mut Session, call: &CallRow) -> Result<Option<(Arc<Peer>, CallRef)>> {
        let (Some(claim), Some(instance)) = (&call.claim_id, &call.instance) else { return Ok(None) };
        let Some(claim) = store.claim(claim).await? else { return Ok(None) };
        let worker = store
            .worker(&claim.worker_id)
            .await?
            .filter(|worker| worker.is_live() && worker.instance == *instance);
        let reference = CallRef { claim: claim.id.to_string(), id: call.id.to_string() };
        Ok(worker.map(|worker| (self.hub.0.peers.get(&worker.id, instance), reference)))
    }
}
