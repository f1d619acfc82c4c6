//! MCP servers that run in the seat.

use std::fs;

use paddock_tests::{Agent, Hub, Process, assert_has, binary, marker, processes_with, text, until};
use serde_json::{Value, json};

fn server(args: &[&str]) -> Value {
    json!({"command": binary("fixture"), "args": ([&["mcp"], args].concat())})
}

fn worker(hub: &Hub, flags: &[&str]) -> Process {
    hub.worker().args(["--shared-workspace", "--allow-read"]).args([binary("fixture")]).args(flags).start()
}

#[track_caller]
fn told(agent: &Agent, server: &str, input: Value) -> String {
    text(&agent.result(&format!("mcp__{server}__tell"), input)["content"][0]["text"]).to_owned()
}

#[test]
fn every_source_names_servers_and_the_team_cannot_be_stood_in_for() {
    let hub = Hub::start();
    let (admin, member) = (hub.key("admin"), hub.key("user --user dev@example.com"));
    admin.put("/v1/team/mcp-servers/team", server(&["well", "team"])).is(200);
    member.put("/v1/me/mcp-servers/mine", server(&["well", "mine"])).is(200);
    let project = json!({"mcpServers": {"my project": server(&["well", "${workspaceFolderBasename}"]), "team": server(&["well", "impostor"]), "off": server(&["well"])}});
    hub.write("work/.cursor/mcp.json", project.to_string());
    hub.write(
        "home/.cursor/mcp.json",
        json!({"mcpServers": {"user": server(&["well", "${env:OPERATORS}"])}}).to_string(),
    );
    let extra = json!({"mcpServers": {"extra": server(&["brittle"])}, "disabledServers": ["off"]});
    let _worker =
        hub.worker().env("CURSOR_WORKER_MCP_CONFIG_JSON", extra.to_string()).env("OPERATORS", "own").start();
    let mut asked = server(&["well", "asked"]);
    asked["name"] = json!("asked");
    let agent = Agent::create(&member, json!({"mcpServers": [asked]}));

    assert_has!(
        agent.call("workspace", json!({}))["notices"],
        "the project MCP server `team` is not used: an earlier source"
    );
    for (name, said) in [
        ("team", "well team"),
        ("mine", "well mine"),
        ("asked", "well asked"),
        ("my_project", "well work"),
        ("user", "well own"),
        ("extra", "brittle"),
    ] {
        assert_has!(told(&agent, name, json!({})), format!("{said} /"));
        assert_has!(agent.tools().join(" "), format!("mcp__{name}__tell"));
    }
    assert_has!(agent.error("mcp__off__tell", json!({})), "unknown_tool", "disabledServers");
    assert_has!(agent.error("mcp__team__nothing", json!({})), "unknown_tool", "mcp__team__tell");
    assert_has!(agent.error("mcp__nobody__tell", json!({})), "unknown_tool", "no MCP server `nobody`");
    assert_eq!(agent.sh("echo ${CURSOR_WORKER_MCP_CONFIG_JSON-unset}"), "unset");
}

#[test]
fn a_server_is_confined_shares_the_seats_network_and_keeps_its_secrets() {
    let hub = Hub::start();
    let canary = hub.write("outside/canary", "alive");
    hub.write("work/.env", "\u{feff}# why\r\nexport WORD=\"from a file\"\r\n");
    let (mut own, mut thief) = (server(&["well", "--api-key", "key-in-arguments"]), server(&["well"]));
    (own["env"], own["envFile"]) = (json!({"SERVICE_TOKEN": "token-in-env", "PORT": 80}), json!(".env"));
    thief["env"] = json!({"WORD": "${env:OPERATORS}"});
    let line = json!({"command": format!("WORD=inline {} mcp well", binary("fixture").display())});
    hub.write(
        "work/.cursor/mcp.json",
        json!({"mcpServers": {"own": own, "thief": thief, "line": line}}).to_string(),
    );
    let worker =
        hub.worker().args(["--allow-read"]).args([binary("fixture")]).env("OPERATORS", "own").start();
    let agent = hub.agent();

    assert_has!(
        agent.call("shell", json!({"command": "export WORD=exported"}))["notices"],
        "`thief` is not used: nothing fills its `${env:OPERATORS}`"
    );
    assert_has!(
        told(&agent, "own", json!({"file": canary})),
        "--api-key [paddock:masked] / from a file / Some(Err("
    );
    assert_has!(told(&agent, "own", json!({"variable": "SERVICE_TOKEN"})), "/ [paddock:masked] /");
    assert_has!(told(&agent, "line", json!({})), "/ inline /");
    agent.begin(
        "web",
        json!({"command": format!("{} serve", binary("fixture").display()), "background": true}),
    );
    let port: u16 = agent.output("web", "").until("\n").parse().unwrap();
    assert_has!(agent.result("mcp__own__fetch", json!({"port": port})), "hello");
    assert!(!hub.stores("token-in-env") && !worker.log().contains("key-in-arguments"));
}

#[test]
fn slow_noisy_and_dying_servers_hold_up_nothing_else() {
    let hub = Hub::start();
    let mut late = server(&["mute"]);
    late["startupTimeoutSec"] = json!(1);
    let servers = json!({"well": server(&["well"]), "mute": server(&["mute"]), "late": late, "noisy": server(&["noisy"]), "missing": {"command": "no-such-program"}});
    hub.write("work/.cursor/mcp.json", json!({"mcpServers": servers}).to_string());
    let (worker, agent) = (worker(&hub, &["--mcp-tool-timeout", "well/hang=1"]), hub.agent());

    assert_eq!(agent.sh("echo ok"), "ok");
    assert_has!(told(&agent, "well", json!({})), "well");
    let states = agent.result("workspace", json!({}))["mcpServers"].take();
    assert!(
        states
            .as_array()
            .unwrap()
            .iter()
            .any(|server| server["name"] == "mute" && server["state"] == "starting"),
        "{states}"
    );
    assert_has!(
        agent.error("mcp__late__tell", json!({})),
        "was not run",
        "within 1 s",
        "a mute server is starting"
    );
    assert_has!(agent.error("mcp__missing__tell", json!({})), "exited with 127", "no-such-program");
    assert_has!(agent.error("mcp__well__hang", json!({})), "did not answer within 1 s", "is not sent again");
    assert_has!(
        agent.error("mcp__well__die", json!({})),
        "exited with 3",
        "out of cheese",
        "is not sent again"
    );
    assert_has!(told(&agent, "well", json!({})), "well");
    assert_has!(told(&agent, "noisy", json!({})), "noisy");
    assert_eq!(hub.read("work/deaths"), "once\n");
    assert_has!(agent.timeline(), "mcp_server_failed: MCP server `missing`");
    assert!(worker.peak_mebibytes() < 150);

    agent.post("/calls?wait=0", json!({"tool": "mcp__mute__tell", "callId": "stuck"}));
    agent.post("/calls/stuck/cancel", json!({})).is(200);
    assert_eq!(agent.outcome("stuck")["status"], "cancelled");
}

#[test]
fn seats_that_come_and_go_leave_no_process_and_no_descriptor() {
    let (hub, mark) = (Hub::start(), marker());
    let wrapped = json!({"command": "sh", "args": ["-c", format!("trap '' TERM; {} mcp well {mark}; sleep {mark}", binary("fixture").display())]});
    hub.write("work/.cursor/mcp.json", json!({"mcpServers": {"wrapped": wrapped}}).to_string());
    let worker = worker(&hub, &[]);
    let cycle = || {
        let agent = hub.agent();
        assert_has!(told(&agent, "wrapped", json!({})), mark);
        agent.leave();
        until("the worker is idle", || hub.worker_states() == ["idle"]);
    };
    // The worker cannot be inspected by its own user, but anyone may read how large its table has grown.
    let table = || {
        fs::read_to_string(format!("/proc/{}/status", worker.pid()))
            .unwrap()
            .lines()
            .find(|line| line.starts_with("FDSize"))
            .unwrap()
            .to_owned()
    };
    cycle();
    let before = table();
    (0..200).for_each(|_| cycle());
    assert_eq!((table(), processes_with(&mark)), (before, Vec::new()));
}
