//! Finding out whether anything in a directory tree has changed.
//!
//! No program can change a file without moving its ctime, or move a ctime back. So no content is read. A
//! directory's ctime also moves when a file comes and goes, so for directories the names are compared.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::stat::futimens;
use nix::sys::time::TimeSpec;
use serde::{Deserialize, Serialize};

/// A time by the clock of the file system, which on a network mount is not this machine's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Moment(i64, i64);

impl Moment {
    /// Touches `dir` in order to read that clock.
    pub(super) fn now_in(dir: &Path) -> io::Result<Self> {
        let dir = File::open(dir)?;
        // Kernels that can do so give a finer time to an inode whose last one was looked at.
        dir.metadata()?;
        futimens(&dir, &TimeSpec::UTIME_NOW, &TimeSpec::UTIME_NOW)?;
        Ok(Self::of(&dir.metadata()?))
    }

    /// The nanosecond before, in decimal Unix seconds.
    pub(super) fn just_before(self) -> String {
        let nanoseconds = i128::from(self.0) * 1_000_000_000 + i128::from(self.1) - 1;
        format!("{}.{:09}", nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000)
    }

    fn of(metadata: &Metadata) -> Self {
        Self(metadata.ctime(), metadata.ctime_nsec())
    }
}

/// A digest of each directory's mode and names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Baseline(HashMap<PathBuf, u64>);

impl Baseline {
    pub(super) fn take(places: &[PathBuf]) -> Self {
        let (mut digests, mut dirs) = (HashMap::new(), places.to_vec());
        while let Some(dir) = dirs.pop() {
            let Ok((digest, entries)) = list(&dir) else { continue };
            dirs.extend(
                entries
                    .iter()
                    .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                    .map(fs::DirEntry::path),
            );
            digests.insert(dir, digest);
        }
        Self(digests)
    }

    /// The same for a few directories only, and as they are now.
    pub(super) fn of(dirs: impl IntoIterator<Item = PathBuf>) -> Self {
        Self(
            dirs.into_iter()
                .filter_map(|dir| Some((list(&dir).ok()?.0, dir)))
                .map(|(digest, dir)| (dir, digest))
                .collect(),
        )
    }
}

/// Some path below `place` that has changed since `since`. A directory is as it was if one of `baselines` says so.
pub(super) fn find(
    place: &Path,
    since: Moment,
    baselines: &[&Baseline],
    ignored: &[PathBuf],
) -> Option<PathBuf> {
    let (mut dirs, mut changed_dir) = (vec![place.to_owned()], None);
    while let Some(dir) = dirs.pop() {
        let is_touched = fs::symlink_metadata(&dir).map_or(true, |metadata| Moment::of(&metadata) >= since);
        let (digest, entries) =
            list(&dir).map_or((None, Vec::new()), |(digest, entries)| (Some(digest), entries));
        for entry in entries {
            match entry.metadata() {
                Ok(metadata) if metadata.is_dir() => dirs.push(entry.path()),
                Ok(metadata) if Moment::of(&metadata) < since || ignored.contains(&entry.path()) => {}
                _ => return Some(entry.path()),
            }
        }
        if is_touched
            && !baselines.iter().any(|baseline| digest.is_some() && baseline.0.get(&dir) == digest.as_ref())
        {
            // A file says more than its directory does, so the search goes on.
            changed_dir = Some(dir);
        }
    }
    changed_dir
}

fn list(dir: &Path) -> io::Result<(u64, Vec<fs::DirEntry>)> {
    let mut entries = fs::read_dir(dir)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    let mut hasher = DefaultHasher::new();
    fs::symlink_metadata(dir)?.mode().hash(&mut hasher);
    for entry in &entries {
        entry.file_name().hash(&mut hasher);
    }
    Ok((hasher.finish(), entries))
}
