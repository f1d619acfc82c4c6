//! Reading `hooks.json` and Claude Code's settings, in the shapes that people write them in.

use std::time::Duration;

use serde_json::Value;

use super::{Dialect, Event, Hook, Matcher};
use crate::config_file::{self, flag, is_disabled, items, positive};

const MAX_HOOKS: usize = 500;
/// Nobody means a hook to take longer, so a larger `timeout` is in milliseconds.
const MAX_TIMEOUT_SECONDS: f64 = 3600.0;
/// Real events of editors and of Claude Code, in the form that [`plain`] gives.
const ELSEWHERE: [&str; 5] =
    ["beforetabfileread", "aftertabfileedit", "workspaceopen", "notification", "permissionrequest"];

/// What one file says.
#[derive(Clone, Debug, Default)]
pub struct HookFile {
    /// Its hooks, in order within each event.
    pub hooks: Vec<Hook>,
    /// Everything in it that is not taken as written.
    pub problems: Vec<Problem>,
}

/// Something that the file's author should know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Whether the file is wrong, and not just asking for something that workers lack.
    pub is_mistake: bool,
    /// The place and the cause.
    pub message: String,
}

impl HookFile {
    /// Reads a parsed file. Every entry becomes a hook or a problem.
    pub fn read(document: &Value) -> Self {
        let mut file = Self::default();
        let Some(top) = document.as_object() else {
            file.mistake("it is not a JSON object, so it has no hooks".into());
            return file;
        };
        if flag(&document["disableAllHooks"]) == Some(true) {
            file.remark("`disableAllHooks` is set, so its hooks do not run".into());
            return file;
        }
        if !document["version"].is_null()
            && positive(&document["version"]).is_none_or(|version| version >= 2.0)
        {
            file.remark(format!("`version` is {}, and it is read as version 1", document["version"]));
        }
        match &document["hooks"] {
            Value::Object(events) => events.iter().for_each(|(name, entries)| file.add_event(name, entries)),
            Value::Array(entries) => entries.iter().for_each(|entry| file.add_listed(entry)),
            Value::Null => {}
            _ => file.mistake("`hooks` must be an object of events, so nothing in it runs".into()),
        }
        for (name, value) in top.iter().filter(|(name, _)| *name != "hooks") {
            if event_named(name).is_some() {
                file.add_event(name, value);
            } else if strsim::osa_distance(&plain(name), "hooks") <= 1 {
                file.mistake(format!("`{name}` should be `hooks`, so nothing in it runs"));
            }
        }
        if file.hooks.len() > MAX_HOOKS {
            file.mistake(format!("only its first {MAX_HOOKS} hooks run"));
            file.hooks.truncate(MAX_HOOKS);
        }
        file
    }

    /// An entry of a `hooks` that is a list names its own event.
    fn add_listed(&mut self, entry: &Value) {
        let named = ["event", "on", "trigger", "hook", "type", "name"]
            .into_iter()
            .filter_map(|key| entry[key].as_str());
        match named.clone().find(|name| event_named(name).is_some()).or(entry["event"].as_str()) {
            Some(name) => self.add_event(name, entry),
            None => self.mistake("`hooks` is a list, and an entry that names no `event` does not run".into()),
        }
    }

    fn add_event(&mut self, name: &str, entries: &Value) {
        let Some(event) = event_named(name) else {
            if ELSEWHERE.contains(&plain(name).as_str()) {
                self.remark(format!("`{name}` does not happen on workers, so its hooks do not run"));
            } else if !items(entries).is_empty() && !name.starts_with(['_', '$', '/']) {
                self.mistake(format!(
                    "there is no event `{name}`, so its hooks do not run{}",
                    suggestion(name)
                ));
            }
            return;
        };
        for (index, entry) in items(entries).iter().enumerate() {
            let place = format!("`{name}[{index}]`");
            if entry["hooks"].is_null() {
                self.add_entry(&place, Hook::new(event, ""), entry, &entry["matcher"]);
                continue;
            }
            for inner in items(&entry["hooks"]) {
                let blank = Hook { dialect: Dialect::Claude, loop_limit: None, ..Hook::new(event, "") };
                self.add_entry(&place, blank, inner, inner.get("matcher").unwrap_or(&entry["matcher"]));
            }
        }
    }

    fn add_entry(&mut self, place: &str, mut hook: Hook, entry: &Value, matcher: &Value) {
        hook.command = command_of(entry);
        let kind =
            entry["type"].as_str().filter(|kind| ["prompt", "agent", "http", "mcp_tool"].contains(kind));
        if let Some(kind) =
            kind.or((hook.command.is_none() && entry["prompt"].is_string()).then_some("prompt"))
        {
            return self
                .remark(format!("{place} does not run: workers run command hooks, not `{kind}` hooks"));
        } else if is_disabled(entry) {
            return self.remark(format!("{place} is disabled, so it does not run"));
        } else if hook.command.is_none() {
            self.mistake(format!("{place} has no `command`, so it fails whenever it matches"));
        }
        let pattern = items(matcher)
            .iter()
            .map(Value::as_str)
            .collect::<Option<Vec<_>>>()
            .ok_or("it is not text".to_owned());
        match pattern.and_then(|pattern| Matcher::new(&pattern.join("|")).map_err(|error| error.to_string()))
        {
            Ok(matcher) => hook.matcher = matcher,
            Err(error) => self.mistake(format!(
                "{place} runs every time, as its `matcher` is no regular expression: {error}"
            )),
        }
        self.check_for_slips(place, &hook, entry);
        if entry.get("if").is_some() {
            self.remark(format!(
                "{place} runs whenever its `matcher` matches, because workers do not read `if`"
            ));
        }
        hook.timeout = self.timeout(place, &entry["timeout"]).unwrap_or(hook.timeout);
        let closed = entry.as_object().into_iter().flatten().find(|(key, _)| plain(key) == "failclosed");
        hook.fails_closed = closed.is_some_and(|(_, value)| !value.is_null() && flag(value) != Some(false));
        if let Some(limit) = entry.get("loop_limit") {
            hook.loop_limit = config_file::scalar(limit).and_then(|limit| limit.parse().ok());
        }
        self.hooks.push(hook);
    }

    /// Finds what would otherwise leave a gate open without a word.
    fn check_for_slips(&mut self, place: &str, hook: &Hook, entry: &Value) {
        for key in entry.as_object().into_iter().flat_map(|entry| entry.keys()) {
            let is_meant = |known: &&str| (1..=2).contains(&strsim::osa_distance(&plain(key), &plain(known)));
            if let Some(meant) = ["failClosed", "matcher", "timeout"].into_iter().find(is_meant) {
                self.mistake(format!("{place} has `{key}`, which does nothing; did you mean `{meant}`?"));
            }
        }
        if hook.event == Event::BeforeReadFile && !hook.matcher.matches("Read", &["read_file", "TabRead"]) {
            self.mistake(format!("{place} never runs: its `matcher` is tested on `Read`, not on the path; have it look at `file_path`"));
        }
    }

    fn timeout(&mut self, place: &str, given: &Value) -> Option<Duration> {
        match positive(given) {
            Some(seconds) if seconds <= MAX_TIMEOUT_SECONDS => Some(Duration::from_secs_f64(seconds)),
            Some(milliseconds) => {
                let seconds = (milliseconds / 1000.0).min(MAX_TIMEOUT_SECONDS);
                self.remark(format!("{place} has a `timeout` of {milliseconds}, but the unit is seconds; it is taken as {seconds} s"));
                Some(Duration::from_secs_f64(seconds))
            }
            None if given.is_null() => None,
            None => {
                self.remark(format!(
                    "{place} has a `timeout` that is no number of seconds; it is taken as 60 s"
                ));
                None
            }
        }
    }

    fn mistake(&mut self, message: String) {
        self.problems.push(Problem { is_mistake: true, message });
    }

    fn remark(&mut self, message: String) {
        self.problems.push(Problem { is_mistake: false, message });
    }
}

fn command_of(entry: &Value) -> Option<String> {
    let given = ["command", "script", "run"].into_iter().find_map(|key| entry.get(key)).unwrap_or(entry);
    let quote = |word: &Value| Some(format!("'{}'", config_file::scalar(word)?.replace('\'', r"'\''")));
    let start = match given {
        Value::Array(words) => words.iter().map(quote).collect::<Option<Vec<_>>>()?.join(" "),
        line => line.as_str()?.to_owned(),
    };
    let words = [Some(start)].into_iter().chain(items(&entry["args"]).iter().map(quote));
    Some(words.collect::<Option<Vec<_>>>()?.join(" "))
        .filter(|line| !line.trim().is_empty() && !line.contains('\0'))
}

/// A name without its case and separators.
fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

fn event_named(name: &str) -> Option<Event> {
    match plain(name).as_str() {
        "userpromptsubmit" => Some(Event::BeforeSubmitPrompt),
        name => Event::ALL.into_iter().find(|event| event.as_str().eq_ignore_ascii_case(name)),
    }
}

fn suggestion(name: &str) -> String {
    let name = plain(name).replace("post", "after").replace("pre", "before");
    if name.starts_with("before") && (name.contains("edit") || name.contains("write")) {
        return "; use `preToolUse` with the matcher `Write`".to_owned();
    } else if name.contains("commit") {
        return "; use `beforeShellExecution` with the matcher `git commit`".to_owned();
    }
    let distance = |event: &Event| {
        strsim::osa_distance(&name, &plain(event.as_str()).replace("post", "after").replace("pre", "before"))
    };
    let nearest =
        Event::ALL.into_iter().min_by_key(distance).filter(|event| distance(event) <= name.len() / 2);
    nearest.map(|event| format!("; did you mean `{event}`?")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::HookFile;

    fn summary(document: &Value) -> (Vec<String>, String) {
        let file = HookFile::read(document);
        let hooks = file.hooks.iter().map(|hook| {
            format!("{} {:?} {:?}", hook.event, hook.command.as_deref().unwrap_or("-"), hook.timeout)
        });
        (
            hooks.collect(),
            file.problems.into_iter().map(|problem| problem.message).collect::<Vec<_>>().join("\n"),
        )
    }

    #[test]
    fn untidy_shapes_give_the_clean_result() {
        for document in [
            json!({"version": 1, "hooks": {"preToolUse": [{"command": "gate"}]}}),
            json!({"hooks": {"preToolUse": {"script": "gate", "description": "why"}}, "version": "1.0", "$schema": "x"}),
            json!({"hooks": [{"name": "guard", "event": "preToolUse", "run": "gate", "timeout": "60"}]}),
            json!({"hooks": {"pre_tool_use": ["gate"], "_comment": "why", "pre_commit": []}}),
            json!({"preToolUse": [{"command": "gate"}]}),
            json!({"model": "x", "hooks": {"PreToolUse": [{"matcher": "", "hooks": [{"type": "command", "command": "gate"}]}]}}),
        ] {
            assert_eq!(
                summary(&document),
                (vec![r#"preToolUse "gate" 60s"#.to_owned()], String::new()),
                "{document}"
            );
        }
    }

    #[test]
    fn what_is_not_taken_as_written_is_named() {
        for (hooks, kept, said) in [
            (json!({"beforeFileEdit": ["x"]}), 0, "use `preToolUse` with the matcher `Write`"),
            (json!({"postMCPExecution": ["x"]}), 0, "did you mean `afterMCPExecution`?"),
            (json!({"Notification": ["x"]}), 0, "does not happen on workers"),
            (json!({"stop": [{"type": "prompt", "prompt": "x"}]}), 0, "not `prompt` hooks"),
            (json!({"stop": [{"cmd": "x"}]}), 1, "`stop[0]` has no `command`"),
            (json!({"stop": [{"command": "x", "matcher": "("}]}), 1, "runs every time"),
            (json!({"stop": [{"command": "x", "timeout": 10000}]}), 1, "taken as 10 s"),
            (json!([{"command": "x"}]), 0, "names no `event`"),
        ] {
            let (found, problems) = summary(&json!({"hooks": hooks}));
            assert!(found.len() == kept && problems.contains(said), "{hooks}: {found:?} {problems}");
        }
    }

    fn any_value() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            "[a-z(*]{0,4}".prop_map(Value::from)
        ];
        let key = prop::sample::select(&[
            "command",
            "matcher",
            "timeout",
            "type",
            "args",
            "enabled",
            "prompt",
            "loop_limit",
        ]);
        leaf.prop_recursive(3, 16, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((key.clone(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_entry_vanishes_without_a_word(name in "preToolUse|Stop|[a-z]{1,9}", entry in any_value()) {
            let file = HookFile::read(&json!({"hooks": {name: [entry]}}));
            prop_assert!(!file.hooks.is_empty() || !file.problems.is_empty());
        }
    }
}
