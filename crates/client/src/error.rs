//! What can go wrong for a client.

use std::time::Duration;

use paddock_net::reqwest::{self, Response, header};
use paddock_protocol::Invalid;
use paddock_protocol::calls::Call;
use serde_json::Value;

/// A server that asks for a longer wait is tried again after this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

/// A request did not give what it asked for.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// No connection could be made, so the request was not sent.
    #[error(
        "could not reach the hub at {endpoint}; start one with `paddock serve` or `paddock dev`, or check --endpoint and --ca-file"
    )]
    Unreachable {
        /// The hub's URL.
        endpoint: String,
        /// The cause.
        source: reqwest::Error,
    },
    /// The connection broke, perhaps after the hub acted.
    #[error("the connection to the hub broke")]
    Broken(#[source] reqwest::Error),
    /// The hub answered with an error.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The reply is not what the API describes.
    #[error("the reply does not look like a Paddock hub's; check --endpoint")]
    Malformed(#[from] Invalid),
    /// The server lacks something that was asked for.
    #[error("{0}")]
    Unsupported(&'static str),
    /// A call ended without a result.
    #[error("the call is {}{}", .0.outcome.status, .0.outcome.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default())]
    Call(Box<Call>),
}

impl ClientError {
    /// The HTTP status, if the hub answered.
    pub fn status(&self) -> Option<u16> {
        self.refusal().map(|refusal| refusal.status)
    }

    /// The hub's answer, if it gave one.
    pub fn refusal(&self) -> Option<&Refusal> {
        if let Self::Refused(refusal) = self { Some(refusal) } else { None }
    }

    /// Whether the same request may work later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Broken(_))
            || matches!(self.status(), Some(408 | 429 | 500..))
    }

    /// Whether the key is unknown, or may not do this.
    pub fn is_credential_refused(&self) -> bool {
        matches!(self.status(), Some(401 | 403))
    }

    pub(crate) fn is_timeout(&self) -> bool {
        matches!(self, Self::Unreachable { source, .. } | Self::Broken(source) if source.is_timeout())
    }

    /// How long the hub asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.refusal()?.retry_after
    }
}

/// An error reply.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{message}", if *status == 401 { "the hub refused the key: " } else { "" })]
#[non_exhaustive]
pub struct Refusal {
    /// The HTTP status.
    pub status: u16,
    /// For programs. Empty if the reply had none.
    pub code: String,
    /// For people.
    pub message: String,
    /// From `Retry-After`.
    pub retry_after: Option<Duration>,
}

impl Refusal {
    /// Reads an error reply, in any of the API's spellings.
    pub async fn read(response: Response) -> Self {
        let status = response.status();
        let seconds =
            response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body: Value = response.json().await.unwrap_or_default();
        let field = |name: &str| body["error"][name].as_str().or(body[name].as_str());
        Self {
            status: status.as_u16(),
            code: field("code").unwrap_or_default().to_owned(),
            message: field("message")
                .or(body["error"].as_str())
                .map_or_else(|| format!("the server answered {status}"), str::to_owned),
            retry_after: seconds.map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER)),
        }
    }
}
