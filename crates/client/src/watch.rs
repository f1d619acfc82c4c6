//! A view of the queue that mends itself.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use paddock_net::reqwest::Method;
use paddock_protocol::fleet::{PendingRequest, QueueEvent, RequestFilter};
use sse_stream::{Sse, SseByteStream};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::{Client, ClientError, Result};

/// Cursors die five minutes after their listing. The spread keeps watchers from listing all at once.
const RELIST_SECONDS: std::ops::Range<u64> = 240..290;
/// Three missed heartbeats.
const SILENCE: Duration = Duration::from_mins(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

/// What a [`QueueWatch`] reports.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "events are the common case, and are easier to match unboxed")]
pub enum QueueChange {
    /// The whole queue. It replaces whatever was known before.
    Listed(Vec<PendingRequest>),
    /// One change since then.
    Event(QueueEvent),
}

/// Lists the queue, follows its events, and lists again whenever the stream ends or its cursor dies.
pub struct QueueWatch {
    client: Client,
    filter: RequestFilter,
    state: State,
    backoff: Box<dyn Iterator<Item = Duration> + Send + Sync>,
    not_before: Instant,
}

enum State {
    Unlisted,
    Listed { cursor: String, until: Instant },
    Following { events: BoxStream<'static, Option<Sse>>, until: Instant, heard_at: Instant },
}

impl Client {
    /// Watches the requests that pass `filter`.
    pub fn watch_requests(&self, filter: RequestFilter) -> QueueWatch {
        let backoff = Box::new(paddock_net::backoff(LONGEST_BACKOFF));
        QueueWatch {
            client: self.clone(),
            filter,
            state: State::Unlisted,
            backoff,
            not_before: Instant::now(),
        }
    }
}

impl QueueWatch {
    /// The next change. Outages and rate limits are waited out, so an error is one that waiting will not cure.
    ///
    /// Dropping the future loses no change.
    pub async fn next(&mut self) -> Result<QueueChange> {
        loop {
            match self.step().await {
                Ok(Some(change)) => return Ok(change),
                Ok(None) => {}
                Err(error) if error.is_transient() || error.status() == Some(410) => {
                    if error.is_transient() {
                        tracing::warn!(
                            error = &error as &dyn std::error::Error,
                            "could not watch the queue; trying again"
                        );
                    }
                    self.list_again(error.retry_after());
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn step(&mut self) -> Result<Option<QueueChange>, ClientError> {
        match &mut self.state {
            State::Unlisted => {
                sleep_until(self.not_before).await;
                let until = Instant::now() + Duration::from_secs(rand::random_range(RELIST_SECONDS));
                let (requests, cursor) = self.client.pending_requests(&self.filter).await?;
                self.state = State::Listed { cursor, until };
                return Ok(Some(QueueChange::Listed(requests)));
            }
            State::Listed { cursor, until } => {
                let request = self
                    .client
                    .fleet(Method::GET, &["pending-requests", "stream"])
                    .query(&self.filter)
                    .query(&[("cursor", &*cursor)]);
                let chunks = self
                    .client
                    .bytes(request.timeout(until.duration_since(Instant::now()) + SILENCE))
                    .await?;
                let events = SseByteStream::new(chunks).map(std::result::Result::ok).boxed();
                self.state = State::Following { events, until: *until, heard_at: Instant::now() };
            }
            State::Following { events, until, heard_at } => {
                match timeout_at((*heard_at + SILENCE).min(*until), events.next()).await {
                    Ok(Some(Some(sse))) => {
                        *heard_at = Instant::now();
                        self.backoff = Box::new(paddock_net::backoff(LONGEST_BACKOFF));
                        match QueueEvent::decode(
                            &sse.event.unwrap_or_default(),
                            &sse.data.unwrap_or_default(),
                        ) {
                            Ok(QueueEvent::Heartbeat) => {}
                            Ok(event) => return Ok(Some(QueueChange::Event(event))),
                            Err(_) => self.list_again(None),
                        }
                    }
                    _ => self.list_again(None),
                }
            }
        }
        Ok(None)
    }

    fn list_again(&mut self, after: Option<Duration>) {
        self.state = State::Unlisted;
        self.not_before = Instant::now() + after.or_else(|| self.backoff.next()).unwrap_or_default();
    }
}
