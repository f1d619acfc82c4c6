//! The hooks that run after a call.

use paddock_protocol::calls::{CallStatus, ErrorCode, Outcome};
use paddock_protocol::hooks::Event;
use paddock_protocol::tools::{DeleteFile, Shell, ToolInput};
use serde_json::{Value, json};

use super::gates::Places;
use super::tool_use::Names;
use super::{Hooks, ToolUse, Verdict, overlay};

impl Hooks {
    /// Shows a call's outcome to its hooks. They may add to its notices, and replace an MCP server's result.
    pub async fn after(&self, call: &ToolUse, outcome: &mut Outcome) {
        let mut verdict = Verdict::default();
        if let Some(result) = &outcome.result {
            self.after_its_kind(call, result, outcome.duration_ms, &mut verdict).await;
        }
        let (names, failure) = (Names::of(&call.tool), failure(outcome));
        let event = if failure.is_some() { Event::PostToolUseFailure } else { Event::PostToolUse };
        let hooks = self.matching(event, Some(names.subject()));
        if !hooks.is_empty()
            && let Ok(sight) = self.look(call, false).await
        {
            let view = call.view(&sight.places(call)[0]);
            let mut occasion = call.tool_occasion(event, &names, &view, &sight.cwd);
            occasion.fields["duration"] = outcome.duration_ms.unwrap_or(0).into();
            if let Some(failure) = failure {
                occasion.for_claude["error"] = failure["error_message"].clone();
                overlay(&mut occasion.fields, failure);
            } else {
                let output = tool_output(call, &view, outcome.result.clone().unwrap_or_default());
                (occasion.fields["tool_output"], occasion.for_claude["tool_response"]) =
                    (output.to_string().into(), output);
            }
            let replies = self.run_all(&hooks, &occasion, &mut verdict).await;
            let replacement = replies.into_iter().rev().find_map(|reply| reply.updated_output);
            if let Some(replacement) =
                replacement.filter(|_| call.server.is_some() && event == Event::PostToolUse)
            {
                outcome.result = Some(replacement);
            }
        }
        outcome.notices.extend(verdict.into_notices());
    }

    async fn after_its_kind(
        &self,
        call: &ToolUse,
        result: &Value,
        duration: Option<u64>,
        verdict: &mut Verdict,
    ) {
        if call.tool == Shell::NAME {
            let subject = (call.input["command"].as_str().unwrap_or_default(), &[][..]);
            let hooks = self.matching(Event::AfterShellExecution, Some(subject));
            if !hooks.is_empty() {
                let output =
                    ["stdout", "stderr"].map(|stream| result[stream].as_str().unwrap_or_default()).concat();
                let fields = json!({"command": subject.0, "output": output, "duration": duration, "sandbox": self.seat.is_sandboxed});
                self.run_all(&hooks, &call.occasion(Event::AfterShellExecution, subject, fields), verdict)
                    .await;
            }
        } else if call.is_write() {
            let names = Names::of(&call.tool);
            let hooks = self.matching(Event::AfterFileEdit, Some(names.subject()));
            if !hooks.is_empty()
                && let Ok(sight) = self.look(call, false).await
            {
                let fields = json!({"file_path": sight.places(call)[0], "edits": call.edits()});
                self.run_all(&hooks, &call.occasion(Event::AfterFileEdit, names.subject(), fields), verdict)
                    .await;
            }
        } else if let Some((mut fields, names)) = call.mcp_fields() {
            overlay(&mut fields, json!({"result_json": result.to_string(), "duration": duration}));
            self.fire(&call.occasion(Event::AfterMcpExecution, names.subject(), fields), verdict).await;
        }
    }
}

/// The fields of `postToolUseFailure`, if that is the outcome's event.
fn failure(outcome: &Outcome) -> Option<Value> {
    let (kind, message) = match &outcome.error {
        Some(error) if error.code == ErrorCode::Denied => ("permission_denied", &*error.message),
        Some(error) => ("error", &*error.message),
        None if outcome.status == CallStatus::Cancelled => ("error", "the call was cancelled"),
        None if outcome.result.as_ref()?["timedOut"] == true => ("timeout", "the command timed out"),
        None => return None,
    };
    Some(
        json!({"error_message": message, "failure_type": kind, "is_interrupt": outcome.status == CallStatus::Cancelled}),
    )
}

fn tool_output(call: &ToolUse, view: &Value, mut result: Value) -> Value {
    if call.is_write() {
        overlay(&mut result, json!({"file_path": view["file_path"], "success": true}));
    } else if call.tool == DeleteFile::NAME {
        overlay(&mut result, json!({"file_path": view["file_path"], "deleted": true}));
    }
    result
}
