//! Signing a person in to a server: discovery, registration, PKCE and refresh.
//!
//! Nothing is kept here. Each step takes and gives a value that the caller stores.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use paddock_net::Outbound;
use paddock_net::reqwest::Request;
use paddock_protocol::json;
use paddock_protocol::mcp::Http;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore, InMemoryStateStore,
    OAuthClientConfig, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest, StateStore,
    StoredAuthorizationState, StoredCredentials,
};
use serde::{Deserialize, Serialize};

use crate::McpError;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 1 << 20;
/// A token is renewed this long before it expires, or halfway if it is short-lived.
const MARGIN_SECONDS: u64 = 30;

/// A sign-in whose user has been sent to the authorization server.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pending {
    client: Client,
    state: StoredAuthorizationState,
}

/// One person's tokens for one server.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    client: Client,
    credentials: StoredCredentials,
}

#[derive(Clone, Serialize, Deserialize)]
struct Client {
    server: String,
    id: String,
    secret: Option<String>,
    redirect: String,
}

impl Pending {
    /// Finds the server's authorization server and registers there if need be. Also gives the URL for the user.
    pub async fn begin(
        outbound: &Outbound,
        server: &Http,
        redirect: &str,
    ) -> Result<(Self, String), McpError> {
        let (mut manager, states) = (discover(outbound, &server.url).await?, InMemoryStateStore::new());
        manager.set_state_store(states.clone());
        let scopes =
            server.client.as_ref().map(|client| client.scopes.clone()).filter(|scopes| !scopes.is_empty());
        let scopes = scopes.unwrap_or_else(|| manager.select_scopes(None, &[]));
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        let (id, secret) = if let Some(client) = &server.client {
            (client.id.clone(), client.secret.clone())
        } else {
            let kind = if redirect.starts_with("https:") { "web" } else { "native" };
            manager.configure_client(OAuthClientConfig::new("", redirect).with_application_type(kind))?;
            let registered =
                manager.register_client("Paddock", redirect, &scopes).await.map_err(|error| {
                    McpError::Failed(format!("{error}; give the server an `auth` with a `CLIENT_ID`"))
                })?;
            (registered.client_id, registered.client_secret)
        };
        let client = Client { server: server.url.clone(), id, secret, redirect: redirect.to_owned() };
        manager.configure_client(client.config())?;
        let url = manager.get_authorization_url(&scopes).await?;
        let parsed = url::Url::parse(&url).map_err(|error| McpError::failed(&error))?;
        let key = parsed.query_pairs().filter(|(name, _)| name == "state").last().unwrap_or_default().1;
        let state =
            states.load(&key).await?.ok_or_else(|| McpError::Failed("the sign-in has no state".into()))?;
        Ok((Self { client, state }, url))
    }

    /// The `state` that the user comes back with.
    pub fn state(&self) -> &str {
        &self.state.csrf_token
    }

    /// Trades the code that the user came back with for tokens.
    pub async fn finish(
        self,
        outbound: &Outbound,
        code: &str,
        issuer: Option<&str>,
    ) -> Result<Grant, McpError> {
        let (mut manager, store) = self.client.resume(outbound).await?;
        let states = InMemoryStateStore::new();
        states.save(self.state(), self.state.clone()).await?;
        manager.set_state_store(states);
        manager.exchange_code_for_token_with_issuer(code, self.state(), issuer).await?;
        Ok(Grant { client: self.client, credentials: store.load().await?.ok_or(McpError::Unauthorized)? })
    }
}

impl Grant {
    /// The access token.
    pub fn token(&self) -> String {
        json::to_value(&self.credentials.token_response)["access_token"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    /// Whether the access token has expired, or is about to.
    pub fn is_stale(&self) -> bool {
        let lifetime = json::to_value(&self.credentials.token_response)["expires_in"].as_u64();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        lifetime.zip(self.credentials.token_received_at).is_some_and(|(lifetime, received)| {
            now + MARGIN_SECONDS.min(lifetime / 2) >= received.saturating_add(lifetime)
        })
    }

    /// New tokens. [`McpError::Unauthorized`] means that the person has to sign in again.
    pub async fn refresh(&self, outbound: &Outbound) -> Result<Self, McpError> {
        let (manager, store) = self.client.resume(outbound).await?;
        store.save(self.credentials.clone()).await?;
        manager.refresh_token().await?;
        Ok(Self {
            client: self.client.clone(),
            credentials: store.load().await?.ok_or(McpError::Unauthorized)?,
        })
    }
}

impl Client {
    fn config(&self) -> OAuthClientConfig {
        let mut config = OAuthClientConfig::new(&self.id, &self.redirect);
        config.client_secret.clone_from(&self.secret);
        config
    }

    /// Discovery is done anew, so that the library notices a server that has changed its issuer.
    async fn resume(
        &self,
        outbound: &Outbound,
    ) -> Result<(AuthorizationManager, InMemoryCredentialStore), McpError> {
        let (mut manager, store) = (discover(outbound, &self.server).await?, InMemoryCredentialStore::new());
        manager.set_credential_store(store.clone());
        manager.configure_client(self.config())?;
        Ok((manager, store))
    }
}

async fn discover(outbound: &Outbound, server: &str) -> Result<AuthorizationManager, McpError> {
    let mut manager =
        AuthorizationManager::new_with_oauth_http_client(server, Arc::new(Guarded(outbound.clone()))).await?;
    let found = Box::pin(manager.resolve_metadata()).await?;
    manager.set_metadata(found.metadata);
    Ok(manager)
}

impl From<AuthError> for McpError {
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_) => Self::Unauthorized,
            error => Self::failed(&error),
        }
    }
}

/// Holds the URLs that a server names to the same reach as the server's own.
struct Guarded(Outbound);

impl OAuthHttpClient for Guarded {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = Request::try_from(request.request)?;
            *request.timeout_mut() = Some(REQUEST_TIMEOUT);
            let client = self.0.client_for(request.url()).await?;
            let response = client.execute(request).await.map_err(|error| McpError::failed(&error))?;
            let mut reply = http::Response::new(Vec::new());
            (*reply.status_mut(), *reply.headers_mut()) = (response.status(), response.headers().clone());
            let mut chunks = response.bytes_stream();
            while let Some(chunk) = chunks.try_next().await? {
                reply.body_mut().extend_from_slice(&chunk);
                if reply.body().len() > MAX_REPLY_BYTES {
                    return Err("the authorization server's reply is over 1 MiB".into());
                }
            }
            Ok(reply)
        })
    }
}
