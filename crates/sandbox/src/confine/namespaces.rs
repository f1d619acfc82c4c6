//! Namespaces, where the host allows them.

use std::fs;

use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

use crate::error::{During, Result};
use crate::{Blueprint, sys};

/// In the keeper: its next child will be process 1 of a new PID namespace.
pub(crate) fn enter_outer() -> Result<()> {
    // A privileged host needs no user namespace, and without one files keep their real owners.
    if unshare(CloneFlags::CLONE_NEWPID).is_ok() {
        return Ok(());
    }
    let (user, group) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID).during("create a user namespace")?;
    for (file, text) in [
        ("setgroups", "deny".into()),
        ("uid_map", format!("{user} {user} 1")),
        ("gid_map", format!("{group} {group} 1")),
    ] {
        fs::write(format!("/proc/self/{file}"), text)
            .during(format_args!("write the user namespace's {file}"))?;
    }
    Ok(())
}

/// In process 1: leaves the host's files, IPC and perhaps network behind. The keeper stays with them.
pub(crate) fn enter_inner(blueprint: &Blueprint) -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC).during("create a mount namespace")?;
    if blueprint.gates.is_some() {
        unshare(CloneFlags::CLONE_NEWNET).during("create a network namespace")?;
        sys::bring_loopback_up().during("bring up the loopback interface")?;
    }
    super::mounts::replace_root(blueprint)
}
