//! `--allow-credentials git`: the worker asks the operator's own helpers, whatever keychain or file they read.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::helper::Helper;
use crate::plan::{Plan, setting};

/// Answers through a helper in `dir` until `closed`. Returns the git setting that names it.
pub(crate) fn offer(plan: &Arc<Plan>, dir: &Path, closed: &CancellationToken) -> io::Result<String> {
    let (helper, plan) = (Helper::install(dir, "own")?, Arc::clone(plan));
    let setting = setting("credential", None, "helper", &format!("!{}", helper.command));
    let answer = move |question: String| {
        let plan = Arc::clone(&plan);
        async move {
            fill(&plan, &question).await.map_err(|error| format!("could not ask the operator's git: {error}"))
        }
    };
    tokio::spawn(closed.clone().run_until_cancelled_owned(helper.serve(answer)));
    Ok(setting)
}

async fn fill(plan: &Plan, question: &str) -> io::Result<String> {
    let is_plain = |line: &&str| {
        ["protocol=", "host=", "path=", "username="].iter().any(|key| line.starts_with(key))
            && !line.contains(char::is_control)
    };
    let question: String = question.lines().filter(is_plain).flat_map(|line| [line, "\n"]).collect();

    // Outside any checkout, so that no setting of the agent's is read.
    let mut git = Command::new("git");
    git.args(["credential", "fill"])
        .current_dir("/")
        .env_clear()
        .envs(&plan.config.environment)
        .env("GIT_TERMINAL_PROMPT", "0");
    let mut git =
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn()?;
    git.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?.write_all(question.as_bytes()).await?;
    let filled = git.wait_with_output().await?.stdout;

    let filled = String::from_utf8_lossy(&filled);
    let login: Vec<_> = filled
        .lines()
        .filter(|line| line.starts_with("username=") || line.starts_with("password="))
        .collect();
    plan.secrets.add(login.iter().filter_map(|line| line.strip_prefix("password=")).map(str::to_owned));
    Ok(login.join("\n") + "\n")
}
