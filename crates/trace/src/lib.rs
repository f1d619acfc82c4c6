//! Spans, for the global OpenTelemetry provider. If the host has set none, a trace is only passed along.
//!
//! ```
//! use paddock_protocol::TraceParent;
//! use paddock_trace::{Span, SpanKind};
//!
//! let parent = TraceParent::read("00-000000000000000000000000000000ab-00000000000000cd-01");
//! assert_eq!(Span::under(parent, "work", SpanKind::Server).as_parent(), parent);
//! ```

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{
    FutureExt, SpanBuilder, SpanContext, Status, TraceContextExt, TraceFlags, TraceState, WithContext,
};
use opentelemetry::{Context, KeyValue, global};
use paddock_protocol::calls::{CallStatus, Outcome};
use paddock_protocol::{CallId, TraceParent};

pub use opentelemetry::trace::SpanKind;

const MAX_VALUE_BYTES: usize = 200;

/// A span, which ends when it is dropped.
///
/// It is given only ids, names and codes. Messages may quote commands, files or secrets.
pub struct Span(Context);

impl Span {
    /// A child of the current span.
    pub fn start(name: &'static str, kind: SpanKind) -> Self {
        Self::under(None, name, kind)
    }

    /// A child of `parent`, or else of the current span.
    pub fn under(parent: Option<TraceParent>, name: &'static str, kind: SpanKind) -> Self {
        Self::build(parent, SpanBuilder::from_name(name).with_kind(kind))
    }

    /// One that began `age` ago, perhaps before this process did.
    pub fn aged(parent: TraceParent, name: &'static str, age: Duration) -> Self {
        Self::build(Some(parent), SpanBuilder::from_name(name).with_start_time(SystemTime::now() - age))
    }

    fn build(parent: Option<TraceParent>, builder: SpanBuilder) -> Self {
        let parent = context_of(parent);
        Self(parent.with_span(builder.start_with_context(&global::tracer("paddock"), &parent)))
    }

    /// Adds an attribute. It is not even formatted unless the span is recorded.
    pub fn set(&self, key: &'static str, value: impl Display) -> &Self {
        if self.0.span().is_recording() {
            let mut value = value.to_string();
            value.truncate(value.floor_char_boundary(MAX_VALUE_BYTES));
            self.0.span().set_attribute(KeyValue::new(key, value));
        }
        self
    }

    /// Says which agent it is about.
    pub fn set_agent(&self, agent: impl Display) -> &Self {
        self.set("paddock.agent.id", agent)
    }

    /// Says which call it is about.
    pub fn set_call(&self, id: &CallId, tool: &str) -> &Self {
        self.set("gen_ai.tool.call.id", id).set("gen_ai.tool.name", tool)
    }

    /// Says how far that call has got.
    pub fn set_outcome(&self, outcome: &Outcome) {
        self.set("paddock.call.status", outcome.status);
        match (&outcome.error, outcome.status) {
            (Some(error), _) => self.fail(error.code),
            (None, CallStatus::Failed | CallStatus::Unknown) => self.fail(outcome.status),
            _ => {}
        }
    }

    /// Marks it as an error of this kind.
    pub fn fail(&self, code: impl Display) {
        self.set("error.type", code).0.span().set_status(Status::error(""));
    }

    /// What makes a span in another process its child.
    pub fn as_parent(&self) -> Option<TraceParent> {
        parent_in(&self.0)
    }

    /// Makes it the current span while `work` is polled.
    pub fn around<F: Future>(&self, work: F) -> WithContext<F> {
        work.with_context(self.0.clone())
    }
}

/// The current span, whether it is Paddock's or the host's.
pub fn current() -> Option<TraceParent> {
    Context::map_current(parent_in)
}

/// Makes `parent`, or else what is current now, the current span while `work` is polled.
pub fn within<F: Future>(parent: Option<TraceParent>, work: F) -> WithContext<F> {
    work.with_context(context_of(parent))
}

fn context_of(parent: Option<TraceParent>) -> Context {
    let Some(TraceParent { trace_id, span_id, is_sampled }) = parent else { return Context::current() };
    let flags = TraceFlags::default().with_sampled(is_sampled);
    let span = SpanContext::new(trace_id.into(), span_id.into(), flags, true, TraceState::NONE);
    Context::new().with_remote_span_context(span)
}

fn parent_in(context: &Context) -> Option<TraceParent> {
    let span = context.span();
    let span = span.span_context();
    span.is_valid().then(|| TraceParent {
        trace_id: u128::from_be_bytes(span.trace_id().to_bytes()),
        span_id: u64::from_be_bytes(span.span_id().to_bytes()),
        is_sampled: span.is_sampled(),
    })
}
