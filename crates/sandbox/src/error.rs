//! What went wrong, and at which step.

use std::io;

/// A step in building or running a sandbox failed.
#[derive(Debug, thiserror::Error)]
#[error("could not {action}")]
pub struct SandboxError {
    action: String,
    source: io::Error,
}

impl SandboxError {
    pub(crate) fn new(
        action: impl Into<String>,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Self { action: action.into(), source: io::Error::other(cause) }
    }

    /// The step and its cause on one line.
    pub fn in_full(&self) -> String {
        format!("{self}: {}", self.source)
    }

    pub(crate) fn into_parts(self) -> (String, String) {
        (self.action, self.source.to_string())
    }
}

pub(crate) type Result<T, E = SandboxError> = std::result::Result<T, E>;

/// Names the step that a system error came from.
pub(crate) trait During<T> {
    fn during(self, action: impl std::fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, action: impl std::fmt::Display) -> Result<T> {
        self.map_err(|cause| SandboxError { action: action.to_string(), source: cause.into() })
    }
}
