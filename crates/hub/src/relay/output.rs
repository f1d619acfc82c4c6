//! Reading a call's output from its worker.

use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;
use paddock_protocol::link::{Close, Closure, Credit, Frame, Open, WINDOW};

use super::Peer;
use super::peers::Channel;
use crate::{Fault, Hub, Result};

/// One of a call's output streams. It resumes by itself when the worker reconnects.
pub struct OutputStream(Option<Reading>);

struct Reading {
    channel: Channel,
    open: Open,
    used: u64,
    credited: u64,
}

enum Step {
    Reopen(u64),
    Chunk(Bytes),
    Closed(Close),
    Answered,
}

impl OutputStream {
    /// The output of a call that never ran.
    pub(crate) fn empty() -> Self {
        Self(None)
    }

    /// Returns once the worker has said that it has the offset.
    pub(crate) async fn open(hub: &Hub, peer: Arc<Peer>, open: Open) -> Result<Self> {
        let channel = Channel::new(hub, peer, open.offset);
        let (used, open) = (open.offset, Open { stream: channel.stream, ..open });
        let reading = Reading { channel, open, used, credited: used };
        loop {
            let step = reading.channel.until(|mail| match &mail.close {
                _ if mail.has_answered => Some(Step::Answered),
                Some(close) => Some(Step::Closed(close.clone())),
                None => take(&mut mail.must_open).then_some(Step::Reopen(mail.received)),
            });
            match step.await? {
                Step::Reopen(offset) => reading.reopen(offset),
                Step::Closed(close) => return closed(close).map(|()| Self::empty()),
                Step::Chunk(_) | Step::Answered => return Ok(Self(Some(reading))),
            }
        }
    }

    /// The next bytes, or `None` once the call has ended and all were given.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let Some(reading) = &mut self.0 else { return Ok(None) };
        loop {
            let step = reading.channel.until(|mail| {
                let closed =
                    mail.take_chunk().map(Step::Chunk).or_else(|| mail.close.clone().map(Step::Closed));
                closed.or_else(|| take(&mut mail.must_open).then_some(Step::Reopen(mail.received)))
            });
            match step.await? {
                Step::Reopen(offset) => reading.reopen(offset),
                Step::Closed(close) => return closed(close).map(|()| None),
                Step::Chunk(chunk) => {
                    reading.credit(chunk.len());
                    return Ok(Some(chunk));
                }
                Step::Answered => {}
            }
        }
    }
}

impl Reading {
    fn reopen(&self, offset: u64) {
        self.channel.send(Frame::Open(Open { offset, ..self.open.clone() }));
    }

    fn credit(&mut self, bytes: usize) {
        self.used += bytes as u64;
        if self.used - self.credited >= WINDOW / 16 {
            self.credited = self.used;
            self.channel.send(Frame::Credit(Credit { stream: self.open.stream, offset: self.used }));
        }
    }
}

fn closed(close: Close) -> Result<()> {
    match close.closure() {
        Closure::Complete | Closure::EndOfInput => Ok(()),
        Closure::Gone | Closure::Aborted => Err(Fault::Gone.error("output_gone", close.message)),
    }
}
