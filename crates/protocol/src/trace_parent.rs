//! A place in a distributed trace.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Invalid;

/// The `traceparent` of W3C Trace Context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TraceParent {
    /// The trace. Never zero.
    pub trace_id: u128,
    /// The span that later ones are children of. Never zero.
    pub span_id: u64,
    /// Whether the trace is being recorded.
    pub is_sampled: bool,
}

impl TraceParent {
    /// Its name as an HTTP header, and in an MCP request's `_meta`.
    pub const HEADER: &str = "traceparent";
    /// Its name in a program's environment.
    pub const VARIABLE: &str = "TRACEPARENT";

    /// Gives nothing for malformed text, which must not fail the work that it came with.
    pub fn read(text: &str) -> Option<Self> {
        let mut fields = text.trim().split('-');
        let mut next = |digits| {
            let is_hex = |field: &&str| field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            u128::from_str_radix(fields.next().filter(|field| field.len() == digits).filter(is_hex)?, 16).ok()
        };
        let (version, trace_id, span_id, flags) = (next(2)?, next(32)?, next(16)?, next(2)?);
        // Later versions may add fields.
        let is_known = version != 0xff && (version > 0 || fields.next().is_none());
        let parent = Self { trace_id, span_id: span_id.try_into().ok()?, is_sampled: flags & 1 == 1 };
        (is_known && trace_id != 0 && span_id != 0).then_some(parent)
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "00-{:032x}-{:016x}-0{}", self.trace_id, self.span_id, u8::from(self.is_sampled))
    }
}

impl FromStr for TraceParent {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::read(text).ok_or_else(|| Invalid::new("traceparent", text, "write 00-TRACE-SPAN-FLAGS in hex"))
    }
}

impl TryFrom<String> for TraceParent {
    type Error = Invalid;
    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<TraceParent> for String {
    fn from(parent: TraceParent) -> Self {
        parent.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::TraceParent;

    const GOOD: &str = "00-000000000000000000000000000000ab-00000000000000cd-01";

    #[test]
    fn it_is_read_as_the_standard_says() {
        let parent = TraceParent { trace_id: 0xab, span_id: 0xcd, is_sampled: true };
        assert_eq!((TraceParent::read(GOOD), parent.to_string()), (Some(parent), GOOD.to_owned()));
        assert_eq!(TraceParent::read(&format!("07{}-more", &GOOD[2..])), Some(parent));
        assert_eq!(
            TraceParent::read(&GOOD.replace("-01", "-02")),
            Some(TraceParent { is_sampled: false, ..parent })
        );
        for (good, bad) in [
            ("ab", "00"),
            ("cd", "00"),
            ("ab", "AB"),
            ("ab", "b"),
            ("-01", "-+1"),
            ("-01", "-01-"),
            ("00-", "ff-"),
        ] {
            assert_eq!(TraceParent::read(&GOOD.replace(good, bad)), None, "{bad}");
        }
    }

    #[test]
    fn no_input_makes_it_panic_or_crawl() {
        paddock_fuzz::bytes(&[GOOD], |bytes| TraceParent::read(&String::from_utf8_lossy(bytes)));
    }
}
