//! What hooks add to a call, and what MCP adds to the HTTP route.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use paddock_tests::{Agent, Hub, Process, Run, binary, require};
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::timing::{SPACED, Schedule};

const ALLOW: &str = "echo {}";

/// A seat in a directory of its own, with these hooks as the project's or as the team's.
fn seat(hub: &Hub, name: &str, hooks: &Value, of_team: bool) -> (Process, Agent) {
    hub.write(&format!("{name}/file"), "x".repeat(4 << 10));
    hub.set_hooks(if of_team { hooks.clone() } else { json!({}) });
    if !of_team {
        hub.write(&format!("{name}/.cursor/hooks.json"), json!({"hooks": hooks}).to_string());
    }
    let (worker, agent) = (hub.worker().root(name).start(), hub.agent());
    agent.sh("true");
    (worker, agent)
}

pub(crate) fn hooks() {
    let hub = Hub::start();
    let (_worker, plain) = seat(&hub, "plain", &json!({}), false);
    let (mut ours, mut floor, bash) = (Connection::to(&hub), Connection::to(&hub), require("bash"));
    let (echo, read) = (("shell", json!({"command": "echo ok"})), ("read_file", json!({"path": "file"})));
    let never = json!([{"command": "exit 2", "matcher": "^(Delete|rm )"}]);
    let unmatched = json!({"preToolUse": never, "postToolUse": never, "beforeShellExecution": never, "afterShellExecution": never});
    let (_worker, agent) = seat(&hub, "unmatched", &unmatched, true);
    for (tool, input) in [&echo, &read] {
        let work = format!("`{tool}` past 4 hooks that do not match");
        SPACED.compare(
            &work,
            || drop(ours.call(&agent.id, tool, input)),
            "the same with no hooks",
            || drop(floor.call(&plain.id, tool, input)),
        );
    }
    for (event, of_team, (tool, input)) in [
        ("beforeShellExecution", false, &echo),
        ("preToolUse", true, &echo),
        ("beforeReadFile", true, &read),
        ("postToolUse", false, &read),
    ] {
        let (_worker, agent) = seat(&hub, event, &json!({event: [{"command": ALLOW}]}), of_team);
        let work =
            format!("`{tool}` with a `{event}` hook of the {}", if of_team { "team" } else { "project" });
        let both = || {
            hub.command(&bash).env("LANG", "C.UTF-8").args(["-c", ALLOW]).succeed();
            floor.call(&plain.id, tool, input);
        };
        SPACED.compare(
            &work,
            || drop(ours.call(&agent.id, tool, input)),
            "no hooks, plus the hook run locally",
            both,
        );
    }
}

pub(crate) fn mcp() {
    let hub = Hub::start();
    hub.write(
        "work/.cursor/mcp.json",
        json!({"mcpServers": {"near": {"command": binary("fixture"), "args": ["mcp", "well"]}}}).to_string(),
    );
    hub.write("work/small", "x".repeat(4 << 10));
    hub.write("work/large", format!("{}\n", "x".repeat(63)).repeat(16 << 10));
    let (_worker, agent) = hub.seat(&["--allow-read", binary("fixture").to_str().unwrap()]);
    let (mut ours, mut floor) = (Connection::to(&hub), Connection::to(&hub));
    let mut proxy =
        hub.cli(&["mcp", "--agent", &agent.id]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut to_proxy, mut from_proxy) =
        (proxy.stdin.take().unwrap(), BufReader::new(proxy.stdout.take().unwrap()).lines());
    let route = format!("POST /mcp?agent={}", agent.id);
    for (work, schedule, tool, input) in [
        ("`echo`", SPACED, "shell", json!({"command": "echo ok"})),
        ("`read_file`, 4 KiB", SPACED, "read_file", json!({"path": "small"})),
        ("`read_file`, 1 MiB", Schedule::alternating(30), "read_file", json!({"path": "large"})),
    ] {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": input}});
        let mut direct = || drop(floor.call(&agent.id, tool, &input));
        schedule.compare(
            &format!("{work} by `/mcp`"),
            || assert_eq!(ours.json(&route, &message)["result"]["isError"], false),
            "by `/calls`",
            &mut direct,
        );
        let over_stdio = || {
            to_proxy.write_all(format!("{message}\n").as_bytes()).unwrap();
            assert_eq!(
                serde_json::from_str::<Value>(&from_proxy.next().unwrap().unwrap()).unwrap()["result"]["isError"],
                false
            );
        };
        schedule.compare(&format!("{work} by `paddock mcp`"), over_stdio, "by `/calls`", &mut direct);
    }
    let read = json!({"path": "small"});
    SPACED.compare(
        "A stdio server's tool",
        || drop(ours.call(&agent.id, "mcp__near__tell", &json!({}))),
        "`read_file`, 4 KiB",
        || drop(floor.call(&agent.id, "read_file", &read)),
    );
    drop(to_proxy);
    proxy.wait().unwrap();
}
