//! Installation tokens of a GitHub App.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use paddock_credentials::SigningKey;
use paddock_net::Endpoint;
use paddock_net::reqwest::{RequestBuilder, StatusCode, header};
use paddock_protocol::RepoUrl;
use paddock_protocol::link::ScmLogin;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{GitHost, TokenSource, Wanted};

const TIMEOUT: Duration = Duration::from_secs(15);
/// Whatever else the App may do, a token does not.
const WRITABLE: [&str; 4] = ["contents", "issues", "pull_requests", "workflows"];
const READABLE: [&str; 4] = ["actions", "checks", "metadata", "statuses"];

/// A GitHub App, on github.com or on a server of one's own.
pub struct GitHubApp {
    host: GitHost,
    api: Endpoint,
    id: String,
    key: SigningKey,
}

#[derive(Deserialize)]
struct Installation {
    id: u64,
    permissions: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Issued {
    token: String,
}

impl GitHubApp {
    /// `id` is the App's id or its client id.
    pub fn new(host: GitHost, api: Endpoint, id: String, key: SigningKey) -> Self {
        Self { host, api, id, key }
    }

    async fn issue(&self, Wanted { repo, claimed, .. }: &Wanted) -> Result<ScmLogin, String> {
        let (http, jwt) = (self.api.http(), self.jwt());
        let lookup = http.get(self.api.url(["repos", repo.owner(), repo.name(), "installation"]));
        let Installation { id, mut permissions } = send(lookup.bearer_auth(&jwt), repo).await?;
        permissions.retain(|name, level| {
            let may_write = WRITABLE.contains(&name.as_str());
            *level = if may_write && level != "read" { "write" } else { "read" }.into();
            may_write || READABLE.contains(&name.as_str())
        });
        // An installation belongs to one owner.
        let names: Vec<_> = claimed
            .iter()
            .filter(|other| other.owner().eq_ignore_ascii_case(repo.owner()))
            .map(RepoUrl::name)
            .collect();
        let request = http.post(self.api.url(["app", "installations", &id.to_string(), "access_tokens"]));
        let body = json!({"repositories": names, "permissions": permissions});
        let Issued { token } = send(request.bearer_auth(jwt).json(&body), repo).await?;
        Ok(ScmLogin { username: "x-access-token".into(), token })
    }

    /// GitHub takes none that lasts over ten minutes, or that its own clock puts in the future.
    fn jwt(&self) -> String {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let issuer = self.id.parse::<u64>().map_or_else(|_| json!(self.id), Value::from);
        self.key.sign(&json!({"iss": issuer, "iat": now - 60, "exp": now + 300}))
    }
}

async fn send<T: DeserializeOwned>(request: RequestBuilder, repo: &RepoUrl) -> Result<T, String> {
    let request = request.header(header::ACCEPT, "application/vnd.github+json").timeout(TIMEOUT);
    let response = request.send().await.map_err(|error| {
        tracing::warn!(error = &error as &dyn std::error::Error, "could not reach GitHub");
        "the hub could not reach GitHub; its log has the cause".to_owned()
    })?;
    let status = response.status();
    if status.is_success() {
        return response
            .json()
            .await
            .map_err(|_| "GitHub's answer is not what its API describes; check `api_url`".into());
    }
    let said = response.json::<Value>().await.unwrap_or_default();
    let hint = match status {
        StatusCode::NOT_FOUND => "; check the name, and that the App is installed on it",
        StatusCode::MOVED_PERMANENTLY => "; use the repository's new name",
        StatusCode::UNAUTHORIZED => "; check `app_id`, the private key and the hub's clock",
        _ => "",
    };
    Err(format!(
        "GitHub gives no token for {}: {} ({status}){hint}",
        repo.label().value(),
        said["message"].as_str().unwrap_or_default()
    ))
}

impl TokenSource for GitHubApp {
    fn host(&self) -> &GitHost {
        &self.host
    }

    fn mint<'a>(&'a self, wanted: &'a Wanted) -> BoxFuture<'a, Result<ScmLogin, String>> {
        Box::pin(self.issue(wanted))
    }
}
