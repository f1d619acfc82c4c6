//! `paddock serve --config`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use paddock_cli::Usage;
use paddock_credentials::SigningKey;
use paddock_forge::{GitHubApp, TokenCommand, TokenSource};
use paddock_net::{Endpoint, Route};
use paddock_protocol::config_file::scalar;
use serde::Deserialize;

#[derive(Deserialize)]
struct File {
    github: Option<GitHub>,
    #[serde(default)]
    scm: Vec<Scm>,
}

#[derive(Deserialize)]
struct GitHub {
    api_url: Option<String>,
    url: Option<String>,
    /// A number, or the text of a client id.
    app_id: Option<serde_json::Value>,
    private_key_file: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Scm {
    url: String,
    command: String,
    username: Option<String>,
}

pub(crate) fn read(path: &Path, route: &Route) -> Result<Vec<Arc<dyn TokenSource>>, Usage> {
    token_sources(path, route)
        .map_err(|error| Usage::new(format!("--config `{}`: {error:#}", path.display())))
}

fn token_sources(path: &Path, route: &Route) -> anyhow::Result<Vec<Arc<dyn TokenSource>>> {
    let text = read_text(path)?;
    let unknown = |key: serde_ignored::Path<'_>| {
        tracing::warn!("--config: `{}` means nothing to this hub", key.to_string().replace(".?", ""));
    };
    let parsed =
        toml::Deserializer::parse(&text).and_then(|document| serde_ignored::deserialize(document, unknown));
    // The parser's own report quotes the line, which may hold a secret.
    let line =
        |error: &toml::de::Error| text[..error.span().map_or(0, |span| span.start)].split('\n').count();
    let file: File = parsed.map_err(|error| anyhow!("line {}: {}", line(&error), error.message()))?;
    let mut sources: Vec<Arc<dyn TokenSource>> = Vec::new();
    if let Some(app) =
        file.github.map(|github| github.app(path, route)).transpose().context("[github]")?.flatten()
    {
        sources.push(Arc::new(app));
    }
    for Scm { url, command, username } in file.scm {
        let host = url.parse().context("[[scm]]")?;
        if sources.iter().any(|source| *source.host() == host) {
            bail!("{url} has more than one source of tokens");
        }
        sources.push(Arc::new(TokenCommand::new(
            host,
            username.unwrap_or_else(|| "x-access-token".into()),
            command,
        )));
    }
    Ok(sources)
}

impl GitHub {
    fn app(self, config: &Path, route: &Route) -> anyhow::Result<Option<GitHubApp>> {
        let (id, key_file) = match (self.app_id.as_ref().and_then(scalar), self.private_key_file) {
            (Some(id), Some(file)) => (id, config.with_file_name("").join(file)),
            (None, None) => return Ok(None),
            _ => bail!("give both `app_id` and `private_key_file`"),
        };
        let key = read_text(&key_file).and_then(|pem| Ok(SigningKey::from_pem(pem.as_bytes())?));
        let key = key.with_context(|| format!("`{}`", key_file.display()))?;
        let api = Endpoint::new(self.api_url.as_deref().unwrap_or("https://api.github.com"), route)
            .context("`api_url`")?;
        // A server of one's own has its API below /api/v3, and GitHub's hosts have it on `api.`.
        let usual = || {
            api.as_str()
                .strip_suffix("/api/v3")
                .map_or_else(|| api.as_str().replacen("://api.", "://", 1), str::to_owned)
        };
        Ok(Some(GitHubApp::new(self.url.unwrap_or_else(usual).parse()?, api, id, key)))
    }
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path)?).0.into_owned())
}
