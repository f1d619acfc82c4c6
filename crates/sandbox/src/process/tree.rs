//! Finding everything that one command started.
//!
//! A command is marked with a random soft `RLIMIT_LOCKS`. The kernel has ignored that limit since 2.4, yet
//! passes it on through `fork`, `exec` and `setsid`, so the mark survives every way of becoming a daemon.

use std::collections::HashMap;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::time::{Instant, sleep};

use super::table;
use crate::sys;

/// How long to go on killing something that keeps forking, or is stuck in the kernel.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// One command's processes, wherever they have moved in the process tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tree(u64);

impl Tree {
    pub(super) fn new() -> Self {
        Self(rand::random_range(1 << 40..1 << 62))
    }

    pub(super) fn tag(self) -> u64 {
        self.0
    }

    /// The live processes of every tree that has any.
    pub fn census() -> HashMap<Self, Vec<i32>> {
        let mut trees: HashMap<_, Vec<_>> = HashMap::new();
        for (tree, pid) in marked().filter(|(_, pid)| is_alive(*pid)) {
            trees.entry(tree).or_default().push(pid.as_raw());
        }
        trees
    }

    /// Sends SIGTERM, waits up to `grace`, then sends SIGKILL until nothing is left. Returns how many there were.
    pub async fn end(self, grace: Duration) -> usize {
        let count = self.signal(Some(Signal::SIGTERM));
        self.signal(Some(Signal::SIGCONT));
        self.repeat_until_empty(None, grace).await;
        self.repeat_until_empty(Some(Signal::SIGKILL), KILL_TIMEOUT).await;
        count
    }

    async fn repeat_until_empty(self, signal: Option<Signal>, limit: Duration) {
        let (deadline, mut pause) = (Instant::now() + limit, Duration::from_millis(1));
        while self.signal(signal) > 0 && Instant::now() < deadline {
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Returns how many live processes got the signal.
    fn signal(self, signal: Option<Signal>) -> usize {
        let members = marked().filter(|(tree, _)| *tree == self);
        // A zombie is signalled too, because its other threads may live.
        members.filter(|(_, pid)| is_alive(*pid) & kill(*pid, signal).is_ok()).count()
    }
}

fn marked() -> impl Iterator<Item = (Tree, Pid)> {
    table::pids()
        .filter_map(|pid| Some((Tree(sys::lock_limit(pid).ok().filter(|tag| *tag != u64::MAX)?), pid)))
}

fn is_alive(pid: Pid) -> bool {
    table::status(pid).is_some_and(|status| !status.is_zombie)
}
