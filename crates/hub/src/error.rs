//! The hub's one error type. Faces turn it into a reply in one place.

use std::sync::Arc;

use paddock_credentials::{IdentifyError, VaultError};
use paddock_protocol::Invalid;
use paddock_protocol::calls::{CallError, ErrorCode};
use paddock_store::StoreError;

/// A refusal or failure, in words that are safe to show to the caller.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct HubError {
    /// The broad kind.
    pub fault: Fault,
    /// For programs.
    pub code: &'static str,
    /// For people: the cause and the next step.
    pub message: String,
    #[source]
    cause: Option<Arc<StoreError>>,
}

/// The broad kinds of [`HubError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The request is wrong.
    Invalid,
    /// The credential is not accepted.
    Unauthenticated,
    /// The credential may not do this.
    Forbidden,
    /// There is no such thing, or the caller may not know of it.
    NotFound,
    /// The current state does not allow it.
    Conflict,
    /// It is no longer kept.
    Gone,
    /// Past a stated limit.
    TooLarge,
    /// Past a stated rate or quota. It is worth trying again in two seconds.
    TooOften,
    /// It may work later.
    Unavailable,
    /// The hub's own fault. The details are in `source`.
    Internal,
}

impl Fault {
    /// An error of this kind.
    pub fn error(self, code: &'static str, message: impl Into<String>) -> HubError {
        HubError { fault: self, code, message: message.into(), cause: None }
    }
}

impl HubError {
    /// The request is wrong in the way that `message` says.
    pub fn invalid(message: impl Into<String>) -> Self {
        Fault::Invalid.error("validation_error", message)
    }

    /// Whether the hub has failed, rather than refused.
    pub fn is_hubs_own(&self) -> bool {
        matches!(self.fault, Fault::Unavailable | Fault::Internal)
    }

    pub(crate) fn stopping() -> Self {
        Fault::Unavailable.error("hub_stopping", "the hub is stopping; try again")
    }

    /// A row that another row points to is not there.
    pub(crate) fn missing(what: &'static str) -> Self {
        StoreError::Unreadable(what).into()
    }
}

impl From<StoreError> for HubError {
    fn from(cause: StoreError) -> Self {
        let error = match cause {
            StoreError::Full => Fault::Unavailable.error("disk_full", cause.to_string()),
            StoreError::Deposed => Self::stopping(),
            _ => Fault::Internal.error("internal_error", "the hub's store failed; its log has the cause"),
        };
        Self { cause: Some(Arc::new(cause)), ..error }
    }
}

impl From<VaultError> for HubError {
    fn from(error: VaultError) -> Self {
        tracing::error!(error = &error as &dyn std::error::Error, "encryption at rest has failed");
        Fault::Conflict.error("encryption_unavailable", error.to_string())
    }
}

impl From<Invalid> for HubError {
    fn from(invalid: Invalid) -> Self {
        Self::invalid(invalid.to_string())
    }
}

impl From<IdentifyError> for HubError {
    fn from(error: IdentifyError) -> Self {
        match error {
            IdentifyError::Store(cause) => cause.into(),
            IdentifyError::ClaimEnded => Fault::Unauthenticated.error("claim_ended", error.to_string()),
            _ => Fault::Unauthenticated.error("unauthorized", error.to_string()),
        }
    }
}

impl From<CallError> for HubError {
    fn from(error: CallError) -> Self {
        let fault = match error.code {
            ErrorCode::InvalidInput | ErrorCode::UnknownTool => Fault::Invalid,
            ErrorCode::NotFound => Fault::NotFound,
            ErrorCode::Denied => Fault::Forbidden,
            ErrorCode::Conflict | ErrorCode::WorkspaceReset | ErrorCode::ToolError => Fault::Conflict,
            ErrorCode::TooLarge => Fault::TooLarge,
            ErrorCode::WorkerLost => Fault::Unavailable,
        };
        fault.error(error.code.as_str(), error.message)
    }
}
