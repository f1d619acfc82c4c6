//! Why a server gave no result.

use std::error::Error;

use paddock_net::reqwest;
use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

/// A server could not be reached, or refused.
#[derive(Clone, Debug, thiserror::Error)]
pub enum McpError {
    /// It wants a login, or a better one. It has not run the tool.
    #[error("it refused the login")]
    Unauthorized,
    /// It found the request wrong.
    #[error("{0}")]
    Rejected(String),
    /// The connection has ended, perhaps in the middle of a call.
    #[error("the connection to it ended")]
    Closed,
    /// Anything else.
    #[error("{0}")]
    Failed(String),
}

impl McpError {
    /// An error with all of its causes.
    pub(crate) fn failed(error: &(dyn Error + 'static)) -> Self {
        let mut causes: Vec<String> = Vec::new();
        let mut next = Some(error);
        while let Some(error) = next {
            next = error.source();
            match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
                Some(StreamableHttpError::Client(inner)) => next = Some(inner),
                Some(StreamableHttpError::HttpStatus(refusal)) if matches!(refusal.status, 401 | 403) => {
                    return Self::Unauthorized;
                }
                Some(StreamableHttpError::UnexpectedServerResponse(said)) if said.starts_with("HTTP 401") => {
                    return Self::Unauthorized;
                }
                // Its text is only the URL, which may hold a key.
                _ if error.is::<reqwest::Error>() && next.is_some() => {}
                _ if causes.last().is_some_and(|last| last.contains(&error.to_string())) => {}
                _ => causes.push(error.to_string()),
            }
        }
        Self::Failed(causes.join(": ").chars().take(1000).collect())
    }
}

impl From<ServiceError> for McpError {
    fn from(error: ServiceError) -> Self {
        match error {
            _ if error.auth_challenge().is_some() => Self::Unauthorized,
            ServiceError::McpError(refusal) => Self::Rejected(refusal.message.into_owned()),
            ServiceError::TransportClosed => Self::Closed,
            ServiceError::TransportSend(error) => Self::failed(&*error.error),
            error => Self::failed(&error),
        }
    }
}

impl From<ClientInitializeError> for McpError {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            _ if error.auth_challenge().is_some() => Self::Unauthorized,
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => (*fallback).into(),
            ClientInitializeError::ConnectionClosed(_) => Self::Closed,
            ClientInitializeError::TransportError { error, .. } => Self::failed(&*error.error),
            error => Self::failed(&error),
        }
    }
}
