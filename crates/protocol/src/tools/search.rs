//! Finding text and files.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ToolInput, check_path, require};
use crate::calls::CallError;

/// How many results a search returns unless told otherwise.
pub const DEFAULT_SEARCH_LIMIT: usize = 1000;

/// Searches file contents as ripgrep does, skipping hidden, ignored and binary files. Matches are sorted by path and line.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Grep {
    /// A regular expression in ripgrep's syntax, matched within a line.
    pub pattern: String,
    /// The file or directory to search. Default: the first root.
    pub path: Option<String>,
    /// Only files that match this, such as `*.rs`, even if hidden or ignored. It starts at the first root. A leading `!` excludes.
    pub glob: Option<String>,
    /// Match either case.
    #[serde(default)]
    pub ignore_case: bool,
    /// Lines to add before and after each match, up to 100.
    pub context: Option<usize>,
    /// The most matches to return, up to 100000. Default 1000.
    pub limit: Option<usize>,
}

impl ToolInput for Grep {
    const NAME: &'static str = "grep";
    type Output = Matches;

    fn check(&self) -> Result<(), CallError> {
        require(self.context.unwrap_or(0) <= 100, "`context` must be at most 100")?;
        check_search(&self.pattern, self.path.as_deref(), self.limit)
    }
}

/// What `grep` returns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matches {
    /// The first matches, with any context lines among them.
    pub matches: Vec<Match>,
    /// Whether there are more.
    pub truncated: bool,
}

/// One line that `grep` found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Match {
    /// The file, relative to the first root if it is inside.
    pub path: String,
    /// Counted from 1.
    pub line: u64,
    /// The line without its end. A very long one is cut down to the part around the match.
    pub text: String,
    /// Whether the line is only near a match.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub context: bool,
}

/// Finds files by name as `rg --files --glob` does, sorted by path. `*.rs` matches at any depth, and `src/**/*.rs` only under src.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Glob {
    /// A glob in gitignore syntax, with `{a,b}` for alternatives.
    pub pattern: String,
    /// The directory to search, where the pattern starts. Default: the first root.
    pub path: Option<String>,
    /// The most paths to return, up to 100000. Default 1000.
    pub limit: Option<usize>,
}

impl ToolInput for Glob {
    const NAME: &'static str = "glob";
    type Output = Paths;

    fn check(&self) -> Result<(), CallError> {
        check_search(&self.pattern, self.path.as_deref(), self.limit)
    }
}

/// What `glob` returns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paths {
    /// The first files, relative to the first root if they are inside.
    pub paths: Vec<String>,
    /// Whether there are more.
    pub truncated: bool,
}

fn check_search(pattern: &str, path: Option<&str>, limit: Option<usize>) -> Result<(), CallError> {
    require(pattern.len() <= 1 << 16, "`pattern` must be at most 64 KiB")?;
    require(limit.is_none_or(|limit| (1..=100_000).contains(&limit)), "`limit` must be from 1 to 100000")?;
    path.map_or(Ok(()), |path| check_path("path", path))
}
