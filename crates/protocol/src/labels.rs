//! Labels: what a worker has and what a request needs.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Invalid, PoolName, spelled};

/// A `key=value` pair. One key may appear with several values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Pair")]
pub struct Label {
    key: String,
    value: String,
}

#[derive(Deserialize, JsonSchema)]
struct Pair {
    key: String,
    value: String,
}

impl Label {
    /// The key that names a request's pool.
    pub const POOL: &str = "pool";
    /// The key that names a repository, as `owner/name`.
    pub const REPO: &str = "repo";
    /// The key that names a machine.
    pub const NAME: &str = "name";
    /// The key under which a worker lists what its sandbox enforces.
    pub const CONFINEMENT: &str = "confinement";

    /// Checks a pair. Space around either half is dropped.
    pub fn new(key: &str, value: &str) -> Result<Self, Invalid> {
        let (key, value) = (key.trim(), value.trim());
        if key.is_empty() || key.len() > 128 || key.contains(|c: char| c == '=' || c.is_control()) {
            return Err(Invalid::new(
                "label key",
                key,
                "use 1 to 128 bytes, without `=` or control characters",
            ));
        }
        if value.len() > 512 || value.contains(char::is_control) {
            return Err(Invalid::new(
                "label value",
                value,
                "use at most 512 bytes, without control characters",
            ));
        }
        Ok(Self::checked(key, value))
    }

    /// `pool=NAME`.
    pub fn pool(name: &PoolName) -> Self {
        Self::checked(Self::POOL, name.as_str())
    }

    /// The part before `=`.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The part after `=`.
    pub fn value(&self) -> &str {
        &self.value
    }

    pub(crate) fn checked(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), value: value.to_owned() }
    }
}

impl TryFrom<Pair> for Label {
    type Error = Invalid;
    fn try_from(pair: Pair) -> Result<Self, Invalid> {
        Self::new(&pair.key, &pair.value)
    }
}

impl FromStr for Label {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (key, value) =
            text.split_once('=').ok_or_else(|| Invalid::new("label", text, "write KEY=VALUE"))?;
        Self::new(key, value)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.key, self.value)
    }
}

spelled! {
    /// Something that a worker's sandbox really enforces.
    pub enum Confinement {
        /// Reads and writes are limited to an allow-list.
        Filesystem = "filesystem",
        /// Processes outside the seat cannot be signalled or inspected.
        Process = "process",
        /// Only the hosts named by `--egress` can be reached.
        Network = "network",
    }
}

impl From<Confinement> for Label {
    fn from(confinement: Confinement) -> Self {
        Self::checked(Self::CONFINEMENT, confinement.as_str())
    }
}
