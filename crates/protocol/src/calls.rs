//! Tool calls, as the API shows them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{AgentId, CallId, Timestamp, spelled};

/// The most that a call's request body may hold. Larger files go through `/files`.
pub const MAX_CALL_BYTES: usize = 8 << 20;

/// What stands in output where a secret was.
pub const MASK: &str = "[paddock:masked]";

/// The body of `POST /calls`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewCall {
    /// The tool's name.
    pub tool: String,
    /// The tool's input.
    #[serde(default = "empty_object")]
    pub input: Value,
    /// Makes the call safe to send again. The hub picks one if it is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<CallId>,
}

fn empty_object() -> Value {
    Value::Object(Map::new())
}

/// A call and how far it has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    /// Unique within the agent.
    pub call_id: CallId,
    /// The tool's name.
    pub tool: String,
    /// The status, and the result once there is one.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// What it waits for, while it is `awaiting_approval`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
}

impl Call {
    /// A call that waits for no approval.
    pub fn new(call_id: CallId, tool: String, outcome: Outcome) -> Self {
        Self { call_id, tool, outcome, approval: None }
    }
}

/// A hook's request that a person decides whether a call may run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    /// The hooks' reasons.
    pub message: String,
    /// What would run: the call's input, after hooks have changed it.
    pub input: Value,
    /// Whether only an admin may answer, as for a team or enterprise hook.
    pub needs_admin: bool,
    /// When the call is denied, unless someone has answered.
    pub expires_at: Timestamp,
}

/// A call that waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PendingApproval {
    /// Whose call it is.
    pub agent_id: AgentId,
    /// The call.
    pub call_id: CallId,
    /// Its tool.
    pub tool: String,
    /// What is asked.
    #[serde(flatten)]
    pub approval: Approval,
}

/// The body of `POST /approve` and `/deny`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    /// Why, for the timeline, and after a denial for the agent.
    #[serde(alias = "message", skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A call's status and whatever came of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// Once final, it never changes.
    pub status: CallStatus,
    /// What the tool returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    /// Why the call failed, or why its outcome is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<CallError>,
    /// Things that the caller should know besides the result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
    /// Time spent on the worker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
}

impl Outcome {
    /// The tool ran and returned `result`.
    pub fn completed(result: Value) -> Self {
        Self { result: Some(result), ..CallStatus::Completed.into() }
    }

    /// A call that was not run, because it was meant for files that are gone.
    pub fn workspace_reset() -> Self {
        let message = "the call was not run: this agent is now on another workspace, so its earlier changes are not \
                       there. Look at the workspace again, then send the call under a new id";
        CallError::new(ErrorCode::WorkspaceReset, message).into()
    }

    /// The call may or may not have run, and will not be run again.
    pub fn unknown(cause: &str) -> Self {
        let message = format!(
            "{cause}. The call may have run and will not be run again; check its effects before you repeat it"
        );
        Self { error: Some(CallError::new(ErrorCode::WorkerLost, message)), ..CallStatus::Unknown.into() }
    }
}

impl From<CallStatus> for Outcome {
    fn from(status: CallStatus) -> Self {
        Self { status, result: None, error: None, notices: Vec::new(), duration_ms: None }
    }
}

impl From<CallError> for Outcome {
    fn from(error: CallError) -> Self {
        Self { error: Some(error), ..CallStatus::Failed.into() }
    }
}

spelled! {
    /// Where a call is in its life.
    pub enum CallStatus {
        /// Waiting for a worker.
        Queued = "queued",
        /// A hook wants a person to decide. The tool has not run.
        AwaitingApproval = "awaiting_approval",
        /// Handed to a worker.
        Running = "running",
        /// The tool ran. A non-zero exit code counts.
        Completed = "completed",
        /// The tool could not do what was asked.
        Failed = "failed",
        /// Stopped before it finished.
        Cancelled = "cancelled",
        /// The worker was lost, and the call may have run.
        Unknown = "unknown",
    }
}

impl CallStatus {
    /// Whether the call has ended.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::AwaitingApproval | Self::Running)
    }
}

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct CallError {
    /// For programs.
    pub code: ErrorCode,
    /// For people and models: the cause, and what to try.
    pub message: String,
}

impl CallError {
    /// An error of kind `code`.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// The input is wrong. Name the field in `message`.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidInput, message)
    }

    /// Something that guards the workspace has refused.
    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::Denied, message)
    }

    /// The tool failed for a reason that has no code of its own.
    pub fn tool(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::ToolError, message)
    }
}

impl From<crate::Invalid> for CallError {
    fn from(invalid: crate::Invalid) -> Self {
        Self::invalid(invalid.to_string())
    }
}

spelled! {
    /// The kinds of [`CallError`].
    pub enum ErrorCode {
        /// The input does not fit the tool.
        InvalidInput = "invalid_input",
        /// The worker has no such tool.
        UnknownTool = "unknown_tool",
        /// A path, text or call is not there.
        NotFound = "not_found",
        /// The sandbox, a hook, `.cursorignore` or a person refused.
        Denied = "denied",
        /// The workspace is not as the input assumes.
        Conflict = "conflict",
        /// Past a stated limit.
        TooLarge = "too_large",
        /// The agent is on another workspace than before, so the call was not run.
        WorkspaceReset = "workspace_reset",
        /// The worker went away.
        WorkerLost = "worker_lost",
        /// Anything else.
        ToolError = "tool_error",
    }
}

/// A remark that comes with a call's result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    /// For programs.
    pub code: String,
    /// For people and models.
    pub message: String,
}

impl Notice {
    /// A notice of kind `code`.
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into() }
    }
}

spelled! {
    /// One of a call's two output streams.
    #[derive(Default)]
    pub enum Stream {
        /// Standard output.
        #[default]
        Stdout = "stdout",
        /// Standard error.
        Stderr = "stderr",
    }
}
