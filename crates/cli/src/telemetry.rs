//! What the environment and the flags say of logs, traces and metrics.

use std::env;
use std::io::{self, IsTerminal};

use anyhow::Context;
use paddock_protocol::TraceParent;
use paddock_telemetry::{LogFormat, Telemetry};
use paddock_trace::{Span, SpanKind};

use crate::Usage;

/// Starts logging at `level`, or as `PADDOCK_LOG` says.
pub fn log(level: &str) -> Result<(), Usage> {
    let filter = env::var("PADDOCK_LOG")
        .unwrap_or_else(|_| format!("warn,paddock={level},worker={level},controller={level}"));
    paddock_telemetry::log_to_stderr(&filter, log_format()?)
        .map_err(|error| Usage::new(format!("PADDOCK_LOG: {error}")))
}

/// Starts the exporters, and binds `--management-addr` if it was given.
pub async fn observe(service: &'static str, address: Option<&str>) -> anyhow::Result<Telemetry> {
    Telemetry::start(service, address).await.with_context(|| {
        format!("could not listen on {}; pass another --management-addr", address.unwrap_or_default())
    })
}

/// Does `work` in a span below `TRACEPARENT`.
pub async fn traced<T, E>(name: &'static str, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let span = Span::under(inherited_trace(), name, SpanKind::Internal);
    span.around(work).await.inspect_err(|_| span.fail("failed"))
}

pub(crate) fn inherited_trace() -> Option<TraceParent> {
    TraceParent::read(&env::var(TraceParent::VARIABLE).ok()?)
}

pub(crate) fn log_format() -> Result<LogFormat, Usage> {
    let with_colour =
        || io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    match env::var("PADDOCK_LOG_FORMAT").unwrap_or_default().as_str() {
        "json" => Ok(LogFormat::Json),
        "" | "text" if with_colour() => Ok(LogFormat::Coloured),
        "" | "text" => Ok(LogFormat::Text),
        other => Err(Usage::new(format!("PADDOCK_LOG_FORMAT must be `text` or `json`, not `{other}`"))),
    }
}
