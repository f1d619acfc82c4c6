//! A running call's output, a stretch at a time.
//!
//! The script asks again and again, since a browser has only six connections to a host, for all of its tabs. Each
//! request is then also checked, so output stops when the session does.

use std::time::Duration;

use axum::Json;
use axum::http::header;
use axum::response::IntoResponse;
use paddock_hub::{Fault, HubError};
use serde_json::json;
use tokio::time::timeout;

use crate::Result;
use crate::view::plain;
use crate::visit::Visit;

/// A reply has the end of what was read, and this much of it at most.
const REPLY_BYTES: usize = 64 << 10;
const QUIET: Duration = Duration::from_millis(25);
const LONGEST: Duration = Duration::from_secs(1);

pub(crate) async fn output(visit: Visit) -> Result {
    let fields = &visit.fields;
    let (agent, call) = (fields.get("agent")?, fields.get("call")?);
    let (stream, from) =
        (fields.optional("stream")?.unwrap_or_default(), fields.optional("offset")?.unwrap_or(0));
    let mut tail = Tail { bytes: Vec::new(), end: from };
    let read = async {
        let mut output = visit.caller.output(&agent, &call, stream, from).await?;
        // The worker's first bytes take a round trip, however far away it is. Later ones follow closely.
        let mut patience = LONGEST / 4;
        while let Ok(next) = timeout(patience, output.next()).await
            && let Some(chunk) = next?
        {
            tail.push(&chunk);
            patience = QUIET;
        }
        Ok::<_, HubError>(())
    };
    if let Ok(Err(error)) = timeout(LONGEST, read).await {
        tail = Tail { bytes: Vec::new(), end: first_kept(&error).ok_or(error)? };
    }
    let text = tail.take_text();
    let has_gap = tail.end - from > text.len() as u64;
    let reply =
        json!({"text": plain(&String::from_utf8_lossy(&text)), "offset": tail.end, "hasGap": has_gap});
    Ok(([(header::CACHE_CONTROL, "no-store"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], Json(reply))
        .into_response())
}

/// A worker that has dropped the start of a stream ends its refusal with the offset that it has.
fn first_kept(error: &HubError) -> Option<u64> {
    error.message.rsplit(' ').next().filter(|_| error.fault == Fault::Gone)?.parse().ok()
}

/// The last bytes of a stream, and the offset after them.
struct Tail {
    bytes: Vec<u8>,
    end: u64,
}

impl Tail {
    fn push(&mut self, chunk: &[u8]) {
        self.bytes.extend(chunk);
        self.bytes.drain(..self.bytes.len().saturating_sub(REPLY_BYTES));
        self.end += chunk.len() as u64;
    }

    /// Leaves half a character for the next request.
    fn take_text(&mut self) -> Vec<u8> {
        let last = self.bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_cut = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let unfinished = if is_cut { last.len() } else { 0 };
        self.end -= unfinished as u64;
        self.bytes.truncate(self.bytes.len() - unfinished);
        std::mem::take(&mut self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_comes_whole_wherever_it_is_cut() {
        let whole = "aé€😀z".as_bytes();
        for cut in 0..=whole.len() {
            let mut tail = Tail { bytes: Vec::new(), end: 0 };
            tail.push(&whole[..cut]);
            let first = String::from_utf8(tail.take_text()).unwrap();
            tail.push(&whole[usize::try_from(tail.end).unwrap()..]);
            assert_eq!(first + str::from_utf8(&tail.take_text()).unwrap(), "aé€😀z");
        }
    }
}
