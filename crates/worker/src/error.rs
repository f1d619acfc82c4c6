//! Why a worker cannot start or go on.

use std::io;

use paddock_client::{ClientError, Refusal};
use paddock_sandbox::SandboxError;

/// A worker stopped, or never started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WorkerError {
    /// The configuration cannot work as it is.
    #[error("{0}")]
    Config(String),
    /// No sandbox that meets the configuration can be built on this machine.
    #[error("{0}")]
    NoSandbox(String),
    /// A sandbox failed.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    /// Something on this machine failed.
    #[error("could not {action}")]
    Io {
        /// What was attempted.
        action: String,
        /// The cause.
        source: io::Error,
    },
    /// The hub could not be reached, or answered with an error.
    #[error(transparent)]
    Hub(#[from] ClientError),
    /// Something other than a hub has answered the request for a link.
    #[error("{0}: a proxy on the way blocks WebSockets, or --endpoint is not a Paddock hub")]
    Blocked(String),
    /// The hub does not allow this credential to do this.
    #[error("the hub refused this worker: {0}")]
    Unauthorized(String),
    /// The hub has sent this process away.
    #[error("the hub refused this worker: {0}")]
    Refused(String),
}

impl WorkerError {
    /// Whether another key or token is needed.
    pub fn is_credential_refused(&self) -> bool {
        matches!(self, Self::Unauthorized(_))
            || matches!(self, Self::Hub(error) if error.is_credential_refused())
    }

    /// The error and its causes, on one line.
    pub fn in_full(&self) -> String {
        let chain = std::iter::successors(Some(self as &dyn std::error::Error), |error| error.source());
        chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
    }

    pub(crate) fn refusal(&self) -> Option<&Refusal> {
        if let Self::Hub(error) = self { error.refusal() } else { None }
    }
}

/// Names the step that a system error came from.
pub(crate) fn failed(action: impl Into<String>) -> impl FnOnce(io::Error) -> WorkerError {
    |source| WorkerError::Io { action: action.into(), source }
}
