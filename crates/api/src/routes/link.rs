//! The one route that workers use: it becomes their link.

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;
use paddock_link::{Role, derive_accept_key};

use crate::error::{ApiError, Result};
use crate::extract::Auth;

pub(super) async fn upgrade(Auth(caller): Auth, mut request: Request) -> Result<Response> {
    caller.check_link()?;
    let asks_for_websocket = request
        .headers()
        .get(header::UPGRADE)
        .is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let Some(key) = request.headers().get(header::SEC_WEBSOCKET_KEY).filter(|_| asks_for_websocket) else {
        let message = "the request arrived without its upgrade, so a proxy on the way blocks WebSockets; allow them to the hub";
        return Err(ApiError::new(StatusCode::UPGRADE_REQUIRED, "upgrade_required", message));
    };
    let accept = derive_accept_key(key.as_bytes());
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        if let Ok(socket) = upgrade.await {
            let (link, frames) = paddock_link::open(TokioIo::new(socket), Role::Server);
            caller.serve_link(link, frames).await;
        }
    });
    let headers = [
        (header::CONNECTION, "upgrade"),
        (header::UPGRADE, "websocket"),
        (header::SEC_WEBSOCKET_ACCEPT, &accept),
    ];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}
