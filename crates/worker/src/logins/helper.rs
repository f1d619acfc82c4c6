//! A git credential helper that is this executable, and passes git's question on to the worker.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::exit;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::timeout;

use crate::door::Door;

const PREFIX: &str = "git-credential-paddock-";
const TIMEOUT: Duration = Duration::from_secs(45);

pub(crate) struct Helper {
    door: Door,
    /// The program, quoted for a shell.
    pub(crate) command: String,
}

/// Takes over if git has started this process as its helper.
pub(crate) fn enter() {
    let args: Vec<_> = std::env::args_os().take(4).map(|arg| arg.to_string_lossy().into_owned()).collect();
    if let [program, own @ .., action] = &args[..]
        && program.rsplit('/').next().is_some_and(|name| name.starts_with(PREFIX))
    {
        // A seat may read logins, but not store or erase one.
        exit(i32::from(action == "get" && ask_worker(Path::new(program), &own.concat()).is_err()));
    }
}

fn ask_worker(program: &Path, argument: &str) -> io::Result<()> {
    let mut socket = std::os::unix::net::UnixStream::connect(program.with_extension("sock"))?;
    writeln!(socket, "argument={argument}")?;
    io::copy(&mut io::stdin(), &mut socket)?;
    socket.shutdown(Shutdown::Write)?;
    let mut answer = String::new();
    socket.read_to_string(&mut answer)?;
    if let Some(why) = answer.strip_prefix("error=") {
        return writeln!(io::stderr(), "paddock: {why}").and_then(|()| writeln!(io::stdout(), "quit=1"));
    }
    io::stdout().write_all(answer.as_bytes())
}

impl Helper {
    /// Puts a helper into `dir`, whose path must be short.
    pub(crate) fn install(dir: &Path, name: &str) -> io::Result<Self> {
        let program = dir.join(format!("{PREFIX}{name}"));
        symlink(std::env::current_exe()?, &program)?;
        Ok(Self { door: Door::open(&program.with_extension("sock"), true)?, command: quote(&program) })
    }

    /// Answers one question at a time. Both are lines of `key=value`, and the helper's own argument is `argument`.
    pub(crate) async fn serve<Answer: Future<Output = Result<String, String>>>(
        self,
        answer: impl Fn(String) -> Answer,
    ) {
        let converse = async |mut socket: UnixStream| {
            let mut question = String::new();
            timeout(TIMEOUT, (&mut socket).take(64 << 10).read_to_string(&mut question)).await??;
            let answered =
                timeout(TIMEOUT, answer(question)).await.unwrap_or(Err("no login came in time".into()));
            socket.write_all(answered.unwrap_or_else(|why| format!("error={why}")).as_bytes()).await
        };
        loop {
            converse(self.door.next().await).await.ok();
        }
    }
}

/// One word for a shell.
pub(super) fn quote(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
