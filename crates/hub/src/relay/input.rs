//! Writing to a call's input on its worker.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;
use paddock_protocol::link::{CHUNK, Closure, Data, Frame, Open, Window};

use super::Peer;
use super::peers::Channel;
use crate::{Fault, Hub, Result};

/// A call's input. Each byte arrives once, also across a reconnect of the worker.
pub struct InputStream {
    channel: Channel,
    open: Open,
    window: Window,
    uncredited: VecDeque<Data>,
    closing: Option<Closure>,
}

impl InputStream {
    pub(crate) fn open(hub: &Hub, peer: Arc<Peer>, open: Open) -> Self {
        let channel = Channel::new(hub, peer, 0);
        let open = Open { stream: channel.stream, ..open };
        Self { channel, open, window: Window::at(0), uncredited: VecDeque::new(), closing: None }
    }

    /// Sends bytes, waiting while the call is behind in reading them.
    pub async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            self.wait(paddock_protocol::link::Window::is_open).await?;
            let data = self.window.send(self.open.stream, bytes.split_to(bytes.len().min(CHUNK)));
            self.uncredited.push_back(data.clone());
            self.channel.send(Frame::Data(data));
        }
        Ok(())
    }

    /// Waits until the call has been given everything, and returns how much that was. With `close`, its input ends.
    pub async fn finish(mut self, close: bool) -> Result<u64> {
        let closed = self.close(close).await;
        // A command may exit on reading its last byte, before it hears of the close.
        let sent = self.window.sent();
        if sent == 0 || self.window.credited() < sent {
            closed?;
        }
        Ok(sent)
    }

    async fn close(&mut self, close: bool) -> Result<()> {
        self.wait(|window| window.credited() == window.sent()).await?;
        let closure = if close { Closure::EndOfInput } else { Closure::Complete };
        self.closing = Some(closure);
        self.channel.send(closure.of(self.open.stream, ""));
        self.wait(|_| false).await
    }

    /// Waits until `is_ready`, or until the worker confirms the close.
    async fn wait(&mut self, is_ready: impl Fn(Window) -> bool) -> Result<()> {
        loop {
            let window = &mut self.window;
            let news = self.channel.until(|mail| {
                window.credit(mail.credit);
                (mail.close.is_some() || mail.must_open || is_ready(*window))
                    .then(|| (mail.close.clone(), take(&mut mail.must_open)))
            });
            let (close, must_open) = news.await?;
            let credited = self.window.credited();
            while self
                .uncredited
                .pop_front_if(|data| data.offset + data.bytes.len() as u64 <= credited)
                .is_some()
            {}
            match close {
                Some(close) if Some(close.closure()) == self.closing => return Ok(()),
                Some(close) => return Err(Fault::Conflict.error("input_closed", close.message)),
                None if must_open => self.say_again(),
                None => return Ok(()),
            }
        }
    }

    fn say_again(&self) {
        self.channel.send(Frame::Open(self.open.clone()));
        for data in &self.uncredited {
            self.channel.send(Frame::Data(data.clone()));
        }
        if let Some(closure) = self.closing {
            self.channel.send(closure.of(self.open.stream, ""));
        }
    }
}
