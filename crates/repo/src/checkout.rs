//! Where a directory keeps its repository, and where that came from.

use std::fs;
use std::path::{Path, PathBuf};

use gix_config::File as Config;
use gix_config::file::Metadata;
use paddock_protocol::RepoUrl;

use crate::untrusted;

const MAX_CONFIG_BYTES: u64 = 4 << 20;

/// The top of a git working tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkout {
    repository: PathBuf,
    is_plain: bool,
}

impl Checkout {
    /// The checkout whose top is `root`: a plain clone, a linked worktree or a submodule.
    ///
    /// A `.git` file counts only if the repository points back at it. Otherwise an agent could write one, and be
    /// given someone else's repository when the worker next starts.
    pub fn at(root: &Path) -> Option<Self> {
        let root = root.canonicalize().ok()?;
        let dot_git = root.join(".git");
        if fs::symlink_metadata(&dot_git).ok()?.is_dir() {
            return Some(Self { repository: dot_git, is_plain: true });
        }
        let own = root.join(line(&dot_git)?.strip_prefix("gitdir: ")?).canonicalize().ok()?;
        let leads_to =
            |named: &str, place: &Path| own.join(named).canonicalize().is_ok_and(|real| real == place);
        if let Some(back) = line(&own.join("gitdir")) {
            let worktrees =
                own.parent().filter(|dir| dir.ends_with("worktrees") && !own.starts_with(&root))?;
            return leads_to(&back, &dot_git)
                .then_some(Self { repository: worktrees.parent()?.to_owned(), is_plain: false });
        }
        let worktree = config(&own)?.string("core.worktree")?.to_string();
        leads_to(&worktree, &root).then_some(Self { repository: own, is_plain: false })
    }

    /// The directory with the objects, refs and config. It may lie outside the working tree.
    pub fn repository(&self) -> &Path {
        &self.repository
    }

    pub(crate) fn has_own_repository(&self) -> bool {
        self.is_plain
    }

    /// The `origin` remote, or else the first that names a host.
    pub fn remote(&self) -> Option<RepoUrl> {
        let config = config(&self.repository)?;
        let others = config.sections_by_name("remote")?.filter_map(|remote| remote.value("url"));
        let origin = config.strings("remote.origin.url").unwrap_or_default();
        // To git, a name without a colon is a local path.
        origin
            .into_iter()
            .chain(others)
            .map(|url| url.to_string())
            .filter(|url| url.contains(':'))
            .find_map(|url| url.parse().ok())
    }
}

fn line(path: &Path) -> Option<String> {
    Some(String::from_utf8(untrusted::read(path, 8192).ok()?).ok()?.trim_end().to_owned())
}

pub(crate) fn config(repository: &Path) -> Option<Config> {
    let bytes = untrusted::read(&repository.join("config"), MAX_CONFIG_BYTES).ok()?;
    Config::from_bytes_no_includes(&bytes, Metadata::api(), gix_config::file::init::Options::default()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_file_that_nothing_points_back_at_opens_no_repository() {
        let dir = tempfile::tempdir().unwrap();
        let (root, other) = (dir.path().join("root"), dir.path().join("other/.git"));
        fs::create_dir_all(root.join("worktrees/forged")).unwrap();
        fs::create_dir_all(&other).unwrap();
        fs::write(other.join("config"), "[core]\nbare = false\n").unwrap();
        fs::write(root.join("worktrees/forged/gitdir"), "../../.git").unwrap();
        fs::write(root.join("worktrees/forged/commondir"), other.as_os_str().as_encoded_bytes()).unwrap();
        for target in ["../other/.git", "worktrees/forged"] {
            fs::write(root.join(".git"), format!("gitdir: {target}\n")).unwrap();
            assert_eq!(Checkout::at(&root), None, "{target}");
        }
    }
}
