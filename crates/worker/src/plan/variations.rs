//! The plans of sandboxes other than the usual one.

use std::env::{join_paths, split_paths};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use paddock_sandbox::Access;

use super::Plan;

impl Plan {
    /// For the hooks that watch the agent. They may also read `readable`, and find no program in a place that it can write.
    pub(crate) fn for_guard(&self, readable: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut plan = self.clone();
        // What lies in a root needs no grant, and may be an agent's link to anywhere.
        for path in
            readable.into_iter().filter(|path| !self.config.roots.iter().any(|root| path.starts_with(root)))
        {
            plan.policy.grant(path, Access::Read);
        }
        if let Some(path) = plan.variables.get_mut(OsStr::new("PATH")) {
            let trusted =
                split_paths(path).filter(|dir| dir.is_absolute() && !self.policy.allows(dir, Access::Write));
            *path = join_paths(trusted).unwrap_or_default();
        }
        // Git would run whatever the agent has named in a checkout's settings.
        let git = [
            ("COUNT", "2"),
            ("KEY_0", "core.fsmonitor"),
            ("VALUE_0", "false"),
            ("KEY_1", "core.hooksPath"),
            ("VALUE_1", "/dev/null"),
        ];
        plan.variables.extend(git.map(|(name, value)| (format!("GIT_CONFIG_{name}").into(), value.into())));
        plan
    }

    /// For a worker that clones: with these roots, and these mirrors to read.
    pub(crate) fn for_checkouts<'a>(
        &self,
        roots: Vec<PathBuf>,
        mirrors: impl IntoIterator<Item = &'a Path>,
    ) -> Self {
        let mut plan = Self { is_read_only: false, ..self.clone() };
        for root in &roots {
            plan.policy.grant(root, Access::Write);
        }
        mirrors.into_iter().for_each(|mirror| plan.policy.grant(mirror, Access::Read));
        plan.config.roots = roots;
        plan
    }

    /// For looking at the roots with no claim, and so with no record of a visit.
    pub(crate) fn for_preview(&self) -> Self {
        let mut plan = Self { is_read_only: true, ..self.clone() };
        plan.policy.forbid_writing();
        plan
    }
}
