//! A call, under the names and in the shape that hooks know.

use paddock_protocol::CallId;
use paddock_protocol::mcp::split_tool_name;
use paddock_protocol::tools::{
    BUILT_IN, DeleteFile, Download, EditFile, Glob, Grep, ListDir, ReadFile, Shell, ToolInput, Upload,
    WriteFile,
};
use serde_json::{Map, Value, json};

/// One call, for hooks to judge.
#[derive(Clone, Debug)]
pub struct ToolUse {
    /// Its id.
    pub id: CallId,
    /// The run that it belongs to.
    pub run: String,
    /// Its tool's name.
    pub tool: String,
    /// Its input. A hook may change it.
    pub input: Value,
    /// The server's name and place, if the tool is an MCP server's.
    pub server: Option<(String, ServerPlace)>,
}

/// Where an MCP server is.
#[derive(Clone, Debug)]
pub enum ServerPlace {
    /// Its program and arguments.
    Command(String),
    /// Its endpoint.
    Url(String),
}

/// What a tool is called.
pub(super) struct Names {
    pub(super) cursor: String,
    /// Claude Code's name first.
    pub(super) others: Vec<String>,
}

impl Names {
    pub(super) fn of(tool: &str) -> Self {
        let (cursor, others): (&str, &[&str]) = match tool {
            Shell::NAME => ("Shell", &["Bash", Shell::NAME]),
            ReadFile::NAME | Download::NAME => ("Read", &["Read", ReadFile::NAME]),
            WriteFile::NAME | Upload::NAME => {
                ("Write", &["Write", "MultiEdit", "StrReplace", WriteFile::NAME, EditFile::NAME])
            }
            EditFile::NAME => {
                ("Write", &["Edit", "MultiEdit", "StrReplace", WriteFile::NAME, EditFile::NAME])
            }
            DeleteFile::NAME => ("Delete", &["Delete", DeleteFile::NAME]),
            Grep::NAME => ("Grep", &["Grep", "Search", Grep::NAME]),
            Glob::NAME => ("Glob", &["Glob", "Search", Glob::NAME]),
            ListDir::NAME => ("List", &["LS", ListDir::NAME]),
            _ => {
                let cursor =
                    split_tool_name(tool).map_or_else(|| tool.to_owned(), |(_, own)| format!("MCP:{own}"));
                return Self { cursor, others: vec![tool.to_owned()] };
            }
        };
        Self { cursor: cursor.to_owned(), others: others.iter().map(ToString::to_string).collect() }
    }

    pub(super) fn subject(&self) -> (&str, &[String]) {
        (&self.cursor, &self.others)
    }
}

impl ToolUse {
    /// Whether its `path` names one file, which it reads or changes.
    pub(super) fn is_on_file(&self) -> bool {
        [ReadFile::NAME, Download::NAME, DeleteFile::NAME].contains(&&*self.tool) || self.is_write()
    }

    pub(super) fn is_write(&self) -> bool {
        [WriteFile::NAME, Upload::NAME, EditFile::NAME].contains(&&*self.tool)
    }

    /// The file or directory that it names, or nothing.
    pub(super) fn path(&self) -> &str {
        let field = match &*self.tool {
            Shell::NAME => &self.input["cwd"],
            _ if self.is_on_file() => &self.input["path"],
            _ => &Value::Null,
        };
        field.as_str().unwrap_or_default()
    }

    /// Its `tool_input`. `place` is its file, or the directory that its command would start in.
    pub(super) fn view(&self, place: &str) -> Value {
        let Some(mut view) = self.input.as_object().cloned() else { return self.input.clone() };
        if self.tool == Shell::NAME {
            view.remove("cwd");
            view.insert("working_directory".into(), place.into());
        } else if self.is_on_file() {
            view.remove("path");
            view.insert("file_path".into(), place.into());
        }
        if self.tool == EditFile::NAME {
            let edits = self.edits();
            let joined = |key: &str| {
                Value::from(edits.iter().filter_map(|edit| edit[key].as_str()).collect::<Vec<_>>().join("\n"))
            };
            // A hook that looks into what is written finds it under any of these.
            view.extend(
                [("content", "new_string"), ("new_string", "new_string"), ("old_string", "old_string")]
                    .map(|(key, from)| (key.to_owned(), joined(from))),
            );
            view.insert("edits".into(), edits.into());
        }
        view.into()
    }

    /// What it writes, as replacements.
    pub(super) fn edits(&self) -> Vec<Value> {
        match self.input["edits"].as_array() {
            Some(edits) => edits.iter().map(|edit| json!({"old_string": edit["oldText"], "new_string": edit["newText"], "replace_all": edit["replaceAll"] == true})).collect(),
            None => vec![json!({"old_string": "", "new_string": self.input["content"].as_str().unwrap_or_default()})],
        }
    }

    /// Takes over what a hook has changed in `view`. Returns whether that was anything; the error says why it cannot be.
    pub(super) fn update(&mut self, view: &Value, updated: Value) -> Result<bool, String> {
        let built_in = BUILT_IN.iter().find(|tool| tool.name == self.tool);
        if built_in.is_none() && !self.is_on_file() {
            return Ok(std::mem::replace(&mut self.input, updated) != self.input);
        }
        let (known, before) = (built_in.map(|tool| (tool.spec)().input_schema), self.input.clone());
        let changes = updated.as_object().into_iter().flatten().filter(|(key, value)| view[key] != **value);
        for (key, value) in changes.map(|(key, value)| (key.as_str(), value.clone())) {
            let is_one_edit = self.input["edits"].as_array().is_some_and(|edits| edits.len() == 1);
            match (&*self.tool, key) {
                (Upload::NAME, "file_path" | "content") => return Err("an upload cannot be changed".into()),
                (Shell::NAME, "working_directory") => self.input["cwd"] = value,
                (_, "file_path") if self.is_on_file() => self.input["path"] = value,
                (EditFile::NAME, "edits") => {
                    self.input["edits"] = value.as_array().into_iter().flatten().map(own_edit).collect();
                }
                (EditFile::NAME, "old_string") if is_one_edit => self.input["edits"][0]["oldText"] = value,
                (EditFile::NAME, "new_string" | "content") if is_one_edit => {
                    self.input["edits"][0]["newText"] = value;
                }
                (EditFile::NAME, "old_string" | "new_string" | "content") => {
                    return Err("the call has several edits, so change `edits`".into());
                }
                // The rest, such as Claude Code's `description`, means nothing here.
                _ if known.as_ref().is_some_and(|schema| !schema["properties"][key].is_null()) => {
                    self.input[key] = value;
                }
                _ => {}
            }
        }
        built_in.map_or(Ok(()), |tool| (tool.check)(&self.input)).map_err(|error| error.message)?;
        Ok(self.input != before)
    }

    /// The fields that name its server, for the two MCP events.
    pub(super) fn mcp_fields(&self) -> Option<(Value, Names)> {
        let ((server, place), (_, tool)) = (self.server.as_ref()?, split_tool_name(&self.tool)?);
        let mut fields =
            json!({"tool_name": tool, "tool_input": self.input.to_string(), "mcp_server_name": server});
        super::overlay(
            &mut fields,
            match place {
                ServerPlace::Command(command) => json!({"command": command}),
                ServerPlace::Url(url) => json!({"url": url, "mcp_server_url": url}),
            },
        );
        Some((
            fields,
            Names {
                cursor: format!("MCP:{tool}"),
                others: vec![self.tool.clone(), tool.to_owned(), server.clone()],
            },
        ))
    }
}

fn own_edit(edit: &Value) -> Value {
    let keys = [("old_string", "oldText"), ("new_string", "newText"), ("replace_all", "replaceAll")];
    keys.into_iter()
        .filter_map(|(theirs, ours)| Some((ours.to_owned(), edit.get(theirs)?.clone())))
        .collect::<Map<_, _>>()
        .into()
}
