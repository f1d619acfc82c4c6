//! Logging, metrics and probes. It sets process-wide state, so only binaries use it.
//!
//! ```
//! paddock_telemetry::log_to_stderr("info,paddock_hub=debug", false)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::io;
use std::sync::Arc;

use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::{Json, Router};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tracing_subscriber::filter::{ParseError, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Sends the events that `filter` selects, such as `info,paddock_hub=debug`, to standard error.
pub fn log_to_stderr(filter: &str, with_colour: bool) -> Result<(), ParseError> {
    // A worker outlives the controller that reads its log, so a failed write must be ignored.
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(with_colour)
        .with_target(false)
        .log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(filter.parse::<Targets>()?).try_init().ok();
    Ok(())
}

/// A server for `/healthz`, `/readyz` and `/metrics`.
pub struct Management {
    listener: TcpListener,
    registry: Registry,
}

impl Management {
    /// Binds `address`, where `:PORT` means every interface. Call it before anything makes its instruments.
    pub async fn bind(address: &str) -> io::Result<Self> {
        let listener = TcpListener::bind(if address.starts_with(':') {
            format!("0.0.0.0{address}")
        } else {
            address.to_owned()
        })
        .await?;
        let registry = Registry::new();
        let exporter = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .without_target_info()
            .scope_info_enabled(false);
        let provider =
            SdkMeterProvider::builder().with_reader(exporter.build().map_err(io::Error::other)?).build();
        opentelemetry::global::set_meter_provider(provider);
        tracing::info!("probes and metrics are at http://{}", listener.local_addr()?);
        Ok(Self { listener, registry })
    }

    /// Serves in the background. `readiness` gives whether the process is ready, and the body that says so.
    pub fn serve(self, readiness: impl Fn() -> (bool, Value) + Send + Sync + 'static) {
        let (registry, readiness) = (self.registry, Arc::new(readiness));
        let ready = async move || {
            let (is_ready, body) = readiness();
            (if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(body))
        };
        let metrics = async move || {
            let text = TextEncoder::new().encode_to_string(&registry.gather());
            text.map(|text| ([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
                .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        };
        let router = Router::new()
            .route("/healthz", get(async || Json(json!({"status": "ok"}))))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics));
        tokio::spawn(axum::serve(self.listener, router).into_future());
    }
}
