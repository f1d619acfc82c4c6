//! The accept loop.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long a connection may take over a request's head, or sit idle before one.
const HEAD_TIMEOUT: Duration = Duration::from_mins(2);
/// How long requests in progress get once the server is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

/// Serves `router` until `stop` completes, then lets requests in progress end.
pub async fn serve(listener: TcpListener, router: Router, stop: impl Future<Output = ()>) {
    let (connections, stopping) = (TaskTracker::new(), CancellationToken::new());
    let mut stop = pin!(stop);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        match accepted {
            Ok((socket, _)) => drop(connections.spawn(converse(socket, router.clone(), stopping.clone()))),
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

async fn converse(socket: TcpStream, router: Router, stopping: CancellationToken) {
    socket.set_nodelay(true).ok();
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(router));
    let mut connection = pin!(connection.with_upgrades());
    if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}
