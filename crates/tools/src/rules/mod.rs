//! A project's rules for agents, and the `workspace` tool that serves them.

mod find;
mod front_matter;
mod reminders;

use std::fmt::Write;

use paddock_protocol::tools::{Workspace, WorkspaceInfo};

pub(crate) use reminders::{Reminders, remind};

use crate::files::blocking;
use crate::{Call, Result, Tool};

const MAX_RULES_BYTES: usize = 8 << 20;
/// They are in every prompt of an MCP client.
const MAX_INSTRUCTIONS_BYTES: usize = 64 << 10;

pub(crate) struct WorkspaceTool;

impl Tool for WorkspaceTool {
    type Input = Workspace;

    /// The worker adds what only it knows.
    async fn run(&self, _: Workspace, call: &Call) -> Result<WorkspaceInfo> {
        let call = call.clone();
        blocking(move || {
            let (mut rules, mut bytes) = (Vec::new(), 0);
            for rule in find::directories(&call).iter().flat_map(|dir| find::rules_in(&call, dir)) {
                bytes += rule.content.len() + rule.path.len();
                if bytes > MAX_RULES_BYTES {
                    call.notice(
                        "rule_file",
                        format!(
                            "the rules from `{}` on are left out, past the limit of {} MiB",
                            rule.path,
                            MAX_RULES_BYTES >> 20
                        ),
                    );
                    break;
                } else if call.may_read(&call.resolve(&rule.path)) {
                    rules.push(rule);
                } else {
                    call.notice("rule_file", format!("`{}`: a hook does not let it be read", rule.path));
                }
            }
            let roots = call.roots().iter().map(|root| root.display().to_string()).collect();
            Ok(WorkspaceInfo { roots, rules, ..WorkspaceInfo::default() })
        })
        .await
    }
}

/// The roots' own rules as text for a model: in full those that always hold, and the others by name. And their paths.
pub(crate) fn instructions(call: &Call, quotable: Option<&[String]>) -> (String, Vec<String>) {
    let (mut always, mut others, mut paths) = (String::new(), String::new(), Vec::new());
    for rule in call
        .roots()
        .iter()
        .flat_map(|root| find::rules_in(call, root))
        .filter(|rule| !rule.content.trim().is_empty())
    {
        let room = MAX_INSTRUCTIONS_BYTES.saturating_sub(always.len() + others.len());
        let may_quote = quotable.is_none_or(|quotable| quotable.contains(&rule.path));
        paths.push(rule.path.clone());
        let when = match &rule.description {
            _ if may_quote && rule.always_apply && rule.content.len() < room => {
                write!(always, "## {}\n\n{}\n\n", rule.path, rule.content.trim()).ok();
                continue;
            }
            _ if rule.always_apply => "always".to_owned(),
            _ if !may_quote => continue,
            Some(description) if rule.globs.is_empty() => description.chars().take(300).collect(),
            _ if !rule.globs.is_empty() => format!("for {}", rule.globs.join(", ")),
            _ => continue,
        };
        if when.len() < room {
            writeln!(others, "- {}: {when}", rule.path).ok();
        }
    }
    if !others.is_empty() {
        write!(always, "## Rules to read with `read_file` when they apply\n\n{others}").ok();
    }
    (always.trim_end().to_owned(), paths)
}
