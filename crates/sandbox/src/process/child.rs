//! A command's first process.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::Tree;
use crate::sys;

/// A started command. Dropping it before it has exited kills its process group.
#[derive(Debug)]
pub struct Child {
    pid: Pid,
    tree: Tree,
    state: State,
}

#[derive(Debug)]
enum State {
    Running(AsyncFd<OwnedFd>),
    Exited(i32),
}

impl Child {
    pub(super) fn adopt(pid: Pid, tree: Tree) -> io::Result<Self> {
        let exit = sys::pidfd_open(pid).and_then(|pidfd| sys::register(pidfd, Interest::READABLE));
        let exit = exit.inspect_err(|_| _ = kill(pid, Signal::SIGKILL))?;
        Ok(Self { pid, tree, state: State::Running(exit) })
    }

    /// This process and everything that it starts, now or later.
    pub fn tree(&self) -> Tree {
        self.tree
    }

    /// Lets it go on if something has stopped it. Returns whether it is still alive.
    pub fn wake(&mut self) -> bool {
        self.reap().is_ok_and(|code| code.is_none()) && kill(self.pid, Signal::SIGCONT).is_ok()
    }

    /// Waits for this one process. Gives its exit code, or 128+N after signal N. Cancelling it loses nothing.
    pub async fn wait(&mut self) -> io::Result<i32> {
        loop {
            if let State::Running(exit) = &self.state {
                exit.readable().await?.clear_ready();
            }
            if let Some(code) = self.reap()? {
                return Ok(code);
            }
        }
    }

    /// Ends its whole tree: with SIGTERM, and with SIGKILL after `grace`.
    pub async fn end(&mut self, grace: Duration) -> io::Result<i32> {
        self.tree.end(grace).await;
        self.kill_group();
        self.wait().await
    }

    /// While the leader is unreaped its id cannot be reused, so this hits no stranger.
    fn kill_group(&self) {
        if matches!(self.state, State::Running(_)) {
            killpg(self.pid, Signal::SIGKILL).ok();
        }
    }

    fn reap(&mut self) -> io::Result<Option<i32>> {
        if let State::Exited(code) = self.state {
            return Ok(Some(code));
        }
        let code = sys::try_wait(self.pid)?
            .map(|status| status.code().unwrap_or(128 + status.signal().unwrap_or(0)));
        if let Some(code) = code {
            self.state = State::Exited(code);
        }
        Ok(code)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill_group();
        if let State::Running(exit) = std::mem::replace(&mut self.state, State::Exited(0))
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let pid = self.pid;
            runtime.spawn(async move { exit.readable().await.and_then(|_| sys::try_wait(pid)) });
        }
    }
}
