//! Artifacts: files that an agent's tools leave for people, and how a worker hands them to the hub.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Invalid, Timestamp, spelled};

/// The most bytes that come with one [`Piece`].
pub const MAX_PIECE_BYTES: usize = 2 << 20;

const MAX_PATH_BYTES: usize = 1024;

/// A stored file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    /// Unique within the agent.
    pub path: ArtifactPath,
    /// Its length.
    pub size_bytes: u64,
    /// When this version was stored.
    pub updated_at: Timestamp,
    /// A link that needs no key, for as long as the team's `publicArtifacts` is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_url: Option<String>,
}

/// The reply to `GET /artifacts/download`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactLink {
    /// It needs no key.
    pub url: String,
    /// When it stops working.
    pub expires_at: Timestamp,
}

/// The query of a link to an artifact.
#[derive(Clone, Debug, Deserialize)]
pub struct LinkQuery {
    /// In Unix milliseconds. A public link has none.
    pub expires: Option<i64>,
    /// The key that asked for the link. A public link has none.
    pub key: Option<crate::KeyId>,
    /// What makes it valid.
    pub signature: String,
}

spelled! {
    /// The first part of an [`ArtifactPath`].
    pub enum Shelf {
        /// What tools wrote to `CURSOR_ARTIFACTS_DIR`.
        Artifacts = "artifacts",
        /// The work that a claim had not pushed, which is for its owner alone.
        SavedWork = "saved-work",
    }
}

/// A relative path below `artifacts/` or `saved-work/`, which is safe to join to a directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct ArtifactPath(String);

impl ArtifactPath {
    /// The whole path.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Its first part.
    pub fn shelf(&self) -> Shelf {
        if self.0.starts_with(Shelf::SavedWork.as_str()) { Shelf::SavedWork } else { Shelf::Artifacts }
    }

    /// Its last part.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }
}

impl TryFrom<String> for ArtifactPath {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        let rest = text.split_once('/').filter(|(shelf, _)| shelf.parse::<Shelf>().is_ok());
        let rule = match rest {
            None => "it must begin with `artifacts/`",
            Some((_, rest)) if rest.split('/').any(|part| matches!(part, "" | "." | "..")) => {
                "no part of it may be empty, `.` or `..`"
            }
            _ if text.len() > MAX_PATH_BYTES || text.contains(|c: char| c.is_control() || c == '\\') => {
                "use at most 1024 bytes, without control characters or `\\`"
            }
            _ => return Ok(Self(text)),
        };
        Err(Invalid::new("artifact path", &text, rule))
    }
}

impl FromStr for ArtifactPath {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for ArtifactPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// Says where the bytes that come with a question belong. A worker sends the next once it has a [`Receipt`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Piece {
    /// Random, and the same for all pieces of one attempt at one file.
    pub upload: i64,
    /// The file.
    pub path: ArtifactPath,
    /// How many bytes came before.
    pub offset: u64,
    /// Whether they complete it.
    pub is_last: bool,
}

spelled! {
    /// What became of a [`Piece`].
    pub enum Receipt {
        /// The hub has it. After the last piece, the file is stored for good.
        Taken = "taken",
        /// The hub has too many uploads open. Send it again in a while.
        Wait = "wait",
        /// The hub no longer has the earlier pieces.
        StartOver = "start_over",
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_path_never_leaves_its_shelf(text in r"(artifacts|saved-work|/|x)(/(\.|\.\.|a|é|\\|\n|)){0,4}") {
            if let Ok(path) = text.parse::<ArtifactPath>() {
                let parts: Vec<_> = Path::new(path.as_str()).components().collect();
                prop_assert!(parts.iter().all(|part| matches!(part, Component::Normal(_))));
                prop_assert_eq!(parts.len(), text.split('/').count());
                prop_assert!(parts.len() > 1 && parts[0].as_os_str() == path.shelf().as_str());
            }
        }
    }
}
