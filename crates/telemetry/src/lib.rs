//! Logs, traces, metrics and probes. It sets process-wide state, so only binaries use it.
//!
//! ```
//! use paddock_telemetry::{LogFormat, log_to_stderr};
//!
//! log_to_stderr("info,paddock_hub=debug", LogFormat::Json)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod log;
mod otlp;

use std::io;
use std::sync::Arc;

use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::{Json, Router};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub use log::{LogFormat, json_of_error, log_to_stderr};
pub use otlp::{export_spans, flush};

/// A long-running process's exporters, and its server for `/healthz`, `/readyz` and `/metrics`.
pub struct Telemetry {
    management: Option<(TcpListener, Registry)>,
    has_metrics: bool,
}

impl Telemetry {
    /// Binds `address`, where `:PORT` means every interface. Call it before anything makes its instruments.
    pub async fn start(service: &'static str, address: Option<&str>) -> io::Result<Self> {
        let (mut management, mut scraped) = (None, None);
        if let Some(address) = address {
            let host = if address.starts_with(':') { "0.0.0.0" } else { "" };
            let (listener, registry) =
                (TcpListener::bind(format!("{host}{address}")).await?, Registry::new());
            let exporter = opentelemetry_prometheus::exporter()
                .with_registry(registry.clone())
                .without_target_info()
                .scope_info_enabled(false);
            scraped =
                Some(SdkMeterProvider::builder().with_reader(exporter.build().map_err(io::Error::other)?));
            tracing::info!("probes and metrics are at http://{}", listener.local_addr()?);
            management = Some((listener, registry));
        }
        export_spans(service);
        Ok(Self { management, has_metrics: otlp::keep_metrics(service, scraped) })
    }

    /// Whether anything reads metrics.
    pub fn has_metrics(&self) -> bool {
        self.has_metrics
    }

    /// Serves in the background. `readiness` gives whether the process is ready, and the body that says so.
    pub fn serve(self, readiness: impl Fn() -> (bool, Value) + Send + Sync + 'static) {
        let readiness = Arc::new(readiness);
        let ready = async move || {
            let (is_ready, body) = readiness();
            (if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(body))
        };
        self.serve_with(Router::new().route("/readyz", get(ready)));
    }

    /// The same, for a process that has its `/readyz` elsewhere.
    pub fn serve_metrics(self) {
        self.serve_with(Router::new());
    }

    fn serve_with(self, router: Router) {
        let Some((listener, registry)) = self.management else { return };
        let metrics = async move || {
            let text = TextEncoder::new().encode_to_string(&registry.gather());
            text.map(|text| ([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
                .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        };
        let router = router
            .route("/healthz", get(async || Json(json!({"status": "ok"}))))
            .route("/metrics", get(metrics));
        tokio::spawn(axum::serve(listener, router).into_future());
    }
}
