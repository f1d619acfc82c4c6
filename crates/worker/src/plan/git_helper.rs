//! `--allow-credentials git`: a seat's git asks the worker, and the worker asks the operator's own helpers.
//!
//! So any helper works, whatever keychain or file it reads, and the worker learns each password in time to mask it.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Stdio, exit};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::Command;
use tokio::time::timeout;

use super::Plan;
use super::git_settings::setting;

const NAME: &str = "git-credential-paddock";
const TIMEOUT: Duration = Duration::from_secs(30);

/// Takes over if git has started this process as its helper.
pub(crate) fn enter() {
    let args: Vec<_> = std::env::args_os().take(3).collect();
    if let [program, action] = &args[..]
        && Path::new(program).ends_with(NAME)
    {
        // A seat may read the operator's logins, but not store or erase one.
        exit(i32::from(action == "get" && ask_worker(Path::new(program)).is_err()));
    }
}

fn ask_worker(program: &Path) -> io::Result<()> {
    let mut socket = std::os::unix::net::UnixStream::connect(program.with_extension("sock"))?;
    io::copy(&mut io::stdin(), &mut socket)?;
    socket.shutdown(Shutdown::Write)?;
    let mut answer = Vec::new();
    socket.read_to_end(&mut answer)?;
    io::stdout().write_all(&answer)
}

/// Puts the helper into `dir`, whose path must be short. Returns the git setting that names it, and its socket.
pub(crate) fn install(dir: &Path) -> io::Result<(String, UnixListener)> {
    let program = dir.join(NAME);
    symlink(std::env::current_exe()?, &program)?;
    let quoted = format!("!'{}'", program.display().to_string().replace('\'', r"'\''"));
    Ok((setting("credential", None, "helper", &quoted), UnixListener::bind(program.with_extension("sock"))?))
}

pub(crate) async fn serve(listener: UnixListener, plan: Arc<Plan>) {
    while let Ok((socket, _)) = listener.accept().await {
        if let Err(error) =
            timeout(TIMEOUT, answer(socket, &plan)).await.unwrap_or_else(|late| Err(late.into()))
        {
            tracing::warn!(%error, "could not answer a seat's request for a git login");
        }
    }
}

async fn answer(mut socket: UnixStream, plan: &Plan) -> io::Result<()> {
    let mut question = String::new();
    (&mut socket).take(64 << 10).read_to_string(&mut question).await?;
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
    socket.write_all((login.join("\n") + "\n").as_bytes()).await
}
