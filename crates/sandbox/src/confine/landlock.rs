//! Landlock: the file allow-list, and the fences around signals and abstract sockets.

use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, RulesetStatus, Scope, path_beneath_rules,
};

use crate::error::Result;
use crate::policy::children;
use crate::{Access, Policy, SandboxError};

/// The newest rights that the policy is written for. An older kernel enforces those that it knows.
const RIGHTS: ABI = ABI::V9;

pub(super) fn restrict(policy: &Policy, has_mounts: bool) -> Result<()> {
    let mut rules: Vec<(PathBuf, BitFlags<AccessFs>)> = Vec::new();
    for grant in &policy.grants {
        let mut rights = rights(grant.access);
        if !has_mounts && grant.real == Path::new("/dev/shm") {
            // It is the host's own, so the names in it stay secret.
            rights.remove(AccessFs::ReadDir);
        }
        let hidden = if has_mounts { &[] } else { policy.hidden.as_slice() };
        carve(grant.real.clone(), rights, hidden, &mut rules);
    }
    rules.push(("/proc/self/exe".into(), AccessFs::ReadFile | AccessFs::Execute));
    if has_mounts {
        // The seat's own tree holds nothing that it may not know of.
        rules.push(("/".into(), AccessFs::ReadDir.into()));
        let private = super::mounts::PRIVATE_TEMP
            .iter()
            .filter(|dir| !policy.grants.iter().any(|grant| grant.real == Path::new(dir)));
        rules.extend(private.map(|dir| (dir.into(), rights(Access::Write))));
    }
    enforce(|| {
        let ruleset = Ruleset::default()
            .handle_access(AccessFs::from_all(RIGHTS))?
            .scope(Scope::from_all(RIGHTS))?
            .create()?;
        ruleset.add_rules(rules.iter().flat_map(|(path, rights)| path_beneath_rules([path], *rights)))
    })
}

/// Enters a domain from which only its own members can be signalled.
pub(crate) fn scope_signals() -> Result<()> {
    enforce(|| {
        // A layer that does not grant this forbids every move between directories.
        let ruleset = Ruleset::default().handle_access(AccessFs::Refer)?.scope(Scope::Signal)?.create()?;
        ruleset.add_rules(path_beneath_rules(["/"], AccessFs::Refer))
    })
}

fn enforce(build: impl FnOnce() -> Result<RulesetCreated, RulesetError>) -> Result<()> {
    match build().and_then(RulesetCreated::restrict_self) {
        Ok(status) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
        Ok(_) => Err(SandboxError::new("apply Landlock", "the kernel enforces none of it")),
        Err(error) => Err(SandboxError::new("apply Landlock", error)),
    }
}

fn rights(access: Access) -> BitFlags<AccessFs> {
    let read = AccessFs::from_read(RIGHTS);
    match access {
        Access::Read => read,
        Access::Connect => read | AccessFs::ResolveUnix,
        Access::Device => read | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev,
        Access::Write => AccessFs::from_all(RIGHTS) & !(AccessFs::MakeChar | AccessFs::MakeBlock),
    }
}

/// Landlock cannot deny a path below an allowed one, so a directory with a hidden part is granted entry by entry.
fn carve(
    path: PathBuf,
    rights: BitFlags<AccessFs>,
    hidden: &[PathBuf],
    rules: &mut Vec<(PathBuf, BitFlags<AccessFs>)>,
) {
    if !hidden.iter().any(|hidden| hidden.starts_with(&path)) {
        rules.push((path, rights));
    } else if !hidden.contains(&path) {
        children(&path).for_each(|child| carve(child, rights, hidden, rules));
        rules.push((path, AccessFs::ReadDir.into()));
    }
}
