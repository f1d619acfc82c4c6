//! Which paths a sandbox may reach: an allow-list, with holes for secrets that lie below an allowed path.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

const SYSTEM: &[&str] = &[
    "/bin",
    "/etc",
    "/etc/resolv.conf",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/opt",
    "/proc",
    "/sbin",
    "/sys",
    "/usr",
    "/gnu/store",
    "/home/linuxbrew/.linuxbrew",
    "/nix/store",
    "/run/current-system",
    "/snap",
    "/var/cache/fontconfig",
    "/var/lib/apt/lists",
    "/var/lib/ca-certificates",
    "/var/lib/dpkg",
    "/var/lib/rpm",
];

/// Where the C library asks for host and user names.
const NAME_SERVICES: &[&str] = &[
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/var/lib/sss/mc",
    "/var/lib/sss/pipes/nss",
    "/var/run/nscd",
];

const DEVICES: &[&str] =
    &["full", "null", "ptmx", "pts", "random", "tty", "urandom", "zero", "dri", "dxg", "kfd"];

/// What may be done at a path and below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    /// Read and execute.
    Read,
    /// Read, and connect to Unix sockets.
    Connect,
    /// Read, write and control devices that are already there.
    Device,
    /// Everything but making devices.
    Write,
}

/// The paths that a sandbox may reach. One that does not exist when the sandbox starts is left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    pub(crate) grants: Vec<Grant>,
    pub(crate) hidden: Vec<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Grant {
    /// As it was named, perhaps through symbolic links.
    pub(crate) named: PathBuf,
    pub(crate) real: PathBuf,
    pub(crate) access: Access,
}

impl Policy {
    /// The operating system, its harmless devices and any GPUs.
    pub fn system() -> Self {
        let mut policy = Self::default();
        let devices = DEVICES.iter().map(|name| Path::new("/dev").join(name));
        let gpus =
            children(Path::new("/dev")).filter(|path| path.to_string_lossy().starts_with("/dev/nvidia"));
        for device in devices.chain(gpus) {
            policy.grant(device, Access::Device);
        }
        for (paths, access) in [(SYSTEM, Access::Read), (NAME_SERVICES, Access::Connect)] {
            for path in paths {
                policy.grant(path, access);
            }
        }
        policy.grant("/dev/shm", Access::Write);
        // Root owns `/etc/shadow` and the host's private keys, so it needs no capability to read them.
        if geteuid().is_root() {
            policy.hide_private(Path::new("/etc"));
        }
        policy
    }

    /// Allows `access` at `path` and below. Grants add up, and one reopens that very path if it was hidden.
    pub fn grant(&mut self, path: impl AsRef<Path>, access: Access) {
        let named = path.as_ref().to_owned();
        let real = resolve(&named);
        self.hidden.retain(|hidden| *hidden != real);
        self.grants.push(Grant { named, real, access });
    }

    /// Turns every grant to write so far into one to read.
    pub fn forbid_writing(&mut self) {
        for grant in self
            .grants
            .iter_mut()
            .filter(|grant| grant.access == Access::Write && !grant.real.starts_with("/dev"))
        {
            grant.access = Access::Read;
        }
    }

    /// Closes `path`, although it lies below a grant. A grant below `path` opens that part again.
    pub fn hide(&mut self, path: impl AsRef<Path>) {
        self.hidden.push(resolve(path.as_ref()));
    }

    /// Whether `access` to `path` is allowed.
    pub fn allows(&self, path: &Path, access: Access) -> bool {
        self.grants_over(&resolve(path)).any(|grant| grant.access >= access)
    }

    /// A grant and a hidden path at or below it that cannot both be honoured, with or without mounts to hide behind.
    pub fn conflict(&self, has_mounts: bool) -> Option<(&Path, &Path)> {
        self.hidden.iter().find_map(|hidden| {
            let is_exposed = |grant: &&Grant| {
                grant.real == *hidden
                    || (!has_mounts && grant.access == Access::Write && hidden.starts_with(&grant.real))
            };
            self.grants.iter().find(is_exposed).map(|grant| (grant.named.as_path(), hidden.as_path()))
        })
    }

    /// The grants at or above a real path that no hidden path cuts off.
    pub(crate) fn grants_over<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Grant> {
        let cut = self
            .hidden
            .iter()
            .filter(|hidden| path.starts_with(hidden))
            .max_by_key(|hidden| hidden.as_os_str().len());
        self.grants.iter().filter(move |grant| {
            path.starts_with(&grant.real) && cut.is_none_or(|cut| grant.real.starts_with(cut))
        })
    }

    fn hide_private(&mut self, dir: &Path) {
        for path in children(dir) {
            match fs::symlink_metadata(&path) {
                Ok(metadata) if metadata.mode() & 0o004 == 0 => self.hidden.push(path),
                Ok(metadata) if metadata.is_dir() => self.hide_private(&path),
                _ => {}
            }
        }
    }
}

/// A directory's entries, but for symbolic links, which give access to nothing by themselves.
pub(crate) fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())).map(|entry| entry.path())
}

/// Follows symbolic links as far as the path exists.
fn resolve(path: &Path) -> PathBuf {
    let found = path
        .ancestors()
        .find_map(|ancestor| Some((ancestor.canonicalize().ok()?, path.strip_prefix(ancestor).ok()?)));
    found.map_or_else(|| path.to_owned(), |(real, rest)| real.components().chain(rest.components()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_path_closes_a_grant_until_a_deeper_one_opens_it() {
        let mut policy = Policy::default();
        policy.grant("/srv/a", Access::Write);
        policy.hide("/srv/a/b");
        policy.grant("/srv/a/b/c", Access::Read);

        assert!(policy.allows("/srv/a/x".as_ref(), Access::Write));
        assert!(!policy.allows("/srv/a/b/x".as_ref(), Access::Read));
        assert!(policy.allows("/srv/a/b/c/x".as_ref(), Access::Read));
        assert!(!policy.allows("/srv/a/b/c/x".as_ref(), Access::Write));
        assert_eq!(policy.conflict(true), None);
        assert_eq!(policy.conflict(false), Some(("/srv/a".as_ref(), "/srv/a/b".as_ref())));
    }
}
