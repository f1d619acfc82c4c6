//! Which of a worker's abilities go together.

use std::path::PathBuf;

use paddock_protocol::link::Ability;
use paddock_protocol::{Label, PoolName};

use crate::error::failed;
use crate::{Config, Result, Reuse, WorkerError};

/// For a worker that clones, gives its directory and puts an empty one in its place: it has no roots until it has a claim.
pub(super) fn check(config: &mut Config) -> Result<Option<PathBuf>> {
    let flags = [
        (Ability::Clone, "--clone-git-repos"),
        (Ability::ScmTokens, "--mint-scm-token"),
        (Ability::Secrets, "--sync-dashboard-secrets"),
    ];
    if let Some((_, flag)) =
        flags.iter().find(|(ability, _)| config.abilities.contains(ability) && config.pool.is_none())
    {
        return Err(WorkerError::Config(format!("{flag} is only for pool workers; pass `--pool NAME`")));
    }
    if !config.abilities.contains(&Ability::Clone) {
        return Ok(None);
    }
    let fault = match () {
        () if config.pool == Some(PoolName::default()) => {
            "needs a pool other than `default`; pass `--pool NAME`"
        }
        () if config.labels.iter().any(|label| label.key() == Label::REPO) => {
            "serves any repository; drop the `repo` label"
        }
        () if config.roots.len() > 1 => "takes one --worker-dir, in which it clones",
        () if config.reuse != Reuse::IfUnchanged => {
            "cleans up by itself; drop --reset and --shared-workspace"
        }
        () => {
            config.abilities.insert(Ability::ScmTokens);
            let empty = config.data_dir.join("empty");
            std::fs::create_dir_all(&empty).map_err(failed("write to the data directory"))?;
            return Ok(Some(std::mem::replace(&mut config.roots[0], empty)));
        }
    };
    Err(WorkerError::Config(format!("--clone-git-repos {fault}")))
}
