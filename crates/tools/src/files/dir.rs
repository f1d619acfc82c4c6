//! The `list_dir` and `delete_file` tools.

use std::collections::BinaryHeap;
use std::fs;
use std::io;

use paddock_protocol::tools::{DeleteFile, Entry, EntryKind, ListDir, Listing, Nothing};
use paddock_sandbox::Access;

use super::{Exclusions, Target, blocking};
use crate::{Call, CallError, Result, Tool};

const MAX_ENTRIES: usize = 10_000;

pub(crate) struct ListDirTool;

impl Tool for ListDirTool {
    type Input = ListDir;

    async fn run(&self, input: ListDir, call: &Call) -> Result<Listing> {
        let target = Target::new(call, input.path.as_deref().unwrap_or("."))?;
        let exclusions = Exclusions::of(call)?;
        blocking(move || {
            if fs::metadata(&target.path).is_ok_and(|metadata| !metadata.is_dir()) {
                return Err(CallError::invalid(format!("`path`: `{}` is not a directory", target.named)));
            }
            list(&target, &exclusions).map_err(|error| target.cannot("list", Access::Read, &error))
        })
        .await
    }
}

fn list(target: &Target, exclusions: &Exclusions) -> io::Result<Listing> {
    let (mut first_names, mut truncated) = (BinaryHeap::new(), false);
    let dirs = if exclusions.is_empty() { Vec::new() } else { target.spellings() };
    for entry in fs::read_dir(&target.path)? {
        let entry = entry?;
        if dirs.iter().any(|dir| {
            exclusions.names(&dir.join(entry.file_name()), entry.file_type().is_ok_and(|kind| kind.is_dir()))
        }) {
            continue;
        }
        first_names.push(entry.file_name());
        if first_names.len() > MAX_ENTRIES {
            truncated = first_names.pop().is_some();
        }
    }
    let entries = first_names.into_sorted_vec().into_iter().filter_map(|name| {
        let metadata = fs::symlink_metadata(target.path.join(&name)).ok()?;
        let (kind, size_bytes) = match metadata.file_type() {
            kind if kind.is_file() => (EntryKind::File, metadata.len()),
            kind if kind.is_dir() => (EntryKind::Directory, 0),
            kind if kind.is_symlink() => (EntryKind::Symlink, 0),
            _ => (EntryKind::Other, 0),
        };
        Some(Entry { name: name.to_string_lossy().into_owned(), kind, size_bytes })
    });
    Ok(Listing { entries: entries.collect(), truncated })
}

pub(crate) struct DeleteFileTool;

impl Tool for DeleteFileTool {
    type Input = DeleteFile;
    const HANDLES_CANCEL: bool = true;

    async fn run(&self, input: DeleteFile, call: &Call) -> Result<Nothing> {
        let target = Target::to_change(call, &input.path)?;
        blocking(move || {
            let removed = fs::symlink_metadata(&target.path).and_then(|metadata| {
                if metadata.is_dir() { fs::remove_dir(&target.path) } else { fs::remove_file(&target.path) }
            });
            removed.map(|()| Nothing {}).map_err(|error| target.cannot("delete", Access::Write, &error))
        })
        .await
    }
}
