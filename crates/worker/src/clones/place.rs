//! A directory that a claim has, and telling it from one that has taken its name.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use paddock_protocol::ClaimId;
use paddock_repo::untrusted;
use serde::{Deserialize, Serialize};

use crate::workspace::birthmark;

const SIGNATURE: &str = ".git/paddock-claim";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) path: PathBuf,
    pub(super) kind: Kind,
    birthmark: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    Clone,
    /// For a request with no repository.
    Empty,
    /// It was there before, and stays.
    Reused,
}

impl Place {
    pub(super) fn new(path: PathBuf, kind: Kind) -> Self {
        Self { birthmark: birthmark(&path), path, kind }
    }

    /// Writes the claim into its checkout, in which nothing may be running.
    pub(super) fn sign(&self, claim: &ClaimId) -> io::Result<()> {
        fs::remove_file(self.path.join(SIGNATURE)).ok();
        File::create_new(self.path.join(SIGNATURE))?.write_all(claim.as_str().as_bytes())
    }

    /// An agent can remove the signature, and restoring a snapshot changes the birthmark, so either will do.
    pub(super) fn is_still(&self, claim: &ClaimId) -> bool {
        let is_unchanged = self.kind != Kind::Reused && birthmark(&self.path) == self.birthmark;
        self.path.symlink_metadata().is_ok_and(|found| found.is_dir())
            && (is_unchanged || signature(&self.path).as_deref() == Some(claim.as_str()))
    }
}

/// The claim that last had a checkout.
pub(super) fn signature(dir: &Path) -> Option<String> {
    String::from_utf8(untrusted::read(&dir.join(SIGNATURE), 256).ok()?)
        .ok()
        .filter(|claim| claim.parse::<ClaimId>().is_ok())
}
