//! The socket's errors.

use hyper::{StatusCode, header};
use serde_json::json;

use super::{JSON, Response, respond};

const USAGE: &str = r#"POST /v1/tokens/oidc with Content-Type: application/json and {"aud": "AUDIENCE", "nonce"?: "TEXT", "sub_claim"?: "team_id"}, or GET /v1/meta-data"#;

#[derive(Clone, Copy)]
pub(super) struct Refusal(pub(super) StatusCode, pub(super) &'static str);

impl Refusal {
    pub(super) const NOT_FOUND: Self = Self(StatusCode::NOT_FOUND, "not_found");
    pub(super) const RATE_LIMITED: Self = Self(StatusCode::TOO_MANY_REQUESTS, "rate_limited");
    pub(super) const SATURATED: Self = Self(StatusCode::SERVICE_UNAVAILABLE, "saturated");

    pub(super) fn invalid(code: &'static str) -> Self {
        Self(StatusCode::BAD_REQUEST, code)
    }

    pub(super) fn into_response(self) -> Response {
        let (Self(status, code), mut body) = (self, json!({"error": self.1}));
        let is_busy = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        if !is_busy && !code.starts_with("backend") {
            body["usage"] = USAGE.into();
        }
        let mut response = respond(status, JSON, body.to_string());
        response.headers_mut().extend(is_busy.then_some((header::RETRY_AFTER, header::HeaderValue::from(2))));
        response
    }
}
