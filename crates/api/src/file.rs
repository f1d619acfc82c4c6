//! Serving an agent's file from the hub's own origin, where it must never run.

use std::convert::Infallible;
use std::ops::Range;

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use paddock_hub::{ArtifactFile, Hub};
use url::form_urlencoded::byte_serialize;

use crate::error::{ApiError, Result};
use crate::openapi::{Describe, Operation};

const BYTES: &str = "application/octet-stream";

/// The `Range` and `If-Range` of a request.
pub(crate) struct Wanted {
    range: Option<String>,
    version: Option<String>,
}

impl FromRequestParts<Hub> for Wanted {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &Hub) -> Result<Self, Infallible> {
        let text = |name: HeaderName| {
            parts.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        Ok(Self { range: text(header::RANGE), version: text(header::IF_RANGE) })
    }
}

impl Describe for Wanted {
    fn describe(_: &mut Operation<'_>) {}
}

/// A whole file, or one range of it.
pub(crate) struct FileReply(Response);

impl FileReply {
    pub(crate) async fn new(file: &ArtifactFile, wanted: &Wanted) -> Result<Self> {
        let (size, tag) = (file.size_bytes(), format!("\"{}\"", file.version()));
        let is_same = wanted.version.as_ref().is_none_or(|version| *version == tag);
        let range = wanted.range.as_deref().filter(|_| is_same).and_then(|range| parse_range(range, size));
        if range.as_ref().is_some_and(Range::is_empty) {
            let refusal = ApiError::new(
                StatusCode::RANGE_NOT_SATISFIABLE,
                "bad_range",
                format!("the file has {size} bytes"),
            );
            return Ok(Self(([(header::CONTENT_RANGE, format!("bytes */{size}"))], refusal).into_response()));
        }
        let (name, kind) = (file.path().name(), harmless_type(file.path().name()));
        let name =
            byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20").replace('*', "%2A");
        let how = if kind.is_some() { "inline" } else { "attachment" };
        let own = [
            (header::CONTENT_DISPOSITION, format!("{how}; filename*=UTF-8''{name}")),
            (
                header::CONTENT_LENGTH,
                range.as_ref().map_or(size, |range| range.end - range.start).to_string(),
            ),
            (header::ETAG, tag),
        ];
        let fixed = [
            (header::CONTENT_TYPE, kind.unwrap_or(BYTES)),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-store"),
            (header::ACCEPT_RANGES, "bytes"),
        ];
        let part = range
            .as_ref()
            .map(|range| (header::CONTENT_RANGE, format!("bytes {}-{}/{size}", range.start, range.end - 1)));
        let status = if part.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
        let body = Body::from_stream(file.read(range).await?);
        Ok(Self((status, own, fixed, AppendHeaders(part), body).into_response()))
    }
}

impl IntoResponse for FileReply {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Describe for FileReply {
    fn describe(operation: &mut Operation<'_>) {
        operation.stream_reply("*/*");
    }
}

/// Only types in which a browser runs nothing: no HTML, SVG, XML, PDF, script or style.
fn harmless_type(name: &str) -> Option<&'static str> {
    Some(match name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "mp4" => "video/mp4",
        "webm" => "video/webm",
        "txt" | "log" | "md" | "diff" | "patch" => "text/plain; charset=utf-8",
        _ => return None,
    })
}

/// Gives nothing for a header that is to be ignored, and an empty range for one that is past the end.
fn parse_range(header: &str, size: u64) -> Option<Range<u64>> {
    match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", length) => Some(size.saturating_sub(length.parse().ok()?)..size),
        (first, "") => Some(first.parse().ok()?..size),
        (first, last) => {
            let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then(|| first..last.saturating_add(1).min(size))
        }
    }
}
