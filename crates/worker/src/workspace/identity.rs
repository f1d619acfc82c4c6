//! A workspace's id, which travels with its files but shows neither in `git status` nor to `git clone URL .`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use paddock_repo::untrusted;

const ATTRIBUTE: &str = "user.paddock.workspace";
/// Set once the root has had files. If it is found empty after that, it has been wiped.
const FILLED: &str = "user.paddock.filled";

pub(super) fn read_or_make(root: &Path) -> String {
    let was_wiped = is_empty(root) && xattr::get(root, FILLED).is_ok_and(|value| value.is_some());
    read(root).filter(|_| !was_wiped).unwrap_or_else(|| if was_wiped { renew(root) } else { make(root) })
}

pub(super) fn renew(root: &Path) -> String {
    xattr::remove(root, ATTRIBUTE).ok();
    xattr::remove(root, FILLED).ok();
    marker(root).map(fs::remove_file);
    make(root)
}

pub(super) fn note_contents(root: &Path) {
    if marker(root).is_none() && !is_empty(root) {
        xattr::set(root, FILLED, b"").ok();
    }
}

/// Tells a directory from one that has replaced it, without writing to it.
pub(crate) fn birthmark(dir: &Path) -> String {
    let metadata = fs::metadata(dir).ok();
    let born =
        metadata.as_ref().and_then(|metadata| metadata.created().ok()?.duration_since(UNIX_EPOCH).ok());
    format!("{:x}-{:x}", metadata.map_or(0, |metadata| metadata.ino()), born.unwrap_or_default().as_nanos())
}

fn read(root: &Path) -> Option<String> {
    let bytes =
        xattr::get(root, ATTRIBUTE).ok().flatten().or_else(|| untrusted::read(&marker(root)?, 64).ok())?;
    String::from_utf8(bytes).ok().filter(|id| (1..=64).contains(&id.len()))
}

/// If two workers make one at once, both read back the first.
fn make(root: &Path) -> String {
    let id = paddock_protocol::nonce();
    let write = || -> io::Result<()> {
        match marker(root) {
            Some(marker) => File::create_new(marker)?.write_all(id.as_bytes()),
            None => xattr::set(root, ATTRIBUTE, id.as_bytes()),
        }
    };
    write().ok();
    read(root).unwrap_or_else(|| birthmark(root))
}

fn marker(root: &Path) -> Option<PathBuf> {
    let git = root.join(".git");
    fs::symlink_metadata(&git).is_ok_and(|metadata| metadata.is_dir()).then(|| git.join("paddock-workspace"))
}

fn is_empty(root: &Path) -> bool {
    fs::read_dir(root).is_ok_and(|mut entries| entries.next().is_none())
}
