//! `paddock serve` on PostgreSQL, where it may be one of several.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use paddock_api::{Connection, Tls, accept, converse};
use paddock_hub::{Config, Hub};
use paddock_replica::Replica;
use paddock_store::Store;
use serde_json::json;
use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// How long a new connection waits for a leader. A change of leader takes less.
const PATIENCE: Duration = Duration::from_secs(13);
/// A leader that stops answers its waiting callers. One that is frozen must not hold them.
const LAST_WORDS: Duration = Duration::from_secs(1);
const BUFFER_BYTES: usize = 32 << 10;

/// Where clients connect.
pub(crate) struct Front {
    pub(crate) listener: TcpListener,
    pub(crate) tls: Option<Tls>,
    pub(crate) url: String,
}

struct Node {
    replica: Replica,
    /// While it leads: its hub's routes, and the end of its term.
    leading: watch::Sender<Option<(Router, CancellationToken)>>,
}

pub(crate) async fn serve(
    front: Front,
    address: Option<SocketAddr>,
    store: Store,
    config: Config,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let own = Some(front.listener.local_addr()?.ip())
        .filter(|ip| !ip.is_unspecified())
        .unwrap_or(Ipv4Addr::LOCALHOST.into());
    let back = TcpListener::bind(address.unwrap_or((own, 0).into()))
        .await
        .context("could not listen on the --replica-address")?;
    let replica = Replica::new(store, back.local_addr()?.to_string(), config.vault.key_id().to_owned());
    let back_tls = Tls::from_pem(replica.identity().0, replica.identity().1)?;
    let (node, stopping) =
        (Arc::new(Node { replica, leading: watch::Sender::new(None) }), CancellationToken::new());
    let (for_clients, for_replicas) = (Arc::clone(&node), Arc::clone(&node));
    tracing::info!("listening on {}", front.url);
    let clients = accept(
        front.listener,
        front.tls,
        move |connection, _| Arc::clone(&for_clients).serve_client(connection),
        stopping.cancelled(),
    );
    let replicas = accept(
        back,
        Some(back_tls),
        move |connection, _| Arc::clone(&for_replicas).serve_replica(connection),
        stopping.cancelled(),
    );
    let take_part = async {
        let _stops_on_return = stopping.drop_guard_ref();
        node.take_part(&config, stop).await
    };
    tokio::join!(take_part, clients, replicas).0
}

impl Node {
    async fn take_part(&self, config: &Config, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let mut stop = std::pin::pin!(stop);
        loop {
            let term = tokio::select! {
                term = self.replica.follow() => term?,
                () = &mut stop => return Ok(()),
            };
            let (mut hub, ended) = (None, CancellationToken::new());
            let lead = async {
                let started = hub.insert(Hub::start(term.store(), config.clone()).await?);
                self.leading.send_replace(Some((crate::serve::router(started), ended.clone())));
                tokio::select! {
                 () = &mut stop => Ok::<_, paddock_hub::HubError>(true),
                 () = started.stopped() => Ok(false),
                }
            };
            let is_told_to_stop = tokio::select! {
                outcome = lead => outcome,
                () = term.until_deposed() => Ok(false),
            };
            self.leading.send_replace(None);
            hub.inspect(Hub::stop);
            ended.cancel();
            term.resign().await;
            match is_told_to_stop {
                Err(error) if error.is_hubs_own() => {
                    tracing::error!(error = &error as &dyn std::error::Error, "could not start to lead");
                    sleep(LAST_WORDS).await;
                }
                Err(error) => return Err(error.into()),
                Ok(true) => return Ok(()),
                Ok(false) => {}
            }
        }
    }

    async fn serve_client(self: Arc<Self>, mut client: Connection) {
        let began = Instant::now();
        loop {
            let leading = self.leading.borrow().clone();
            if let Some((router, ended)) = leading {
                return converse(client, router, ended).await;
            }
            match self.replica.dial_leader().await {
                Ok((mut leader, deposed)) => {
                    return tokio::select! {
                        _ = copy_bidirectional_with_sizes(&mut client, &mut leader, BUFFER_BYTES, BUFFER_BYTES) => {}
                        () = async { deposed.await; sleep(LAST_WORDS).await; } => {}
                    };
                }
                Err(error) if began.elapsed() > PATIENCE => {
                    tracing::warn!(%error, "could not reach a leader; check the database, and each replica's --replica-address");
                    return converse(client, leaderless(), CancellationToken::new()).await;
                }
                Err(_) => sleep(Duration::from_millis(50)).await,
            }
        }
    }

    async fn serve_replica(self: Arc<Self>, mut connection: Connection) {
        let leading = self.leading.borrow().clone();
        if let Some((router, ended)) = leading
            && self.replica.welcome(&mut connection).await.is_ok()
        {
            converse(connection, router, ended).await;
        }
    }
}

/// Each answer closes its connection, so that the next request looks for a leader again.
fn leaderless() -> Router {
    let problem = json!({"error": {"code": "no_leader", "message": "this replica reaches no leader; try again, and see its log"}});
    Router::new()
        .route("/healthz", get(async || ([("connection", "close")], Json(json!({"status": "ok"})))))
        .fallback(async || {
            (StatusCode::SERVICE_UNAVAILABLE, [("connection", "close"), ("retry-after", "1")], Json(problem))
        })
}
