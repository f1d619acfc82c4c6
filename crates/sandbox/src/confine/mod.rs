//! The kernel's walls, one file for each kind.

pub(crate) mod landlock;
mod mounts;
pub(crate) mod namespaces;
mod seccomp;

use nix::sys::prctl;

use crate::error::{During, Result};
use crate::process::CommandDomain;
use crate::{Blueprint, sys};

/// Confines the resident, and so everything that it starts.
pub(crate) fn resident(blueprint: &Blueprint) -> Result<()> {
    if blueprint.tier.is_on() {
        prctl::set_no_new_privs().during("set no_new_privs")?;
        if blueprint.tier.landlock.is_some() {
            landlock::restrict(&blueprint.policy, blueprint.tier.namespaces)?;
        }
        sys::drop_capabilities().during("drop capabilities")?;
        seccomp::restrict_seat()?;
    }
    prctl::set_dumpable(false).during("make the resident non-dumpable")
}

/// Puts the spawner, and so every command, one level further down, from where the resident is out of reach.
pub(crate) fn commands(domain: &CommandDomain) -> Result<()> {
    prctl::set_dumpable(false).during("make the spawner non-dumpable")?;
    if domain.tier.scopes_signals() {
        landlock::scope_signals()?;
    }
    if domain.tier.is_on() { seccomp::protect(&domain.supervisors) } else { Ok(()) }
}
