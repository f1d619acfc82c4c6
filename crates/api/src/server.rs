//! The accept loop.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures_util::future::BoxFuture;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use nix::sys::socket::{setsockopt, sockopt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Tls;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection may take over a request's head, or sit idle before one.
const HEAD_TIMEOUT: Duration = Duration::from_mins(2);
/// How long requests in progress get once the server is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
/// A client that has vanished is probed after this long, so that what it held is given back.
const KEEPALIVE_SECONDS: u32 = 60;

/// What a [`Connection`] is made of.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// A client's connection, past any TLS.
pub type Connection = Box<dyn Socket>;

/// Serves `router` until `stop` completes, then lets requests in progress end.
pub async fn serve(listener: TcpListener, tls: Option<Tls>, router: Router, stop: impl Future<Output = ()>) {
    accept(listener, tls, move |connection, stopping| converse(connection, router.clone(), stopping), stop)
        .await;
}

/// The same, but gives each connection to `handle`, with a token that says when to wind it down.
pub async fn accept<Handling: Future<Output = ()> + Send>(
    listener: TcpListener,
    tls: Option<Tls>,
    handle: impl Fn(Connection, CancellationToken) -> Handling + Send + Sync + 'static,
    stop: impl Future<Output = ()>,
) {
    let (connections, stopping, shared) =
        (TaskTracker::new(), CancellationToken::new(), Arc::new((tls, handle)));
    let mut stop = pin!(stop);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        match accepted {
            Ok((socket, _)) => {
                let (shared, stopping) = (Arc::clone(&shared), stopping.clone());
                connections.spawn(async move {
                    let (tls, handle) = &*shared;
                    if let Some(connection) = open(socket, tls.as_ref()).await {
                        handle(connection, stopping).await;
                    }
                });
            }
            Err(error) => {
                // Most likely out of descriptors, which only time cures.
                tracing::warn!(%error, "could not accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    stopping.cancel();
    connections.close();
    timeout(DRAIN_TIMEOUT, connections.wait()).await.ok();
}

/// Serves `router` on one connection.
pub fn converse(
    connection: impl Socket + 'static,
    router: Router,
    stopping: CancellationToken,
) -> BoxFuture<'static, ()> {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .serve_connection(TokioIo::new(connection), TowerToHyperService::new(router));
    Box::pin(async move {
        let mut connection = pin!(connection.with_upgrades());
        if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    })
}

async fn open(socket: TcpStream, tls: Option<&Tls>) -> Option<Connection> {
    socket.set_nodelay(true).ok();
    setsockopt(&socket, sockopt::KeepAlive, &true)
        .and_then(|()| setsockopt(&socket, sockopt::TcpKeepIdle, &KEEPALIVE_SECONDS))
        .ok();
    match tls {
        Some(tls) => timeout(HANDSHAKE_TIMEOUT, Box::pin(tls.accept(socket))).await.ok()?.ok(),
        None => Some(Box::new(socket)),
    }
}
