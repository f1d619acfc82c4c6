//! The resident's way to start a command.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use nix::unistd::Pid;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::spawner::{self, CommandDomain, Order, Receipt};
use super::{Child, Tree};
use crate::{ChannelReader, ChannelWriter, channel};

/// A spawner that takes longer has been stopped, and is replaced.
const SPAWNER_TIMEOUT: Duration = Duration::from_secs(10);

/// A program to start in the commands' domain, in a session of its own.
#[derive(Debug, Default)]
pub struct Command {
    /// The program's absolute path, then its arguments.
    pub args: Vec<OsString>,
    /// Its whole environment.
    pub env: Vec<(OsString, OsString)>,
    /// Its working directory.
    pub cwd: PathBuf,
    /// Its standard input, output and error, and optionally descriptor 3.
    pub fds: Vec<OwnedFd>,
    /// Whether standard input is a terminal that becomes its controlling one.
    pub takes_terminal: bool,
}

/// Starts commands. Clones share one domain.
#[derive(Clone)]
pub struct Launcher(Arc<Shared>);

struct Shared {
    domain: CommandDomain,
    cgroups: Vec<File>,
    spawner: Mutex<Option<Spawner>>,
}

struct Spawner {
    _process: tokio::process::Child,
    reader: ChannelReader,
    writer: ChannelWriter,
}

impl Launcher {
    pub(crate) fn new(domain: CommandDomain, cgroups: Vec<File>) -> Self {
        Self(Arc::new(Shared { domain, cgroups, spawner: Mutex::new(None) }))
    }

    /// Starts `command`, and returns once its program is running.
    pub async fn spawn(&self, command: Command) -> io::Result<Child> {
        if command.args.is_empty() || !(3..=spawner::MAX_FDS).contains(&command.fds.len()) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "a command needs a program, and three or four descriptors",
            ));
        }
        // In a task of its own, so that a caller who gives up leaves neither half a message nor an unowned child.
        let shared = Arc::clone(&self.0);
        tokio::spawn(async move { shared.spawn(command).await }).await?
    }
}

impl Shared {
    async fn spawn(&self, command: Command) -> io::Result<Child> {
        let tree = Tree::new();
        let text = |text: &OsStr| text.as_bytes().to_vec().into();
        let order = Order {
            args: command.args.iter().map(|arg| text(arg)).collect(),
            env: command
                .env
                .iter()
                .map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat().into())
                .collect(),
            cwd: text(command.cwd.as_os_str()),
            takes_terminal: command.takes_terminal,
            tag: tree.tag(),
        };

        let mut slot = self.spawner.lock().await;
        let exchange = async {
            let mut spawner = match slot.take() {
                // A failed send started nothing, so it is safe to repeat with a new spawner.
                Some(spawner) if spawner.writer.send(&order, &command.fds).await.is_ok() => spawner,
                _ => {
                    let spawner = self.start_spawner().await?;
                    spawner.writer.send(&order, &command.fds).await?;
                    spawner
                }
            };
            let (receipt, _): (Receipt, _) = spawner.reader.receive().await?;
            *slot = Some(spawner);
            io::Result::Ok(receipt)
        };
        let receipt = timeout(SPAWNER_TIMEOUT, exchange).await??;
        let child = receipt.pid.map(|pid| Child::adopt(Pid::from_raw(pid), tree)).transpose()?;
        match (child, receipt.errno) {
            (Some(child), None) => Ok(child),
            (_, errno) => Err(io::Error::from_raw_os_error(errno.unwrap_or(libc::EINVAL))),
        }
    }

    async fn start_spawner(&self) -> io::Result<Spawner> {
        let (ours, theirs) = UnixStream::pair()?;
        let process = tokio::process::Command::new("/proc/self/exe")
            .arg0(spawner::NAME)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        // Limits apply from here down, so that no command can starve the resident.
        for mut cgroup in &self.cgroups {
            cgroup.write_all(process.id().ok_or(io::ErrorKind::NotFound)?.to_string().as_bytes())?;
        }
        let (mut reader, writer) = channel::open(ours)?;
        writer.send(&self.domain, &[]).await?;
        reader.receive::<Result<(), String>>().await?.0.map_err(io::Error::other)?;
        Ok(Spawner { _process: process, reader, writer })
    }
}
