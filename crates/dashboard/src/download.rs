//! Files for the browser to save.

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, Stream, StreamExt};
use paddock_hub::{Fault, HubError, Permit};

/// Streams `chunks` for as long as the key works. The name must be plain ASCII.
pub(crate) fn download(
    permit: Permit,
    name: &str,
    chunks: impl Stream<Item = Result<impl Into<Bytes> + 'static, HubError>> + Send + 'static,
) -> Response {
    let chunks = chunks.map(move |chunk| match permit.revoked().now_or_never() {
        Some(()) => Err(Fault::Unauthenticated.error("unauthorized", "the key was revoked")),
        None => chunk,
    });
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_DISPOSITION, &format!("attachment; filename=\"{name}\"")),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, Body::from_stream(chunks)).into_response()
}
