//! No input makes one of this crate's parsers panic or crawl.

use std::path::Path;

use paddock_fuzz::{bytes, text};
use paddock_protocol::agents::NewAgent;
use paddock_protocol::fleet::QueueEvent;
use paddock_protocol::hooks::HookFile;
use paddock_protocol::link::{Frame, Inbox, Outbox, Start};
use paddock_protocol::mcp::{Placeholders, ServerFile, ServerSource, Transport, slug, split_tool_name};
use paddock_protocol::tools::BUILT_IN;
use paddock_protocol::{AgentId, CallId, Label, RepoUrl, Timestamp, WorkerId, config_file, json};

#[test]
fn names() {
    let urls =
        ["https://me:secret@example.com:8443/acme/shop.git/", "git@example.com:acme/shop", "acme/shop"];
    text(&urls, |url| {
        url.parse::<RepoUrl>().map(|url| (url.label(), url.slug(), url.covers(&url), url.name().len()))
    });
    text(&["size=big", "repo=acme/shop"], str::parse::<Label>);
    text(&["bc-6f1c1c0e-8a0f-4b8e-9d55-2f4f6a3c7e10"], |id| {
        (id.parse::<AgentId>(), id.parse::<CallId>(), id.parse::<WorkerId>())
    });
    text(&["mcp__docs__search"], |name| (slug(name), split_tool_name(name).is_some()));
}

#[test]
fn bodies_and_events() {
    let agent =
        r#"{"env": {"type": "pool"}, "repos": [{"url": "a/b"}], "labels": [{"key": "a", "value": "b"}]}"#;
    bytes(&[agent], json::from_slice::<NewAgent>);
    bytes(&[r#""2026-01-02T03:04:05.678Z""#], |time| {
        json::from_slice::<Timestamp>(time).map(|time| json::to_string(&time))
    });
    let request =
        r#"{"id": "bc-6f1c1c0e-8a0f-4b8e-9d55-2f4f6a3c7e10", "createdAtMs": 1, "labels": [{"key": "a"}]}"#;
    text(&[request], |data| ["created", "claimed"].map(|event| QueueEvent::decode(event, data)));
    let inputs = [
        r#"{"command": "ls", "timeoutMs": 1, "env": {"A": "b"}}"#,
        r#"{"path": "a", "edits": [{"oldText": "a", "newText": ""}]}"#,
    ];
    bytes(&inputs, |input| {
        json::from_slice(input)
            .map(|input| BUILT_IN.iter().filter(|tool| (tool.check)(&input).is_ok()).count())
    });
}

#[test]
fn hook_files() {
    let files = [
        r#"{"version": 1, "hooks": {"preToolUse": [{"command": "./a", "matcher": "(Shell|R.*)+d", "timeout": 5,}]}} // é"#,
        r#"{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "b"}]}]}}"#,
    ];
    bytes(&files, |file| config_file::parse(file).map(|document| HookFile::read(&document)));
}

#[test]
fn server_files() {
    let files = [
        r#"{"mcpServers": {"a": {"command": "${userHome}/b", "args": ["c ${env:D}"], "env": {"TOKEN": "${E:-f}"}}}}"#,
        r#"{"mcpServers": {"a": {"url": "https://me:b@example.com/${C}?key=d", "headers": {"Authorization": "Bearer e"}}}}"#,
    ];
    bytes(&files, |file| {
        let placeholders = Placeholders {
            root: Path::new("/app"),
            home: Path::new("/home"),
            variable: &|_| Some("é".into()),
        };
        for mut server in ServerFile::read(&config_file::parse(file).ok()?, ServerSource::Team).servers {
            drop((placeholders.fill(&mut server), server.secrets(), server.summary(), server.slug()));
        }
        Some(())
    });
    let file = config_file::parse(files[0].as_bytes()).unwrap();
    let Transport::Stdio(server) = ServerFile::read(&file, ServerSource::Team).servers.remove(0).transport
    else {
        panic!("it has a command")
    };
    text(&["export A=\"b c\" # d\r\nE='f'\n"], move |variables| server.clone().add_env_file(variables));
}

#[test]
fn link_messages() {
    let mut outbox = Outbox::default();
    outbox.push(Frame::Start(Start { tool: "shell".into(), input: "{}".into(), ..Start::default() }));
    bytes(&[outbox.pop().unwrap()], |message| Inbox::default().accept(message.to_vec().into()));
}
