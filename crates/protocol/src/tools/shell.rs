//! Commands and the processes that they leave.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ToolInput, check_path, require};
use crate::calls::{CallError, Stream};
use crate::{CallId, spelled};

/// Runs a command with `bash -c`. The working directory and exported variables carry over to later calls. Each stream returns at most 64 KiB, its start and its end. Set `background` for a server or watcher, then use the `process` tool. Files written to `$CURSOR_ARTIFACTS_DIR` become artifacts, which people can download.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Shell {
    /// The command line, or a whole script.
    pub command: String,
    /// The directory for this call only. A relative path starts at the first root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// Variables for this call only.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Ends the command and all that it started. Default 120000, or none in the background; 0 means none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// Answer as soon as the command has started, and leave it running.
    #[serde(default)]
    pub background: bool,
    /// `true` keeps standard input open for later input. A string is sent as the whole input. Otherwise input is empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin: Option<Stdin>,
    /// Run on a terminal that takes input. Both streams then arrive as stdout.
    #[serde(default)]
    pub pty: bool,
}

/// What a command reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a string")]
pub enum Stdin {
    /// Whether input stays open.
    Open(bool),
    /// The whole input.
    Text(String),
}

impl Shell {
    /// Runs `command` with every default.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), ..Self::default() }
    }
}

impl ToolInput for Shell {
    const NAME: &'static str = "shell";
    type Output = ShellExit;

    fn check(&self) -> Result<(), CallError> {
        require(!self.command.contains('\0'), "`command` must not contain NUL")?;
        self.cwd.iter().try_for_each(|cwd| check_path("cwd", cwd))?;
        self.env.iter().try_for_each(|(name, value)| {
            let valid = !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0');
            require(valid, "`env` names must not be empty or contain `=`, and nothing in it may contain NUL")
        })
    }
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShellExit {
    /// The exit code, or 128+N after signal N.
    pub exit_code: i32,
    /// Whether the time limit ended it.
    pub timed_out: bool,
    /// The directory that it ended in.
    pub cwd: String,
}

/// What the worker adds to the result of a tool that streamed output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Captured {
    /// The start and end of standard output, as text.
    pub stdout: String,
    /// The start and end of standard error, as text.
    pub stderr: String,
    /// The full length of standard output.
    pub stdout_bytes: u64,
    /// The full length of standard error.
    pub stderr_bytes: u64,
    /// Whether the middle of either was left out.
    pub truncated: bool,
}

/// The whole result of a `shell` call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShellResult {
    /// How the command ended.
    #[serde(flatten)]
    pub exit: ShellExit,
    /// What it printed.
    #[serde(flatten)]
    pub output: Captured,
}

/// Manages what earlier `shell` calls left running: lists their processes, reads their output, sends them input, or ends them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Process {
    /// What to do.
    pub action: ProcessAction,
    /// The `shell` call to act on. Needed for all but `list`.
    pub call_id: Option<CallId>,
    /// For `output`: which stream. Default stdout.
    pub stream: Option<Stream>,
    /// For `output`: the first byte. Pass the last `nextOffset` to get only what is new. Default 0.
    pub offset: Option<u64>,
    /// For `output`: how long to wait if nothing is there yet, up to 60000. Default 0.
    pub wait_ms: Option<u64>,
    /// For `input`: the text to send.
    #[serde(alias = "data", alias = "input")]
    pub text: Option<String>,
    /// For `input`: end the input afterwards.
    #[serde(default)]
    pub close: bool,
}

spelled! {
    /// What the `process` tool can do.
    pub enum ProcessAction {
        /// List the calls that still have processes.
        List = "list",
        /// Read up to 64 KiB of a call's output.
        Output = "output",
        /// Write to a call that was started with `stdin` or `pty`.
        Input = "input",
        /// End all of a call's processes.
        Kill = "kill",
    }
}

impl ToolInput for Process {
    const NAME: &'static str = "process";
    type Output = ProcessResult;

    fn check(&self) -> Result<(), CallError> {
        require(
            self.action == ProcessAction::List || self.call_id.is_some(),
            "`callId` is needed for this action",
        )?;
        require(self.wait_ms.unwrap_or(0) <= 60_000, "`waitMs` must be at most 60000")?;
        let has_input = self.text.is_some() || self.close;
        require(self.action != ProcessAction::Input || has_input, "`input` needs `text` or `close`")
    }
}

/// What the `process` tool returns, by action.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ProcessResult {
    /// For `list`.
    List {
        /// The calls that still have processes, oldest first.
        processes: Vec<Job>,
    },
    /// For `output`.
    Output(OutputSlice),
    /// For `input`.
    Input {
        /// How much was sent.
        bytes: usize,
    },
    /// For `kill`.
    Kill {
        /// How many processes there were.
        killed: usize,
    },
}

/// The processes of one `shell` call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// The call that started them.
    pub call_id: CallId,
    /// The start of its command.
    pub command: String,
    /// Their ids, as commands in the seat see them.
    pub pids: Vec<i32>,
}

/// A stretch of a call's output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OutputSlice {
    /// The bytes, as text.
    pub output: String,
    /// Where the next read should start.
    pub next_offset: u64,
    /// How much after the requested offset is no longer kept.
    pub dropped_bytes: u64,
    /// How much the stream has had so far.
    pub total_bytes: u64,
    /// Whether more may come.
    pub running: bool,
    /// The call's exit code, once it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
}
