//! What a worker has its own sandbox do. No caller can name these.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ToolInput;

/// Whether `name` is one of this module's.
pub fn is_errand(name: &str) -> bool {
    name.starts_with("seat.")
}

/// Runs a hook or an MCP server with three pipes, and with none of the variables that the agent has exported.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Program {
    /// For `bash -c`.
    pub script: String,
    /// Its `$1` and on.
    pub args: Vec<String>,
    /// More variables.
    pub env: BTreeMap<String, String>,
    /// Where it starts.
    pub cwd: PathBuf,
}

impl ToolInput for Program {
    const NAME: &'static str = "seat.program";
    /// Its exit code.
    type Output = i32;
}

/// Looks at a path as a tool would see it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Peek {
    /// As a caller would name it.
    pub path: String,
    /// Whether to read the file too.
    pub with_content: bool,
}

impl ToolInput for Peek {
    const NAME: &'static str = "seat.peek";
    type Output = Sight;
}

/// What [`Peek`] saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sight {
    /// Where the next command would start.
    pub cwd: String,
    /// The path made absolute, and then where it really leads if that is elsewhere.
    pub paths: Vec<String>,
    /// The file's text.
    pub content: Content,
}

/// A file's text, for a hook to judge.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Content {
    /// It was not asked for, or the tool will not be able to read it either.
    #[default]
    Absent,
    /// All of it.
    Text(String),
    /// It is over [`Content::MAX_BYTES`].
    TooLarge,
}

impl Content {
    /// The most that a hook is shown.
    pub const MAX_BYTES: u64 = 8 << 20;
}

/// Reads settings files, and the rules that always hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Survey {
    /// The files.
    pub files: Vec<String>,
    /// If given, other rules are only named.
    pub quotable: Option<Vec<String>>,
}

impl ToolInput for Survey {
    const NAME: &'static str = "seat.survey";
    type Output = Surveyed;
}

/// What [`Survey`] found.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Surveyed {
    /// The files that are there.
    pub files: Files,
    /// The rules, as text for a model.
    pub instructions: String,
    /// Their paths.
    pub rules: Vec<String>,
}

/// Each file's text or why it cannot be read, by path.
pub type Files = BTreeMap<String, Result<String, String>>;

/// Gives later commands, hooks and servers more variables, or takes some away.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Export(pub BTreeMap<String, Option<String>>);

impl ToolInput for Export {
    const NAME: &'static str = "seat.export";
    type Output = ();
}
