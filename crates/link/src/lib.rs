//! Carries link frames over an upgraded connection, with heartbeats. Hub and worker both use it.
//!
//! ```
//! use paddock_link::{Role, open};
//! use paddock_protocol::link::Frame;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), paddock_link::LinkError> {
//! let (near, far) = tokio::io::duplex(1024);
//! let (to_hub, _from_hub) = open(near, Role::Client).await;
//! let (_to_worker, mut from_worker) = open(far, Role::Server).await;
//! to_hub.send(Frame::Goodbye(()));
//! assert_eq!(from_worker.next().await?, Frame::Goodbye(()));
//! # Ok(())
//! # }
//! ```

use std::sync::{Arc, Mutex};

use futures_util::stream::{BoxStream, SplitSink};
use futures_util::{SinkExt, StreamExt};
use paddock_protocol::link::{Frame, HEARTBEAT, Inbox, Outbox, SILENCE};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};

pub use tungstenite::handshake::client::generate_key;
pub use tungstenite::handshake::derive_accept_key;
pub use tungstenite::protocol::Role;

/// Why a link ended.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// The other end closed it.
    #[error("the link was closed")]
    Closed,
    /// Nothing arrived, not even a heartbeat.
    #[error("nothing arrived on the link for {} s", SILENCE.as_secs())]
    Silent,
    /// The connection broke.
    #[error("the link broke")]
    Broken(#[source] Box<tungstenite::Error>),
    /// The other end does not speak the protocol.
    #[error("the link carried a malformed frame")]
    Malformed(#[from] paddock_protocol::Invalid),
}

/// Speaks WebSocket on `socket`, whose HTTP upgrade is done. Dropping the [`Receiver`] cuts the link.
pub async fn open<S>(socket: S, role: Role) -> (Sender, Receiver)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let config = WebSocketConfig::default()
        .read_buffer_size(Outbox::MAX_MESSAGE_BYTES)
        .write_buffer_size(16 << 10)
        .max_frame_size(Some(Outbox::MAX_MESSAGE_BYTES))
        .max_message_size(Some(Outbox::MAX_MESSAGE_BYTES));
    let (sink, messages) = WebSocketStream::from_raw_socket(socket, role, Some(config)).await.split();
    let sender = Sender(Arc::default());
    let writer = tokio::spawn(write(sink, sender.clone()));
    (sender, Receiver { messages: messages.boxed(), inbox: Inbox::default(), writer })
}

/// The sending half. Frames sent on a link that has ended are dropped.
#[derive(Clone, Debug)]
pub struct Sender(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    queue: Mutex<Queue>,
    wake: Notify,
}

#[derive(Debug, Default)]
struct Queue {
    outbox: Outbox,
    closed: bool,
}

impl Sender {
    /// Queues a frame. It never waits: the streams' windows bound what can pile up.
    pub fn send(&self, frame: Frame) {
        self.with_queue(|queue| {
            if !queue.closed {
                queue.outbox.push(frame);
            }
        });
        self.0.wake.notify_one();
    }

    /// Sends what is queued, then closes the link.
    pub fn close(&self) {
        self.with_queue(|queue| queue.closed = true);
        self.0.wake.notify_one();
    }

    fn with_queue<T>(&self, action: impl FnOnce(&mut Queue) -> T) -> T {
        action(&mut self.0.queue.lock().expect("nothing panics while it holds the queue"))
    }
}

/// The receiving half.
pub struct Receiver {
    messages: BoxStream<'static, Result<Message, tungstenite::Error>>,
    inbox: Inbox,
    writer: JoinHandle<Result<(), tungstenite::Error>>,
}

impl Receiver {
    /// The next frame that is not a heartbeat. Cancelling it loses no frame, but restarts the silence timer.
    pub async fn next(&mut self) -> Result<Frame, LinkError> {
        loop {
            match timeout(SILENCE, self.messages.next()).await.map_err(|_| LinkError::Silent)? {
                Some(Ok(Message::Binary(message))) => match self.inbox.accept(message)? {
                    None | Some(Frame::Heartbeat(())) => {}
                    Some(frame) => return Ok(frame),
                },
                None | Some(Ok(Message::Close(_))) => return Err(LinkError::Closed),
                Some(Ok(_)) => {}
                Some(Err(error)) => return Err(LinkError::Broken(Box::new(error))),
            }
        }
    }

    /// After [`Sender::close`], waits a little for the other end to have read everything.
    pub async fn linger(mut self) {
        timeout(HEARTBEAT, async { while self.next().await.is_ok() {} }).await.ok();
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.writer.abort();
    }
}

async fn write<S>(
    mut sink: SplitSink<WebSocketStream<S>, Message>,
    sender: Sender,
) -> Result<(), tungstenite::Error>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        match sender.with_queue(|queue| (queue.outbox.pop(), queue.closed)) {
            (Some(message), _) => sink.feed(Message::Binary(message)).await?,
            (None, true) => return sink.close().await,
            (None, false) => {
                sink.flush().await?;
                tokio::select! {
                    () = sender.0.wake.notified() => {}
                    _ = heartbeat.tick() => sender.send(Frame::Heartbeat(())),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn heartbeats_keep_a_quiet_link_up() {
        let (near, far) = tokio::io::duplex(1 << 16);
        let (_sender, mut receiver) = open(near, Role::Client).await;
        let _far = open(far, Role::Server).await;
        assert!(timeout(SILENCE * 10, receiver.next()).await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_peer_that_says_nothing_is_given_up() {
        let (near, _far) = tokio::io::duplex(1 << 16);
        let (_sender, mut receiver) = open(near, Role::Client).await;
        let began = Instant::now();
        assert!(matches!(receiver.next().await, Err(LinkError::Silent)));
        assert_eq!(began.elapsed(), SILENCE);
    }
}

#[cfg(test)]
mod simulation;
