//! Tokens from an operator's command.

use std::process::Stdio;
use std::time::Duration;

use futures_util::future::BoxFuture;
use paddock_protocol::calls::MASK;
use paddock_protocol::link::ScmLogin;
use tokio::process::Command;
use tokio::time::timeout;

use crate::{GitHost, TokenSource, Wanted};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TOKEN_BYTES: usize = 16 << 10;

/// A shell command that prints one token. It is told what for in its environment.
#[derive(Clone)]
pub struct TokenCommand {
    host: GitHost,
    username: String,
    command: String,
}

impl TokenCommand {
    /// `username` is what the host wants beside a token.
    pub fn new(host: GitHost, username: String, command: String) -> Self {
        Self { host, username, command }
    }

    async fn run(&self, wanted: &Wanted) -> Result<ScmLogin, String> {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", &self.command])
            .env_remove("PADDOCK_ENCRYPTION_KEY")
            .env("PADDOCK_REPO", wanted.repo.label().value())
            .env("PADDOCK_REPO_URL", wanted.repo.as_str())
            .env("PADDOCK_AGENT_ID", wanted.agent.as_str())
            .env("PADDOCK_USER_EMAIL", wanted.user_email.as_deref().unwrap_or_default());
        let ran = timeout(TIMEOUT, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
        let output = ran
            .map_err(|_| format!("the hub's token command took more than {} s", TIMEOUT.as_secs()))?
            .map_err(|error| format!("the hub's token command could not be run: {error}"))?;
        let token = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        if !output.status.success() {
            // It may name the operator's own credentials, so the agent is not shown it.
            let said = String::from_utf8_lossy(&output.stderr);
            let said = if token.is_empty() { said.into_owned() } else { said.replace(&token, MASK) };
            tracing::warn!(repo = %wanted.repo, "the token command has failed: {}", said.lines().next_back().unwrap_or_default());
            return Err(format!(
                "the hub's token command ended with {}; the hub's log has what it said",
                output.status
            ));
        }
        if !(1..=MAX_TOKEN_BYTES).contains(&token.len()) || token.contains(char::is_control) {
            return Err("the hub's token command must print one line, with only the token".into());
        }
        Ok(ScmLogin { username: self.username.clone(), token })
    }
}

impl TokenSource for TokenCommand {
    fn host(&self) -> &GitHost {
        &self.host
    }

    fn mint<'a>(&'a self, wanted: &'a Wanted) -> BoxFuture<'a, Result<ScmLogin, String>> {
        Box::pin(self.run(wanted))
    }
}
