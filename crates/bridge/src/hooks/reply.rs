//! What one hook has said, in Cursor's words or in Claude Code's.

use std::collections::BTreeMap;

use paddock_protocol::config_file::scalar;
use paddock_protocol::hooks::{Dialect, Event, Hook};
use serde_json::{Value, json};

use super::Permission;
use crate::process::Ended;

const BLOCKING_EXIT: i32 = 2;
const MAX_TEXT_CHARACTERS: usize = 32_000;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Reply {
    pub(super) permission: Permission,
    /// Why it gave no usable answer.
    pub(super) failure: Option<String>,
    pub(super) messages: Vec<String>,
    pub(super) context: Option<String>,
    pub(super) updated_input: Option<Value>,
    pub(super) updated_output: Option<Value>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) followup: Option<String>,
}

impl Reply {
    pub(super) fn read(hook: &Hook, fails_closed: bool, ended: Result<Ended, String>) -> Self {
        let failed = |why: String, denies: bool| Self {
            permission: if denies { Permission::Deny } else { Permission::Allow },
            failure: Some(why),
            ..Self::default()
        };
        let Ended { code, stdout, stderr } = match ended {
            Ok(ended) => ended,
            Err(why) => return failed(why, fails_closed),
        };
        let stdout = stdout.trim_start_matches('\u{feff}').trim();
        let parsed = serde_json::from_str(stdout)
            .map_err(|_| "its output is not JSON".to_owned())
            .and_then(|value| Self::from_json(hook.event, &value));
        let takes_text = hook.dialect == Dialect::Claude
            && matches!(hook.event, Event::SessionStart | Event::BeforeSubmitPrompt);
        match (code, parsed) {
            (BLOCKING_EXIT, parsed) => {
                let said = match parsed {
                    Ok(reply) => reply.messages,
                    Err(_) => text(stdout).into_iter().collect(),
                };
                Self::blocking(hook.event, said.into_iter().chain(text(&stderr.text())).collect())
            }
            (0, Ok(reply)) => reply,
            (0, Err(_)) if stdout.is_empty() && fails_closed => failed(
                stderr.after(r#"it printed nothing, where `{"permission": "allow"}` would allow"#),
                true,
            ),
            (0, Err(_)) if stdout.is_empty() => Self::default(),
            (0, Err(_)) if takes_text && !fails_closed => Self { context: text(stdout), ..Self::default() },
            (0, Err(why)) if hook.event.is_gate() => {
                failed(why, fails_closed || hook.event != Event::BeforeSubmitPrompt)
            }
            (0, Err(_)) => Self::default(),
            (code, _) => failed(stderr.after(&format!("it exited with {code}")), fails_closed),
        }
    }

    /// What "block" means depends on whether there is still anything to block.
    fn blocking(event: Event, messages: Vec<String>) -> Self {
        match event {
            _ if event.is_gate() => Self { permission: Permission::Deny, messages, ..Self::default() },
            Event::Stop | Event::SubagentStop => {
                Self { followup: text(&messages.join("\n")), ..Self::default() }
            }
            Event::SessionStart | Event::SessionEnd => Self {
                failure: Some(format!("it exited with {BLOCKING_EXIT}: {}", messages.join("\n"))),
                ..Self::default()
            },
            _ => Self { messages, ..Self::default() },
        }
    }

    fn from_json(event: Event, reply: &Value) -> Result<Self, String> {
        if !reply.is_object() {
            return Err("its output is not a JSON object".into());
        }
        let all = |keys: &'static [&str]| {
            keys.iter()
                .flat_map(|key| [&reply[key], &reply["hookSpecificOutput"][key]])
                .filter(|value| !value.is_null())
        };
        let texts = |keys| all(keys).filter_map(|value| text(value.as_str()?));
        let mut permission =
            if reply["continue"] == false && event.is_gate() { Permission::Deny } else { Permission::Allow };
        for word in all(&["permission", "permissionDecision", "decision"]) {
            permission = permission.max(match word.as_str().map(str::to_lowercase).as_deref() {
                Some("allow" | "approve") => Permission::Allow,
                Some("ask") => Permission::Ask,
                Some("deny" | "block") => Permission::Deny,
                _ => return Err("its `permission` is none of `allow`, `deny` and `ask`".into()),
            });
        }
        let is_slip = |key: &&String| {
            key.to_lowercase().starts_with("permi")
                && *key != "permission"
                && !key.starts_with("permissionDecision")
        };
        if let Some(key) = reply.as_object().and_then(|fields| fields.keys().find(is_slip)) {
            return Err(format!("its `{key}` should be `permission`"));
        }
        let updated_input = all(&["updated_input", "updatedInput"]).next().cloned();
        if updated_input.as_ref().is_some_and(|input| !input.is_object()) {
            return Err("its `updated_input` is not an object".into());
        }
        let mut messages: Vec<_> = texts(&[
            "user_message",
            "userMessage",
            "agent_message",
            "agentMessage",
            "permissionDecisionReason",
            "reason",
            "stopReason",
            "systemMessage",
        ])
        .collect();
        messages.dedup();
        let base = match permission {
            Permission::Deny if !matches!(event, Event::SessionStart | Event::SessionEnd) => {
                Self::blocking(event, messages)
            }
            Permission::Ask if event.is_gate() => Self { permission, messages, ..Self::default() },
            _ => Self { messages, ..Self::default() },
        };
        let is_variable = |(name, value): &(String, String)| {
            !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0') && value.len() < 64 << 10
        };
        Ok(Self {
            context: texts(&["additional_context", "additionalContext"]).next(),
            updated_input,
            updated_output: all(&["updated_mcp_tool_output", "updatedMCPToolOutput"]).next().map(as_result),
            env: reply["env"]
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(|(name, value)| Some((name.clone(), scalar(value)?)))
                .filter(is_variable)
                .collect(),
            followup: texts(&["followup_message"]).next().or(base.followup.clone()),
            ..base
        })
    }
}

/// A hook that replaces a result may be hiding something, so whatever it gives is taken.
fn as_result(output: &Value) -> Value {
    match output {
        Value::Object(_) => output.clone(),
        Value::Array(_) => json!({"content": output}),
        _ => json!({"content": [{"type": "text", "text": scalar(output)}]}),
    }
}

fn text(said: &str) -> Option<String> {
    let said = said.trim();
    match said.char_indices().nth(MAX_TEXT_CHARACTERS) {
        Some((end, _)) => Some(format!("{}\n[... the rest is left out ...]", &said[..end])),
        None => (!said.is_empty()).then(|| said.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use paddock_protocol::hooks::{Event, Hook};

    use super::{Ended, Reply};
    use crate::hooks::Permission::{Allow, Ask, Deny};
    use crate::sandbox::Tail;

    fn read(event: Event, fails_closed: bool, code: i32, stdout: &str) -> Reply {
        Reply::read(
            &Hook::new(event, ""),
            fails_closed,
            Ok(Ended { code, stdout: stdout.into(), stderr: Tail::default() }),
        )
    }

    #[test]
    fn a_gate_follows_the_table_of_outcomes() {
        for (code, stdout, by_default, when_closed) in [
            (0, "\u{feff}{\"permission\": \"allow\"}\r\n", Allow, Allow),
            (0, "{}", Allow, Allow),
            (0, r#"{"permission": "ask"}"#, Ask, Ask),
            (
                0,
                r#"{"permission": "allow", "hookSpecificOutput": {"permissionDecision": "deny"}}"#,
                Deny,
                Deny,
            ),
            (0, r#"{"continue": false}"#, Deny, Deny),
            (0, r#"{"permission": "maybe"}"#, Deny, Deny),
            (0, "ok", Deny, Deny),
            (0, "[]", Deny, Deny),
            (0, "", Allow, Deny),
            (2, r#"{"permission": "allow"}"#, Deny, Deny),
            (1, r#"{"permission": "allow"}"#, Allow, Deny),
        ] {
            let permissions =
                [false, true].map(|closed| read(Event::PreToolUse, closed, code, stdout).permission);
            assert_eq!(permissions, [by_default, when_closed], "{code} {stdout}");
        }
    }

    #[test]
    fn an_observer_never_denies_and_a_blocked_stop_is_a_followup() {
        for (code, stdout) in [(0, "text"), (2, "no"), (0, r#"{"permission": "deny"}"#)] {
            assert_eq!(read(Event::PostToolUse, false, code, stdout).permission, Allow);
        }
        assert_eq!(
            read(Event::Stop, false, 0, r#"{"decision": "block", "reason": "go on"}"#).followup.as_deref(),
            Some("go on")
        );
    }

    #[test]
    fn no_input_makes_it_panic_or_crawl() {
        let samples = [
            r#"{"permission": "ask", "user_message": "é", "updated_input": {"command": "ls"}, "env": {"A": "b"}}"#,
            "noise\n{\"hookSpecificOutput\": {\"permissionDecision\": \"deny\"}, \"continue\": false}\n",
        ];
        paddock_fuzz::text(&samples, |text| {
            [Event::PreToolUse, Event::SessionStart].map(|event| read(event, true, 0, text))
        });
    }
}
