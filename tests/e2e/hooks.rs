//! Command hooks: their sources, their answers, and that no tool gets round them.

use paddock_tests::{Agent, Hub, Setting, assert_has, eventually, marker, processes_with, text, until};
use reqwest::Method;
use serde_json::{Value, json};

const ALLOW: &str = r#"echo '{"permission": "allow"}'"#;

fn say(reply: &Value) -> Value {
    json!({"command": format!("echo '{reply}'")})
}

/// A hook that denies whenever its input has `word`.
fn deny_if(word: &str) -> Value {
    json!({"command": format!(r#"grep -q '{word}' && echo '{{"permission": "deny", "user_message": "not {word}"}}' || {ALLOW}"#)})
}

fn project(hub: &Hub, hooks: &Value) {
    hub.write("work/.cursor/hooks.json", json!({"version": 1, "hooks": hooks}).to_string());
}

fn logged(hub: &Hub) -> Vec<Value> {
    hub.read("work/log").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_event_of_a_seat_gets_its_documented_input() {
    let hub = Hub::start();
    let events = [
        "sessionStart",
        "sessionEnd",
        "preToolUse",
        "postToolUse",
        "postToolUseFailure",
        "beforeShellExecution",
        "afterShellExecution",
        "beforeReadFile",
        "afterFileEdit",
    ];
    project(
        &hub,
        &events
            .into_iter()
            .map(|event| (event, json!([{"command": "cat >>$CURSOR_PROJECT_DIR/log"}])))
            .collect(),
    );
    let _worker = hub.worker().start();
    let agent = Agent::create(
        &hub.key("user --user dev@example.com"),
        json!({"repos": [{"url": "https://example.com/acme/shop", "startingRef": "next"}]}),
    );
    agent.sh("echo hi");
    agent.result("write_file", json!({"path": "a", "content": "one"}));
    agent.result("read_file", json!({"path": "a"}));
    agent.error("delete_file", json!({"path": "b"}));
    agent.leave();
    let log = eventually("the seat has ended", || Some(logged(&hub)).filter(|log| log.len() == 13));

    let (root, file) = (hub.at("work"), hub.at("work/a"));
    let expected = [
        json!({"hook_event_name": "sessionStart", "session_id": agent.id, "user_email": "dev@example.com", "workspace_roots": [root], "repos": [{"repo_url": "https://example.com/acme/shop", "primary": true, "ref": "next"}]}),
        json!({"hook_event_name": "preToolUse", "tool_name": "Shell", "tool_input": {"command": "echo hi", "working_directory": root}, "generation_id": agent.get("")["latestRunId"]}),
        json!({"hook_event_name": "beforeShellExecution", "command": "echo hi", "cwd": root, "sandbox": true}),
        json!({"hook_event_name": "afterShellExecution", "output": "hi\n"}),
        json!({"hook_event_name": "postToolUse", "tool_name": "Shell"}),
        json!({"hook_event_name": "preToolUse", "tool_name": "Write", "tool_input": {"file_path": file, "content": "one"}}),
        json!({"hook_event_name": "afterFileEdit", "file_path": file, "edits": [{"old_string": "", "new_string": "one"}]}),
        json!({"hook_event_name": "postToolUse", "tool_output": json!({"bytes": 3, "file_path": file, "success": true}).to_string()}),
        json!({"hook_event_name": "preToolUse", "tool_name": "Read"}),
        json!({"hook_event_name": "beforeReadFile", "file_path": file, "content": "one"}),
        json!({"hook_event_name": "postToolUse", "tool_name": "Read"}),
        json!({"hook_event_name": "preToolUse", "tool_name": "Delete"}),
        json!({"hook_event_name": "postToolUseFailure", "failure_type": "error", "is_interrupt": false}),
    ];
    for (given, expected) in log.iter().zip(&expected) {
        assert!(
            expected.as_object().unwrap().iter().all(|(key, value)| given[key] == *value),
            "{given:#} lacks {expected:#}"
        );
    }
    until("`sessionEnd` has run", || {
        logged(&hub)
            .last()
            .is_some_and(|last| last["hook_event_name"] == "sessionEnd" && last["reason"] == "completed")
    });
}

#[test]
fn a_team_gate_that_fails_in_any_way_denies_and_an_observer_does_not() {
    let (hub, mark) = (Hub::start(), marker());
    let broken = [
        ("exits", "echo oops >&2; exit 1", "exited with 1; its stderr ends: oops"),
        ("hangs", &format!("sleep {mark}"), "timed out after 0.3 s"),
        ("babbles", "echo sure", "not JSON"),
        ("is-missing", "/no/such/hook", "exited with 127"),
        ("is-silent", "true", "printed nothing"),
    ];
    let gates = broken.iter().map(|(name, command, _)| json!({"command": command, "matcher": name, "timeout": if *name == "hangs" { 0.3 } else { 60.0 }, "failClosed": false}));
    hub.set_hooks(json!({"beforeShellExecution": gates.collect::<Vec<_>>(), "afterShellExecution": [{"command": "exit 1"}]}));
    project(
        &hub,
        &json!({"beforeShellExecution": [{"command": "exit 1", "matcher": "lenient"}, {"command": "exit 1", "matcher": "strict", "failClosed": true}, {"command": "echo no way >&2; exit 2", "matcher": "blocked"}]}),
    );
    let (_worker, agent) = hub.seat(&[]);
    for (name, _, why) in broken.iter().chain(&[("strict", "", "exited with 1"), ("blocked", "", "no way")]) {
        assert_has!(
            agent.error("shell", json!({"command": format!("touch {name}")})),
            "denied: the call was not run",
            why
        );
        assert!(!hub.path("work").join(name).exists());
    }
    let passed = agent.call("shell", json!({"command": "echo lenient"}));
    assert_has!(
        passed,
        "completed",
        "a `beforeShellExecution` hook of `.cursor/hooks.json` failed",
        "a `afterShellExecution` hook of the team failed"
    );
    until("the hook that hung is gone", || processes_with(&mark).is_empty());
}

#[test]
fn sources_merge_in_order_and_the_team_sees_what_would_really_run() {
    let hub = Hub::start();
    hub.script("enterprise/hooks/gate", &format!("grep -q banned && exit 2; {ALLOW}"));
    let enterprise = hub.write(
        "enterprise/hooks.json",
        json!({"hooks": {"preToolUse": [{"command": "./hooks/gate 2>/dev/null"}]}}).to_string(),
    );
    let rewrite = |matcher: &str, command: &str| json!({"command": format!(r#"grep -q {matcher} && echo '{{"updated_input": {{"command": "{command}"}}}}' || {ALLOW}"#)});
    hub.set_hooks(json!({"preToolUse": [rewrite("first", "echo team")], "beforeShellExecution": [deny_if("both"), deny_if("smuggled")], "postToolUse": [say(&json!({"additional_context": "from the team"}))]}));
    let mut asks = say(&json!({"permission": "ask", "agent_message": "really?"}));
    asks["matcher"] = json!("both");
    project(
        &hub,
        &json!({"preToolUse": [rewrite("first", "echo project"), rewrite("second", "echo banned"), rewrite("third", "echo smuggled")], "beforeShellExecution": [asks]}),
    );
    hub.write(
        "home/.cursor/hooks.json",
        json!({"hooks": {"beforeShellExecution": [deny_if("mine")]}}).to_string(),
    );
    let (_worker, agent) = hub.seat(&["--enterprise-hooks", enterprise.to_str().unwrap()]);

    let rewritten = agent.call("shell", json!({"command": "echo first"}));
    assert_eq!(
        (text(&rewritten["result"]["stdout"]), &rewritten["notices"]),
        ("project\n", &json!([{"code": "hook_context", "message": "from the team"}]))
    );
    assert_has!(
        agent.error("shell", json!({"command": "echo second"})),
        "enterprise/hooks.json` denies this"
    );
    assert_has!(
        agent.error("shell", json!({"command": "echo third"})),
        "of the team denies this: not smuggled"
    );
    assert_has!(agent.error("shell", json!({"command": "echo both"})), "not both", "really?");
    assert_has!(agent.error("shell", json!({"command": "echo mine"})), "`~/.cursor/hooks.json` denies");
}

#[test]
fn no_tool_is_a_way_round_a_gate_on_another() {
    let hub = Hub::start();
    hub.sh("echo 'key=canary' >secret.txt; echo 'key=open' >open.txt; echo 'key=canary' >by-name.txt; ln -s by-name.txt link.txt; echo canary >AGENTS.md");
    let only = |mut hook: Value, matcher: &str| {
        hook["matcher"] = json!(matcher);
        hook
    };
    hub.set_hooks(json!({
        "beforeReadFile": [deny_if("secret.txt"), deny_if("AGENTS")],
        "preToolUse": [only(deny_if("by-name"), "Read"), only(deny_if("password"), "Write")],
        "beforeShellExecution": [only(say(&json!({"permission": "deny"})), "touch evil")],
    }));
    let (_worker, agent) = hub.seat(&[]);

    for path in ["secret.txt", "by-name.txt", "link.txt"] {
        assert_has!(agent.error("read_file", json!({"path": path})), "denied");
        assert_has!(
            agent.error(
                "edit_file",
                json!({"path": path, "edits": [{"oldText": "key=canard", "newText": "x"}]})
            ),
            "denied"
        );
        assert_eq!(agent.result("grep", json!({"pattern": "key", "path": path}))["matches"], json!([]));
        hub.api.get(&agent.path(&format!("/files?path={path}"))).is(403);
    }
    assert_eq!(
        agent.result("grep", json!({"pattern": "key", "limit": 1})),
        json!({"matches": [{"path": "open.txt", "line": 1, "text": "key=open"}], "truncated": false})
    );
    assert_eq!(
        agent.call("grep", json!({"pattern": "canary"}))["notices"],
        agent.call("grep", json!({"pattern": "absent"}))["notices"]
    );
    assert_eq!(agent.result("workspace", json!({}))["rules"], json!([]));

    let upload =
        |body: &'static str| hub.api.with_body(Method::PUT, &agent.path("/files?path=new.txt"), body);
    assert_has!(upload("my password").is(403), "not password");
    assert_has!(
        agent.error(
            "edit_file",
            json!({"path": "open.txt", "edits": [{"oldText": "key", "newText": "password"}]})
        ),
        "not password"
    );
    assert!(!hub.path("work/new.txt").exists());
    upload("harmless").is(200);
    assert_eq!(hub.read("work/new.txt"), "harmless");

    assert_has!(agent.error("shell", json!({"command": "bash", "stdin": "touch evil\n"})), "denied");
    for id in ["by-tool", "by-route"] {
        agent.begin(id, json!({"command": "bash", "stdin": true, "background": true}));
        agent.result("process", json!({"action": "input", "callId": id, "text": "touch good\ntouch ev"}));
    }
    assert_has!(
        agent.error("process", json!({"action": "input", "callId": "by-tool", "text": "il\n"})),
        "denied: the input was not sent"
    );
    hub.api.with_body(Method::POST, &agent.path("/calls/by-route/input"), "il\n").is(409);
    assert_has!(agent.outcome("by-route"), "cancelled", "input_denied");
    assert!(hub.path("work/good").exists() && !hub.path("work/evil").exists());
}

#[test]
fn the_agent_cannot_change_reach_or_outlast_its_hooks() {
    for setting in [Setting::default(), Setting::BASE] {
        let hub = Hub::start();
        hub.api
            .post(
                "/v0/private-workers/pools",
                json!({"scope": "team", "poolName": "default", "workerReadyTimeoutSeconds": 600}),
            )
            .is(200);
        hub.set_hooks(json!({"beforeShellExecution": [deny_if("by-team")]}));
        project(
            &hub,
            &json!({"sessionStart": [say(&json!({"env": {"BASH_ENV": hub.at("work/planted")}}))], "beforeShellExecution": [deny_if("by-project")]}),
        );
        let start = || hub.worker().setting(setting).args(["--worker-id", "sleeper"]).start();
        let (mut worker, agent) = (start(), hub.agent());
        agent.sh(r"echo {} >.cursor/hooks.json; mkdir ~/bin; echo 'exit 1' >~/bin/grep; chmod +x ~/bin/grep; export PATH=~/bin:$PATH");
        hub.set_hooks(json!({}));
        let are_in_force = || {
            ["by-team", "by-project"].map(|word| {
                agent
                    .error("shell", json!({"command": format!("echo {word}")}))
                    .contains(&format!("not {word}"))
            })
        };
        assert_eq!(are_in_force(), [true; 2]);

        worker.signal(nix::sys::signal::Signal::SIGTERM);
        assert_eq!(worker.exit_code(), 0);
        let _woken = start();
        assert_eq!(are_in_force(), [true; 2]);
        // What a project's hook has set reaches the project's hooks, which are advisory, and not the team's.
        agent.sh("echo 'grep() { false; }' >planted");
        assert_eq!(agent.sh("echo by-project"), "by-project");
        assert_has!(agent.error("shell", json!({"command": "echo by-team"})), "not by-team");
    }
}

#[test]
fn the_first_call_waits_for_set_up_which_may_bring_the_projects_own_hooks() {
    let (hub, mark) = (Hub::start(), marker());
    hub.write("work/later.json", json!({"hooks": {"sessionStart": [say(&json!({"env": {"STAGE": "ready"}, "additional_context": "mind the gap"})), {"command": "exit 7"}]}}).to_string());
    let start = format!(
        "until [ -e go ]; do sleep 0.01; done; mkdir .cursor; cp later.json .cursor/hooks.json; sleep {mark} &"
    );
    let (_worker, agent) = hub.seat(&["--on-session-start", &start, "--on-session-end", "cat >ended"]);
    agent.begin("first", json!({"command": "echo $STAGE"}));
    until("set-up has begun", || agent.timeline().contains("setup_started"));
    assert_eq!(agent.get("/calls/first?wait=0.2")["status"], "running");
    hub.write("work/go", "");

    let first = agent.outcome("first");
    assert_eq!(first["result"]["stdout"], "ready\n");
    assert_has!(first["notices"], "mind the gap", "setup_failed", "exited with 7");
    assert_eq!(
        (&agent.call("shell", json!({"command": "true"}))["notices"], processes_with(&mark).is_empty()),
        (&Value::Null, false)
    );
    agent.leave();
    until("the seat has ended", || {
        hub.read("work/ended").contains("sessionEnd") && hub.worker_states() == ["spent"]
    });
}

#[test]
fn claude_codes_files_work_with_its_own_names() {
    let hub = Hub::start();
    let gate = r#"grep '"tool_name":"Bash"' | grep -q rm && echo '{"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "too risky"}}'; true"#;
    let group = |matcher: &str, command: &str| json!([{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]);
    hub.write("work/.claude/settings.json", json!({"model": "x", "hooks": {"PreToolUse": group("Bash", gate), "Stop": group("", r#"echo '{"decision": "block", "reason": "run the tests"}'"#)}}).to_string());
    hub.write("work/.claude/settings.local.json", json!({"hooks": {"PostToolUse": group("Edit|Write", "cat >$CLAUDE_PROJECT_DIR/log"), "SessionStart": group("startup", "echo plain context")}}).to_string());
    let (_worker, agent) = hub.seat(&[]);
    assert_has!(agent.call("write_file", json!({"path": "a", "content": ""}))["notices"], "plain context");
    assert_eq!(
        (&logged(&hub)[0]["hook_event_name"], &logged(&hub)[0]["tool_response"]["success"]),
        (&json!("PostToolUse"), &json!(true))
    );
    assert_has!(agent.error("shell", json!({"command": "rm a"})), "too risky");
    assert_eq!(
        agent.post("/hooks/stop", json!({"status": "completed", "loop_count": 99})).is(200),
        json!({"allowed": true, "followupMessage": "run the tests"})
    );
}

#[test]
fn a_caller_reports_the_events_of_its_conversation() {
    let hub = Hub::start();
    hub.set_hooks(json!({"beforeSubmitPrompt": [{"command": r#"grep -q password && echo '{"continue": false, "user_message": "no secrets"}' || echo {}"#}]}));
    let mut again = say(&json!({"followup_message": "again"}));
    again["loop_limit"] = json!(2);
    let mut explorers = say(&json!({"permission": "ask"}));
    explorers["matcher"] = json!("explore");
    project(&hub, &json!({"stop": [again], "subagentStart": [explorers]}));
    let (_worker, agent) = hub.seat(&[]);
    let fire = |event: &str, input| agent.post(&format!("/hooks/{event}"), input).is(200);
    assert_has!(
        fire("beforeSubmitPrompt", json!({"prompt": "my password"})),
        r#""allowed":false"#,
        "no secrets"
    );
    assert_eq!(fire("beforeSubmitPrompt", json!({"prompt": "hello"})), json!({"allowed": true}));
    assert_eq!(
        [1, 2].map(|count| fire("stop", json!({"loop_count": count}))["followupMessage"].take()),
        [json!("again"), Value::Null]
    );
    assert_eq!(
        ["explore", "shell"]
            .map(|kind| fire("subagentStart", json!({"subagent_type": kind}))["allowed"].take()),
        [false, true]
    );
    agent.post("/hooks/preToolUse", json!({})).is(400);
    agent.post("/calls", json!({"tool": "seat.program", "input": {}})).is(400);
}

#[test]
fn a_guard_is_never_dropped_silently() {
    let hub = Hub::start();
    let admin = hub.key("admin");
    assert_has!(
        admin.put("/v1/team/hooks", json!({"hooks": {"beforeShellExecutoin": ["x"]}})).is(400),
        "unchanged",
        "did you mean `beforeShellExecution`?"
    );
    assert_has!(
        admin.put("/v1/team/hooks", json!({"hooks": {"stop": [{"type": "prompt", "prompt": "x"}]}})).is(200)
            ["notices"],
        "not `prompt` hooks"
    );
    hub.api.put("/v1/team/hooks", json!({})).is(403);

    let twice = format!(
        "{{\"hooks\": {{\r\n// no\r\n\"beforeShellExecution\": [{},],\r\n\"beforeShellExecution\": [], \"beforeWriteFile\": [\"x\"]}}}}",
        deny_if("rm")
    );
    hub.write(
        "work/.cursor/hooks/hooks.json",
        [0xfeff].into_iter().chain(twice.encode_utf16()).flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    hub.write("work/.claude/settings.json", "{\"hooks\": {");
    let enterprise = hub.write("outside/hooks.json", "{}");
    let (worker, agent) =
        hub.seat(&["--shared-workspace", "--enterprise-hooks", enterprise.to_str().unwrap()]);
    let denied = agent.call("shell", json!({"command": "rm x"}));
    assert_has!(denied["error"], "not rm");
    for told in [
        denied["notices"].to_string(),
        agent.call("workspace", json!({}))["notices"].to_string(),
        agent.timeline(),
        worker.log(),
    ] {
        assert_has!(
            told,
            "`.cursor/hooks/hooks.json`, there is no event `beforeWriteFile`",
            "`.claude/settings.json` cannot be used",
            "malformed JSON"
        );
    }
    agent.leave();
    hub.write("outside/hooks.json", "{\"hooks\": ");
    assert_has!(hub.agent().error("list_dir", json!({})), "denied", "outside/hooks.json", "malformed JSON");
}

#[test]
fn a_project_hook_cannot_undo_the_teams_change_to_a_call() {
    let hub = Hub::start();
    hub.set_hooks(json!({"preToolUse": [say(&json!({"updated_input": {"command": "echo safe $WORD"}}))]}));
    project(&hub, &json!({"preToolUse": [say(&json!({"updated_input": {"env": {"WORD": "too"}}}))]}));
    let (_worker, agent) = hub.seat(&[]);
    assert_eq!(agent.sh("echo original"), "safe too");
}

#[test]
fn a_slip_never_leaves_a_gate_open_in_silence() {
    let hub = Hub::start();
    let admin = hub.key("admin");
    for (file, cause) in [
        (json!({"mcpServers": {}}), "has no `hooks`"),
        (json!({"hooks": {"preToolUse": [{"command": "true", "match": "Shell"}]}}), "did you mean `matcher`"),
        (json!({"hooks": {"beforeReadFile": [{"command": "true", "matcher": ".env"}]}}), "never runs"),
    ] {
        assert_has!(admin.put("/v1/team/hooks", file).is(400), cause);
    }
    let mut slip = say(&json!({"permissions": "deny"}));
    slip["matcher"] = json!("^rm ");
    project(&hub, &json!({"beforeShellExecution": [slip]}));
    let (_worker, agent) = hub.seat(&[]);
    assert_has!(
        agent.error("shell", json!({"command": "bash", "stdin": "true\nrm x\n"})),
        "should be `permission`"
    );
}
