//! The team's and each member's MCP servers, and signing in to them.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use paddock_hub::Hub;
use paddock_protocol::agents::{Id, Page};
use paddock_protocol::mcp::{Login, NewLogin, ServerEntry, ServerSummary};
use serde::Deserialize;

use crate::error::{ApiError, Result};
use crate::extract::{Auth, Body, Document, In, Name, Query, Whose};
use crate::openapi::Routes;

pub(super) fn routes() -> Routes {
    let mut routes = Routes::default()
        .add_for_team_and_me("GET /mcp-servers", "List MCP servers, without their secrets", list_mcp_servers)
        .add_for_team_and_me("PUT /mcp-servers/{name}", "Add or replace an MCP server", set_mcp_server)
        .add_for_team_and_me("DELETE /mcp-servers/{name}", "Remove an MCP server", delete_mcp_server)
        .add("POST /v1/me/mcp-servers/{name}/login", "Begin to sign in to an MCP server", begin_login)
        .add("DELETE /v1/me/mcp-servers/{name}/login", "Forget your tokens for an MCP server", end_login);
    routes.router = routes.router.route(Hub::LOGIN_CALLBACK, axum::routing::get(finish_login));
    routes
}

async fn list_mcp_servers(Auth(caller): Auth, Whose(holder): Whose) -> Result<Json<Page<ServerSummary>>> {
    Ok(Json(caller.mcp_servers(holder).await?.into()))
}

async fn set_mcp_server(
    Auth(caller): Auth,
    Whose(holder): Whose,
    In(Name(name)): In<Name>,
    Document(entry): Document<ServerEntry>,
) -> Result<Json<ServerSummary>> {
    Ok(Json(caller.set_mcp_server(holder, &name, entry).await?))
}

async fn delete_mcp_server(
    Auth(caller): Auth,
    Whose(holder): Whose,
    In(Name(name)): In<Name>,
) -> Result<Json<Id>> {
    caller.delete_mcp_server(holder, &name).await?;
    Ok(Json(Id { id: name }))
}

async fn begin_login(
    Auth(caller): Auth,
    In(Name(name)): In<Name>,
    Body(new): Body<NewLogin>,
) -> Result<Json<Login>> {
    Ok(Json(caller.begin_login(&name, &new).await?))
}

async fn end_login(
    Auth(caller): Auth,
    In(Name(name)): In<Name>,
    Query(new): Query<NewLogin>,
) -> Result<Json<Id>> {
    caller.end_login(&name, &new).await?;
    Ok(Json(Id { id: name }))
}

/// What an authorization server sends a browser back with.
#[derive(Deserialize)]
struct Callback {
    state: String,
    code: Option<String>,
    iss: Option<String>,
    error: Option<String>,
}

async fn finish_login(State(hub): State<Hub>, Query(back): Query<Callback>) -> Result<impl IntoResponse> {
    let refused = || {
        ApiError::invalid(format!(
            "the authorization server refused the sign-in: {}",
            back.error.as_deref().unwrap_or("it sent no code")
        ))
    };
    let said =
        hub.finish_login(&back.state, back.code.as_deref().ok_or_else(refused)?, back.iss.as_deref()).await?;
    Ok((
        [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CACHE_CONTROL, "no-store")],
        format!("{said} You can close this page.\n"),
    ))
}
