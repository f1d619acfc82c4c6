//! Reaping orphans while a seat lives, and leaving nothing when it ends.

use std::fs;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::exit;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpid, getppid};

use crate::channel::BlockingChannel;
use crate::confine::landlock;
use crate::error::Result;
use crate::process::table;

/// A process that is stuck in the kernel cannot be waited for without end.
const END_TIMEOUT: Duration = Duration::from_secs(10);
const CHILD_END_MILLISECONDS: u8 = 50;

/// Makes the keeper unable to signal anything but its own descendants. Returns whether that is seen to hold.
pub(super) fn fence_signals() -> Result<bool> {
    let could_signal_host = kill(getppid(), None).is_ok();
    landlock::scope_signals()?;
    Ok(could_signal_host && kill(getppid(), None) == Err(Errno::EPERM))
}

/// Reaps until the host lets go or `child` exits, then ends all that is left.
pub(super) fn keep(lifeline: &BlockingChannel, child: Pid, is_fenced: bool, cgroups: &[PathBuf]) -> ! {
    if let Ok(exits) = SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), SfdFlags::SFD_NONBLOCK) {
        while !reap().any(|pid| pid == child) {
            let mut fds = [lifeline.as_fd(), exits.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            if poll(&mut fds, PollTimeout::NONE).is_ok() && fds[0].any() == Some(true) {
                // With namespaces that ends everything, and spares a search of all of the host's processes.
                kill(child, Signal::SIGKILL).ok();
                poll(&mut fds[1..], CHILD_END_MILLISECONDS).ok();
                break;
            }
            exits.read_signal().ok();
        }
    }
    end_descendants(is_fenced);
    for cgroup in cgroups {
        fs::remove_dir(cgroup).ok();
    }
    exit(0)
}

/// Process 1 of the seat's namespace. When it exits, the kernel ends everything else in there.
pub(super) fn be_init(resident: Pid) -> ! {
    while waitpid(None, None)
        .map_or_else(|error| error != Errno::ECHILD, |status| status.pid() != Some(resident))
    {}
    exit(0)
}

fn end_descendants(is_fenced: bool) {
    if is_fenced {
        // Behind the fence this reaches exactly the seat, and in one step that no fork can outrun.
        kill(Pid::from_raw(-1), Signal::SIGKILL).ok();
    }
    let (keeper, deadline) = (getpid(), Instant::now() + END_TIMEOUT);
    while Instant::now() < deadline {
        reap().count();
        if waitpid(None, Some(WaitPidFlag::WNOHANG)) == Err(Errno::ECHILD) {
            return;
        }
        // The children of whatever is killed here become the keeper's, and are met in the next round.
        for child in table::pids().filter_map(table::status).filter(|status| status.parent == keeper) {
            kill(child.pid, Signal::SIGKILL).ok();
        }
        sleep(Duration::from_micros(500));
    }
}

fn reap() -> impl Iterator<Item = Pid> {
    std::iter::from_fn(|| match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
        Ok(WaitStatus::StillAlive) | Err(Errno::ECHILD) => None,
        // A death by a real-time signal is reaped, but cannot be decoded.
        status => Some(status.ok().and_then(|status| status.pid())),
    })
    .flatten()
}
