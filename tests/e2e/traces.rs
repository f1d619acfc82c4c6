//! Traces, from a caller through all three binaries to a collector, and the JSON log.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use paddock_client::Client;
use paddock_protocol::TraceParent;
use paddock_tests::{
    Agent, Api, Collector, GitServer, Hub, Process, Reply, Run, assert_has, binary, block_on, text, until,
};
use reqwest::Method;
use serde_json::{Value, json};

use super::BACKEND;

type Variables = Vec<(&'static str, String)>;

fn at_once(collector: &Collector) -> Variables {
    vec![collector.variable(), ("OTEL_BSP_SCHEDULE_DELAY", "20".into())]
}

fn trace(number: u8) -> TraceParent {
    TraceParent { trace_id: number.into(), span_id: 7, is_sampled: true }
}

fn post(hub: &Hub, path: &str, trace: &str, body: &Value) -> Reply {
    Api::send(hub.api.request(Method::POST, path).header(TraceParent::HEADER, trace).json(body))
}

fn worker(hub: &Hub, variables: &Variables) -> Process {
    variables.iter().fold(hub.worker(), |worker, (name, value)| worker.env(name, value)).start()
}

fn stop(process: &mut Process) {
    process.signal(Signal::SIGTERM);
    assert_eq!(process.exit_code(), 0);
}

#[test]
fn one_trace_leads_through_queue_restart_spawn_clone_hooks_and_tool() {
    let (collector, git) = (Collector::start(), GitServer::start());
    git.commit("acme/shop", "echo file-content >file");
    let config = git.write("hub.toml", git.token_source());
    let mut hub = Hub::with_env(BACKEND, &["--config", config.to_str().unwrap()], at_once(&collector));
    hub.set(json!({"mintScmTokens": true}));
    hub.set_hooks(json!({
        "sessionStart": [{"command": "echo hook-text >&2; exit 1"}],
        "preToolUse": [{"command": r#"echo '{"permission": "allow"}' # hook-text"#}],
    }));
    hub.cli(&["pools", "create", "any"]).succeed();
    let (top, header) = (trace(1), trace(1).to_string());
    let new = json!({"env": {"type": "pool", "name": "any"}, "repos": [{"url": git.url("acme/shop")}]});
    let id = text(&post(&hub, "/v1/agents", &header, &new).is(201)["agent"]["id"]).to_owned();
    let agent = Agent { api: hub.api.clone(), id };
    let call = json!({"tool": "shell", "input": {"command": "cat file # command-text"}, "callId": "first"});
    post(&hub, &agent.path("/calls?wait=0"), &header, &call).is(202);
    collector.expect(top, &["open run", "call"]);
    hub.crash_and_restart();

    let run = hub.script(
        "run",
        "exec worker --pool --worker-dir $STAGE/work --clone-git-repos --mint-scm-token start",
    );
    let spawn = hub.script("spawn", &format!("echo $TRACEPARENT >$STAGE/given; {run} &"));
    let mut controller = hub.client(binary("controller"));
    let _controller = controller.args(["--pool", "any", "--spawn", &spawn]).envs(at_once(&collector)).start();
    assert_eq!(agent.outcome("first")["result"]["stdout"], "file-content\n");
    collector.expect(
        top,
        &[
            "open run",
            "open run/queue",
            "open run/spawn",
            "open run/spawn/start worker",
            "open run/clone",
            "open run/hook",
            "call",
            "call/tool",
            "call/tool/hook",
        ],
    );
    let spans = collector.spans();
    let named = |name: &str| spans.iter().find(|span| span.name == name).unwrap();
    assert_eq!(hub.read("given").trim(), named("spawn").place.to_string());
    assert_eq!(
        ["queue", "spawn", "tool"].map(|name| named(name).attributes["service.name"].as_str()),
        ["paddock-hub", "paddock-controller", "paddock-worker"]
    );
    assert_eq!(named("tool").attributes["gen_ai.tool.name"], "shell");
    assert_eq!(named("hook").attributes["error.type"], "hook_failed");
    assert_has!(agent.error("read_file", json!({"path": "path-text"})), "path-text");
    until("its spans have come", || {
        collector
            .spans()
            .iter()
            .filter(|span| span.attributes.values().any(|value| value == "failed"))
            .count()
            == 2
    });
    for private in ["file-content", "command-text", "hook-text", "path-text", "minted-", "pdk_", "pdt_"] {
        assert!(!collector.has_seen(private), "{private}");
    }
}

#[test]
fn mcp_the_command_line_and_the_client_pass_a_trace_on() {
    let collector = Collector::start();
    let hub = Hub::with_env(BACKEND, &[], at_once(&collector));
    let _worker = worker(&hub, &at_once(&collector));
    hub.cli(&["exec", "true"]).env("TRACEPARENT", trace(1).to_string()).succeed();
    collector.expect(trace(1), &["open run", "open run/queue", "call", "call/tool"]);

    let agent = hub.agent();
    let (route, echo) = (format!("/mcp?agent={}", agent.id), json!({"command": "echo"}));
    let mut message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "shell", "arguments": echo}});
    post(&hub, &route, &trace(2).to_string(), &message).is(200);
    message["params"]["_meta"] = json!({"traceparent": trace(3)});
    post(&hub, &route, &trace(2).to_string(), &message).is(200);
    for number in [2, 3] {
        collector.expect(trace(number), &["tools/call", "tools/call/call", "tools/call/call/tool"]);
    }

    let client = Client::connect(&hub.api.url, hub.api.key.clone()).unwrap().in_trace(Some(trace(4)));
    let handle = client.agent(agent.id.parse().unwrap());
    block_on(handle.shell("true")).unwrap();
    block_on(async { paddock_trace::within(Some(trace(5)), handle.shell("true")).await }).unwrap();
    for number in [4, 5] {
        collector.expect(trace(number), &["call", "call/tool"]);
    }
}

#[test]
fn an_exit_flushes_and_neither_a_malformed_nor_an_unsampled_parent_is_followed() {
    let collector = Collector::start();
    let variables = vec![collector.variable(), ("OTEL_BSP_SCHEDULE_DELAY", "600000".into())];
    let mut hub = Hub::with_env(BACKEND, &[], variables.clone());
    let mut worker = worker(&hub, &[variables, vec![("OTEL_SERVICE_NAME", "mine".into())]].concat());
    let agent = hub.agent();
    let unsampled = TraceParent { is_sampled: false, ..trace(1) };
    for (id, header) in [("unsampled", unsampled.to_string()), ("malformed", format!("{}x", trace(1)))] {
        let call = json!({"tool": "shell", "input": {"command": "true"}, "callId": id});
        assert_eq!(post(&hub, &agent.path("/calls?wait=60"), &header, &call).is(200)["status"], "completed");
    }
    assert!(collector.spans().is_empty());
    stop(&mut worker);
    stop(&mut hub.process);
    let spans = collector.spans();
    let of_calls: Vec<_> =
        spans.iter().filter(|span| span.attributes.contains_key("gen_ai.tool.name")).collect();
    let [tool, call] = of_calls[..] else { panic!("{of_calls:#?}") };
    assert_eq!((call.parent_id, tool.parent_id), (0, call.place.span_id));
    assert_eq!(
        [&call.attributes["gen_ai.tool.call.id"], &tool.attributes["service.name"]],
        ["malformed", "mine"]
    );
    assert!(
        collector.has_metric("paddock_hub_calls")
            && collector.has_metric("cursor_self_hosted_worker_connected")
    );
}

#[test]
fn a_hub_that_exports_nothing_still_passes_a_trace_on() {
    let collector = Collector::start();
    for off in [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
    ] {
        let mut hub = Hub::with_env(BACKEND, &[], vec![collector.variable(), (off.0, off.1.into())]);
        let (_worker, parent) =
            (worker(&hub, &at_once(&collector)), TraceParent { span_id: rand::random(), ..trace(1) });
        let call = json!({"tool": "shell", "input": {"command": "true"}});
        post(&hub, &hub.agent().path("/calls?wait=60"), &parent.to_string(), &call).is(200);
        stop(&mut hub.process);
        collector.expect(parent, &["tool"]);
        assert_eq!(hub.process.log().contains("must be `http/protobuf`"), off.1 == "grpc");
    }
    let services: BTreeSet<_> =
        collector.spans().iter().map(|span| span.attributes["service.name"].clone()).collect();
    assert_eq!(services, ["paddock-worker".to_owned()].into());
}

#[test]
fn a_collector_that_never_answers_holds_up_no_call_and_no_exit() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let variables = vec![
        ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", silent.local_addr().unwrap())),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "600000".into()),
        ("OTEL_BSP_SCHEDULE_DELAY", "1".into()),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "4".into()),
    ];
    let mut hub = Hub::with_env(BACKEND, &[], variables.clone());
    let (mut worker, agent) = (worker(&hub, &variables), hub.agent());
    let _held = silent.accept().unwrap();
    for _ in 0..20 {
        agent.sh("true");
    }
    for process in [&mut worker, &mut hub.process] {
        let began = Instant::now();
        stop(process);
        // Left to itself, the SDK would wait for five seconds for spans, and as long for metrics.
        assert!(began.elapsed() < Duration::from_secs(9));
    }
}

#[test]
fn every_line_of_each_binarys_log_can_be_json() {
    let format = ("PADDOCK_LOG_FORMAT", "json".to_owned());
    let hub = Hub::start();
    let mut serve = hub.paddock(["serve", "--listen", "127.0.0.1:0", "--data-dir", &hub.at("other")]);
    let mut controller = hub.client(binary("controller"));
    controller.args(["--spawn", &hub.script("spawn", "true")]);
    for (command, words) in [
        (&mut serve, "listening on"),
        (&mut controller, "controlling workers"),
        (&mut hub.worker().command("start"), "connected to"),
        (hub.worker().command("start").env("CURSOR_API_KEY", "wrong"), r#""level":"ERROR""#),
    ] {
        let mut process = command.envs([format.clone()]).start();
        process.says(words);
        process.kill();
        for line in process.log().lines() {
            let line: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
            assert!(["timestamp", "level", "message"].iter().all(|field| line[field].is_string()), "{line}");
        }
    }
    let refused = hub.worker().env(format.0, "xml").run();
    assert_eq!(refused.code, 2);
    assert_has!(refused.stderr, "PADDOCK_LOG_FORMAT must be `text` or `json`");
}
