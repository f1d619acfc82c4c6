//! The `node` suite: the official TypeScript SDK as a client, and a real server from npm.

use std::path::PathBuf;

use paddock_tests::{Hub, Run, assert_has, binary, eventually, require};
use serde_json::json;

fn modules() -> PathBuf {
    require("mcp-server-everything").ancestors().nth(2).unwrap().to_owned()
}

#[test]
fn the_official_sdk_reaches_a_real_server_in_the_seat() {
    let hub = Hub::start();
    hub.write("work/AGENTS.md", "Use tabs.");
    hub.write(
        "work/.cursor/mcp.json",
        json!({"mcpServers": {"everything": {"command": "mcp-server-everything"}}}).to_string(),
    );
    let _workers =
        [(); 2].map(|()| hub.worker().args(["--shared-workspace", "--allow-read"]).args([modules()]).start());
    // On a loaded machine the server may take longer to start than a listing waits.
    eventually("the server's tools are known", || {
        let listed = hub
            .api
            .post("/mcp?pool=default", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}))
            .text();
        (listed.contains("mcp__everything__echo") && hub.api.get("/v1/agents").is(200)["items"] == json!([]))
            .then_some(())
    });

    let mut client = hub.typescript("mcp-client.mts", &modules());
    client.arg(binary("paddock")).args([&hub.api.url, &hub.api.key]);
    assert_eq!(client.succeed(), "done");
}

#[test]
fn the_hub_calls_a_real_server_over_http() {
    let hub = Hub::start();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut server = hub
        .command("node")
        .arg(require("mcp-server-everything"))
        .arg("streamableHttp")
        .env("PORT", port.to_string())
        .start();
    server.says("listening on port");
    hub.key("admin")
        .put("/v1/team/mcp-servers/far", json!({"url": format!("http://127.0.0.1:{port}/mcp")}))
        .is(200);
    let (_worker, agent) = hub.seat(&[]);
    assert_has!(agent.result("mcp__far__echo", json!({"message": "hello"})), "Echo: hello");
    assert_has!(agent.tools().join(" "), "mcp__far__echo");
}
