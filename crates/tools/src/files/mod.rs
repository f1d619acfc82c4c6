//! The file tools. The kernel enforces the policy, so nothing here checks a path against it.

mod atomic;
mod cursorignore;
mod dir;
mod edit;
mod local_disk;
mod read;
mod replace;
mod target;
mod transfer;
mod write;

pub(crate) use cursorignore::{ExclusionCache, Exclusions};
pub(crate) use dir::{DeleteFileTool, ListDirTool};
pub(crate) use edit::EditFileTool;
pub(crate) use local_disk::LocalDisk;
pub(crate) use read::ReadFileTool;
pub(crate) use target::{Target, blocking};
pub(crate) use transfer::{DownloadTool, UploadTool};
pub(crate) use write::WriteFileTool;
