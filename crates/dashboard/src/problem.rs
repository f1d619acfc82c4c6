//! Refusals and failures, as pages.

use std::fmt::Display;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::html;
use paddock_hub::{Fault, HubError};

use crate::routes::Link;
use crate::sign_in;
use crate::view::{Tone, lone_page, outcome, sentence};

pub(crate) enum Problem {
    Refused {
        status: StatusCode,
        message: String,
    },
    /// The browser has no session that works. Once it has, it goes on to `next`.
    SignedOut {
        next: Link,
        why: Option<String>,
    },
}

impl Problem {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        Self::Refused { status, message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn not_found(message: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }
}

impl From<HubError> for Problem {
    fn from(error: HubError) -> Self {
        let status = match error.fault {
            Fault::Invalid => StatusCode::BAD_REQUEST,
            // The session has been accepted by now, so signing in again would not help.
            Fault::Unauthenticated | Fault::Forbidden => StatusCode::FORBIDDEN,
            Fault::NotFound => StatusCode::NOT_FOUND,
            Fault::Conflict => StatusCode::CONFLICT,
            Fault::Gone => StatusCode::GONE,
            Fault::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Fault::TooOften => StatusCode::TOO_MANY_REQUESTS,
            Fault::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Fault::Internal => {
                tracing::error!(error = &error as &dyn std::error::Error, "a page failed");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Self::new(status, error.message)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        match self {
            Self::SignedOut { next, why } => {
                (StatusCode::UNAUTHORIZED, sign_in::page(&next, why.as_deref())).into_response()
            }
            Self::Refused { status, message } => {
                let body = html! {
                    (outcome(Tone::Bad, &sentence(&message)))
                    a.button href=(Link::home()) { "Back to the dashboard" }
                };
                (status, lone_page(status.canonical_reason().unwrap_or_default(), &body)).into_response()
            }
        }
    }
}
