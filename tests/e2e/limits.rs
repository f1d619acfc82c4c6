//! What keeps one caller from starving the rest, and what revoking a key ends.

use std::io::{Read, Write};
use std::net::TcpStream;

use paddock_tests::{Agent, FLEET, Hub, Run, assert_has, eventually, until};
use serde_json::json;

use super::BACKEND;

#[test]
fn a_caller_over_the_rate_is_told_when_to_return_and_others_are_served() {
    let hub = Hub::on(BACKEND, &["--rate-limit", "1"]);
    let other = hub.key("user");
    let refused =
        (0..100).map(|_| hub.api.get(&format!("{FLEET}/summary"))).find(|reply| reply.status != 200).unwrap();
    assert_eq!(
        (&refused.is(429)["code"], refused.headers.contains_key("retry-after")),
        (&json!("rate_limited"), true)
    );
    other.get("/v1/me").is(200);
}

#[test]
fn slow_large_bodies_take_only_their_owners_share_of_memory() {
    let hub = Hub::on(BACKEND, &[]);
    let (other, agent) = (hub.key("user"), hub.agent());
    let head = format!(
        "POST {} HTTP/1.1\r\nAuthorization: Bearer {}\r\nContent-Length: 8000000\r\n\r\n",
        agent.path("/calls"),
        hub.api.key
    );
    let before = hub.process.peak_mebibytes();
    let start = |_| {
        let mut socket = TcpStream::connect(hub.address()).unwrap();
        socket.write_all(&[head.as_bytes(), &vec![b' '; 7_000_000]].concat()).ok();
        socket
    };
    let (mut stalled, mut status): (Vec<_>, _) = ((0..60).map(start).collect(), [0; 12]);
    stalled.last_mut().unwrap().read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 429");
    assert!(hub.process.peak_mebibytes() < before + 250);
    Agent::create(&other, json!({}));
    drop(stalled);
    until("there is room again", || {
        agent
            .post("/calls?wait=0", json!({"tool": "shell", "input": {"command": " ".repeat(7_000_000)}}))
            .status
            != 429
    });

    let nested = format!(r#"{{"tool": "x", "input": {}}}"#, "[".repeat(1_000_000));
    assert_has!(
        hub.api.with_body(reqwest::Method::POST, &agent.path("/calls"), nested).is(400),
        "recursion limit"
    );
}

#[test]
fn an_owner_gets_no_more_than_its_quota_of_seats_and_of_the_queue() {
    let hub = Hub::on(BACKEND, &[]);
    hub.set(json!({"maxSeatsPerOwner": 1, "maxWaitingPerOwner": 2}));
    let _workers = [(); 2].map(|()| hub.worker().args(["--shared-workspace"]).start());
    let [first, second, third] = [(); 3].map(|()| hub.agent());
    assert_has!(hub.api.post("/v1/agents", json!({})).is(429), "maxWaitingPerOwner");
    assert_has!(third.waits_because("at_capacity"), "maxSeatsPerOwner");
    Agent::create(&hub.key("user"), json!({})).sh("true");

    second.end_run("cancel").is(200);
    first.sh("true");
    first.leave();
    third.sh("true");
    assert!(second.get("")["workerId"].is_null());
}

#[test]
fn revoking_a_key_closes_its_links_and_streams_and_no_others() {
    let hub = Hub::on(BACKEND, &[]);
    let revoke = |name: &str| {
        let keys = hub.on_store(&["keys", "list"]).succeed();
        let id = keys.lines().find(|line| line.contains(name)).unwrap().split(' ').next().unwrap();
        hub.on_store(&["keys", "revoke", id]).succeed();
    };
    let (of_caller, of_worker) = (hub.key("user --name its-caller"), hub.key("worker --name its-worker"));
    let mut worker = hub.worker().env("CURSOR_API_KEY", &of_worker.key).start();
    let agent = Agent::create(&of_caller, json!({}));
    agent.begin("endless", json!({"command": "while echo more; do sleep 0.02; done"}));
    let mut output = agent.output("endless", "");
    output.until("more");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| of_caller.get(&agent.path("/calls/endless?wait=100")).status);
        revoke("its-caller");
        eventually("the stream is cut", || output.chunk().err());
        assert_eq!(waiting.join().unwrap(), 401);
    });
    assert!(worker.is_running() && !worker.log().contains("lost the link"));
    revoke("its-worker");
    assert_eq!(worker.exit_code(), 3);
}

#[test]
fn small_bodies_of_unknown_length_count_as_small_once_they_have_come() {
    let hub = Hub::on(BACKEND, &[]);
    let (agent, body) = (hub.agent(), r#"{"tool": "shell", "input": {"command": "true"}}"#);
    let head = format!(
        "POST {} HTTP/1.1\r\nAuthorization: Bearer {}\r\nTransfer-Encoding: chunked",
        agent.path("/calls"),
        hub.api.key
    );
    let mut waiting = Vec::new();
    for count in 1..=20 {
        let mut socket = TcpStream::connect(hub.address()).unwrap();
        write!(socket, "{head}\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n", body.len()).unwrap();
        waiting.push(socket);
        until("the call is queued", || {
            agent.get("/calls?limit=100")["items"].as_array().unwrap().len() == count
        });
    }
}
