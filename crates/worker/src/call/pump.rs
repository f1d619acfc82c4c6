//! Moving one output stream from its pipe, through the mask, into the spool.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use paddock_sandbox::Pipe;
use tokio::time::timeout;

use super::Output;
use crate::output::{Excerpt, Secrets, StreamMask};

/// How long output is still collected after a command has exited with its pipes held open, as by `>(tee log)`.
const LINGER: Duration = Duration::from_millis(100);
/// How long a few bytes that only might start a secret are held back.
const PROMPT_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Pump {
    pipe: Option<Pipe>,
    output: Arc<Output>,
    /// A download has none, because its bytes are never altered.
    secrets: Option<Arc<Secrets>>,
    mask: StreamMask,
    excerpt: Option<Excerpt>,
}

impl Pump {
    pub(super) fn new(pipe: Pipe, output: Arc<Output>, secrets: Option<Arc<Secrets>>) -> Self {
        Self {
            pipe: Some(pipe),
            output,
            excerpt: secrets.is_some().then(Excerpt::default),
            secrets,
            mask: StreamMask::default(),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.pipe.is_some()
    }

    /// Pumps until every writer has closed the pipe. Cancelling it loses nothing.
    pub(super) async fn run(&mut self) {
        while let Some(pipe) = &self.pipe {
            self.output.log.room().await;
            let read = pipe.read();
            if !self.mask.holds_harmless() {
                let chunk = read.await;
                self.take(chunk.unwrap_or_default());
            } else if let Ok(chunk) = timeout(PROMPT_DELAY, read).await {
                self.take(chunk.unwrap_or_default());
            } else {
                let shown = self.mask.show_harmless();
                self.emit(shown);
            }
        }
    }

    /// Collects what the call wrote before it ended, and marks that as the end for those who follow it.
    pub(super) async fn finish(&mut self) -> Option<Excerpt> {
        let mut owed = self.pipe.as_ref().map_or(0, Pipe::unread);
        while let Some(pipe) = &self.pipe {
            let chunk = match pipe.try_read() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                chunk => chunk.unwrap_or_default(),
            };
            let (is_from_survivor, length) = (owed == 0, chunk.len());
            self.take(chunk);
            owed = owed.saturating_sub(length);
            if is_from_survivor {
                break;
            }
        }
        if self.is_open() {
            timeout(LINGER, self.run()).await.ok();
        }
        if self.mask.holds_harmless() {
            let shown = self.mask.show_harmless();
            self.emit(shown);
        }
        let length = self.output.log.kept().end;
        self.output.progress.send_modify(|progress| progress.length_at_end = Some(length));
        self.excerpt.take()
    }

    /// An empty chunk is the end of the pipe.
    fn take(&mut self, chunk: Bytes) {
        let is_last = chunk.is_empty();
        let masked = match &self.secrets {
            Some(secrets) => self.mask.push(secrets, chunk, is_last),
            None => chunk,
        };
        self.emit(masked);
        if is_last {
            self.pipe = None;
        }
    }

    fn emit(&mut self, bytes: Bytes) {
        if !bytes.is_empty() {
            if let Some(excerpt) = &mut self.excerpt {
                excerpt.push(&bytes);
            }
            self.output.log.append(bytes);
            self.output.progress.send_modify(|_| {});
        }
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        self.output.log.close();
        self.output.progress.send_modify(|progress| progress.is_closed = true);
    }
}
