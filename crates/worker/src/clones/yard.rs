//! Which directories belong to which claim. Several workers can share one yard.
//!
//! Each claim has a record beside its clones, where no agent reaches. The record lasts as long as they do, so a worker
//! that wakes finds them, and one that starts after a crash cleans them up. It is locked while a worker has the claim.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use paddock_protocol::{ClaimId, RepoUrl};
use paddock_repo::Checkout;
use serde::{Deserialize, Serialize};

use super::place::{Kind, Place};

const PREFIX: &str = ".paddock-";

pub(super) struct Yard {
    /// The worker's directory, in which checkouts may be reused.
    dir: PathBuf,
    /// Where clones and records go: there too, unless that is itself a checkout.
    base: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) agent: String,
    pub(super) places: Vec<Place>,
    /// Whether an agent has been let in.
    pub(super) is_ready: bool,
}

/// A claim's record, locked.
pub(crate) struct Tenancy {
    pub(super) claim: ClaimId,
    pub(super) record: Record,
    /// On the checkouts that it reuses, for workers whose records lie elsewhere.
    pub(super) locks: Vec<File>,
    file: File,
}

impl Yard {
    pub(super) fn new(dir: PathBuf, data_dir: &Path) -> io::Result<Self> {
        let base = if dir.join(".git").exists() { data_dir.join("clones") } else { dir.clone() };
        fs::create_dir_all(&base).map(|()| Self { dir, base })
    }

    /// The claims that have a record.
    pub(super) fn claims(&self) -> Vec<ClaimId> {
        let names = fs::read_dir(&self.base).into_iter().flatten().flatten().map(|entry| entry.file_name());
        names
            .filter_map(|name| name.to_str()?.strip_prefix(PREFIX)?.strip_suffix(".json")?.parse().ok())
            .collect()
    }

    /// Waits for any other worker that has the claim, such as the one that this one replaces.
    pub(super) async fn enter(&self, claim: &ClaimId) -> io::Result<Tenancy> {
        loop {
            match self.try_enter(claim)? {
                Some(tenancy) => return Ok(tenancy),
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    pub(super) fn try_enter(&self, claim: &ClaimId) -> io::Result<Option<Tenancy>> {
        let file = File::options().write(true).create(true).truncate(false).open(self.record_of(claim))?;
        match file.try_lock() {
            Ok(()) if file.metadata()?.nlink() > 0 => {
                Ok(Some(Tenancy { claim: claim.clone(), record: self.read(claim), locks: Vec::new(), file }))
            }
            Ok(()) | Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub(super) fn leave(&self, tenancy: &Tenancy) {
        fs::remove_file(self.record_of(&tenancy.claim)).ok();
    }

    /// Takes every checkout of `repo` that no claim has.
    pub(super) fn reserve(&self, tenancy: &mut Tenancy, repo: &RepoUrl) -> io::Result<Vec<PathBuf>> {
        self.change(tenancy, |record| {
            let mut found: Vec<_> = fs::read_dir(&self.dir)?
                .flatten()
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path())
                .collect();
            found.push(self.dir.clone());
            found.sort();
            let taken = self.taken();
            found.retain(|dir| {
                let is_free = taken.iter().all(|other| !other.starts_with(dir) && !dir.starts_with(other));
                is_free
                    && dir.to_str().is_some()
                    && Checkout::at(dir)
                        .and_then(|checkout| checkout.remote())
                        .is_some_and(|remote| remote.covers(repo))
            });
            record.places.extend(found.iter().map(|path| Place::new(path.clone(), Kind::Reused)));
            Ok(found)
        })
    }

    /// Makes an empty directory, called `name` if that is free.
    pub(super) fn make(&self, tenancy: &mut Tenancy, name: &str, kind: Kind) -> io::Result<PathBuf> {
        let plain = |c: char| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' };
        let name: String = name.trim_start_matches(['.', '-']).chars().take(50).map(plain).collect();
        self.change(tenancy, |record| {
            let taken = self.taken();
            let names = (1..).map(|number| {
                if number == 1 && !name.is_empty() { name.clone() } else { format!("{name}_{number}") }
            });
            let path = names
                .map(|name| self.base.join(name))
                .find(|path| path.symlink_metadata().is_err() && !taken.contains(path))
                .unwrap_or_default();
            fs::create_dir(&path)?;
            record.places.push(Place::new(path.clone(), kind));
            Ok(path)
        })
    }

    /// Workers take turns at this, and it is short.
    pub(super) fn change<T>(
        &self,
        tenancy: &mut Tenancy,
        change: impl FnOnce(&mut Record) -> io::Result<T>,
    ) -> io::Result<T> {
        let turn = File::open(&self.base)?;
        turn.lock()?;
        let changed = change(&mut tenancy.record)?;
        let bytes = serde_json::to_vec(&tenancy.record)?;
        tenancy.file.write_all_at(&bytes, 0)?;
        tenancy.file.set_len(bytes.len() as u64)?;
        // After a loss of power, work must not be taken for an unfinished clone.
        if tenancy.record.is_ready {
            tenancy.file.sync_all()?;
        }
        Ok(changed)
    }

    fn taken(&self) -> Vec<PathBuf> {
        self.claims().iter().flat_map(|claim| self.read(claim).places).map(|place| place.path).collect()
    }

    /// A record that came from elsewhere cannot name a directory outside the yard.
    fn read(&self, claim: &ClaimId) -> Record {
        let bytes = paddock_repo::untrusted::read(&self.record_of(claim), 1 << 20).unwrap_or_default();
        let mut record: Record = serde_json::from_slice(&bytes).unwrap_or_default();
        record.places.retain(|Place { path, kind, .. }| {
            let is_in = |dir: &Path| path.file_name().is_some_and(|name| *path == dir.join(name));
            if *kind == Kind::Reused { *path == self.dir || is_in(&self.dir) } else { is_in(&self.base) }
        });
        record
    }

    fn record_of(&self, claim: &ClaimId) -> PathBuf {
        self.base.join(format!("{PREFIX}{claim}.json"))
    }
}
