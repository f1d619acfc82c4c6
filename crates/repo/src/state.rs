//! A repository's refs, config and hooks: everything in it that is small and cannot be rebuilt.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::untrusted;

const MAX_FILE_BYTES: u64 = 64 << 20;

/// A copy of a `.git` directory without its objects, indexes and branch logs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GitState {
    entries: BTreeMap<PathBuf, Entry>,
    /// Where the indexes were, its submodules' included.
    #[serde(skip)]
    indexes: Vec<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Entry {
    Directory,
    File { mode: u32, bytes: Vec<u8> },
    Link(PathBuf),
}

/// What becomes of one name in a repository.
#[derive(PartialEq)]
enum Part {
    Copied,
    /// Left to git.
    Bulk,
    /// Git makes it again, or does without.
    Disposable,
}

impl GitState {
    /// Copies the state of `repository`.
    pub fn read(repository: &Path) -> io::Result<Self> {
        let mut state = Self::default();
        walk(repository, |path, metadata| {
            let full = repository.join(path);
            let entry = match part(repository, path) {
                Part::Copied if metadata.is_dir() => Entry::Directory,
                Part::Copied if metadata.is_symlink() => Entry::Link(fs::read_link(full)?),
                Part::Copied if metadata.is_file() => Entry::File {
                    mode: metadata.mode() & 0o777,
                    bytes: untrusted::read(&full, MAX_FILE_BYTES)?,
                },
                Part::Disposable if path.ends_with("index") => {
                    state.indexes.push(full);
                    return Ok(false);
                }
                _ => return Ok(false),
            };
            state.entries.insert(path.to_owned(), entry);
            Ok(true)
        })?;
        Ok(state)
    }

    /// The index files that [`read`](Self::read) met.
    pub fn indexes(&self) -> &[PathBuf] {
        &self.indexes
    }

    /// The commits that its refs named, one on each line.
    pub fn tips(&self) -> String {
        let is_ref = |path: &Path| {
            path.starts_with("refs") || path == Path::new("packed-refs") || path == Path::new("HEAD")
        };
        let files = self.entries.iter().filter_map(|(path, entry)| match entry {
            Entry::File { bytes, .. } if is_ref(path) => str::from_utf8(bytes).ok(),
            _ => None,
        });
        let is_id = |word: &&str| word.len() >= 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        files.flat_map(str::split_whitespace).filter(is_id).flat_map(|id| [id, "\n"]).collect()
    }

    /// Makes `repository` hold this state and its objects, and nothing else. Nothing may be running in it.
    pub fn restore(&self, repository: &Path) -> io::Result<()> {
        if !fs::symlink_metadata(repository)?.is_dir() {
            return Err(io::Error::other("`.git` is no longer a directory"));
        }
        walk(repository, |path, metadata| {
            let is_kept = matches!(self.entries.get(path), Some(Entry::Directory));
            match (metadata.is_dir(), self.is_bulk(path)) {
                (true, true) => {}
                (true, false) if is_kept => return Ok(true),
                (true, false) => fs::remove_dir_all(repository.join(path))?,
                (false, _) => fs::remove_file(repository.join(path))?,
            }
            Ok(false)
        })?;
        // Every link is gone, and parents come first, so nothing below is written through a link of the agent's.
        for (path, entry) in &self.entries {
            let path = repository.join(path);
            match entry {
                Entry::Directory => fs::create_dir_all(path)?,
                Entry::File { mode, bytes } => {
                    File::options().write(true).create_new(true).mode(*mode).open(path)?.write_all(bytes)?;
                }
                Entry::Link(target) => symlink(target, path)?,
            }
        }
        Ok(())
    }

    /// Judged by the saved layout, because the agent's may be anything.
    fn is_bulk(&self, path: &Path) -> bool {
        is_bulk_name(path) && self.entries.contains_key(&path.with_file_name("HEAD"))
    }
}

fn is_bulk_name(path: &Path) -> bool {
    path.ends_with("objects") || path.ends_with("lfs")
}

fn part(repository: &Path, path: &Path) -> Part {
    // A branch may be called `index` too, but it has no `config` or `commondir` beside it.
    let is_at_top =
        || ["config", "commondir"].iter().any(|name| repository.join(path).with_file_name(name).is_file());
    let is_ref = path.starts_with("refs");
    match path {
        _ if path.extension().is_some_and(|extension| extension == "sample") && !is_ref => Part::Disposable,
        _ if is_bulk_name(path) && !is_ref && is_at_top() => Part::Bulk,
        _ if path.ends_with("index") && !is_ref && is_at_top() => Part::Disposable,
        // The log of `refs/stash` is the list of stashes, so only the other logs are disposable.
        _ if ["logs/HEAD", "logs/refs/heads", "logs/refs/remotes"].iter().any(|log| path.ends_with(log))
            && !is_ref =>
        {
            Part::Disposable
        }
        _ => Part::Copied,
    }
}

/// Visits every name below `top`, by its path from there. `visit` says whether to go into a directory.
fn walk(top: &Path, mut visit: impl FnMut(&Path, &fs::Metadata) -> io::Result<bool>) -> io::Result<()> {
    let mut dirs = vec![PathBuf::new()];
    while let Some(dir) = dirs.pop() {
        for entry in fs::read_dir(top.join(&dir))? {
            let entry = entry?;
            let (path, metadata) = (dir.join(entry.file_name()), entry.metadata()?);
            if visit(&path, &metadata)? && metadata.is_dir() {
                dirs.push(path);
            }
        }
    }
    Ok(())
}
