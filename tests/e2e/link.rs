//! The link breaks, and nobody notices.

use std::thread;

use paddock_tests::{Backend, Hub, Relay, assert_has, until};
use reqwest::Method;
use serde_json::json;

#[test]
fn a_result_that_was_lost_on_the_way_is_delivered_and_not_made_again() {
    let hub = Hub::start();
    let relay = Relay::to(hub.address());
    let (_worker, agent) = hub.seat(&["--endpoint", &relay.url]);
    agent.sh("true");
    relay.swallow_uploads();
    agent.begin("once", json!({"command": "echo x >>count; echo done"}));
    until("it has run", || !hub.read("work/count").is_empty());
    assert_eq!(agent.get("/calls/once")["status"], "running");
    relay.cut();
    assert_eq!(agent.outcome("once")["result"]["stdout"], "done\n");
    assert_eq!(hub.read("work/count"), "x\n");
}

#[test]
fn streams_in_both_directions_have_no_gap_and_no_repeat_across_cuts() {
    let hub = Hub::start();
    let relay = Relay::to(hub.address());
    let (_worker, agent) = hub.seat(&["--endpoint", &relay.url]);
    let sent: Vec<u8> = (0..4_000_000u32).flat_map(|number| format!("{number}\n").into_bytes()).collect();
    agent.begin("echo", json!({"command": "cat", "stdin": true}));
    let (mut output, mut received, mut cuts) = (agent.output("echo", ""), Vec::new(), 0);
    thread::scope(|scope| {
        scope.spawn(|| {
            hub.api.with_body(Method::POST, &agent.path("/calls/echo/input?close=true"), sent.clone()).is(200)
        });
        while let Some(chunk) = output.chunk().unwrap() {
            received.extend(chunk);
            if received.len() > (cuts + 1) * 5_000_000 && cuts < 4 {
                relay.cut();
                cuts += 1;
            }
        }
    });
    assert!(cuts == 4 && received == sent, "{cuts} cuts, {} of {} bytes", received.len(), sent.len());
}

#[test]
fn calls_and_cancels_wait_for_a_worker_that_is_briefly_away() {
    let hub = Hub::start();
    let relay = Relay::to(hub.address());
    let (_worker, agent) = hub.seat(&["--endpoint", &relay.url]);
    agent.begin("long", json!({"command": "echo started; sleep 300"}));
    agent.output("long", "").until("\n");
    relay.set_closed(true);
    agent.waits_because("waking");
    agent.begin("next", json!({"command": "echo ran"}));
    agent.post("/calls/long/cancel", json!({})).is(200);
    relay.set_closed(false);
    assert_eq!(agent.outcome("next")["result"]["stdout"], "ran\n");
    assert_eq!(agent.outcome("long")["status"], "cancelled");
}

#[test]
fn a_second_process_under_one_id_fences_the_first() {
    let hub = Hub::start();
    let (mut first, agent) = hub.seat(&["--worker-id", "twin"]);
    agent.begin("open", json!({"command": "echo x >>count; echo started; sleep 300"}));
    agent.output("open", "").until("\n");

    let stranger =
        hub.worker().args(["--worker-id", "twin"]).env("CURSOR_API_KEY", hub.key("worker").key).run();
    assert_eq!(stranger.code, 3, "{stranger:?}");
    assert_has!(
        hub.worker().args(["--worker-id", "twin"]).pool(Some("other")).run().stderr,
        "belongs to pool `default`"
    );
    assert_eq!(agent.get("/calls/open")["status"], "running");

    let _second = hub.worker().args(["--worker-id", "twin"]).start();
    assert_eq!(first.exit_code(), 1);
    assert_has!(first.log(), "another process");
    assert_eq!(agent.outcome("open")["status"], "unknown");
    assert_eq!(agent.sh("cat count"), "x");
}

#[test]
fn a_worker_that_was_given_up_is_refused_when_it_returns() {
    let hub = Hub::on(Backend::Sqlite, &["--worker-grace", "1"]);
    let relay = Relay::to(hub.address());
    let (mut worker, agent) = hub.seat(&["--endpoint", &relay.url]);
    agent.begin("open", json!({"command": "echo started; until test -e go; do sleep 0.01; done"}));
    agent.output("open", "").until("\n");
    relay.set_closed(true);
    let lost = agent.outcome("open");
    hub.write("work/go", "");
    relay.set_closed(false);
    assert_eq!(worker.exit_code(), 1);
    assert_has!(worker.log(), "gave this worker up");
    assert!(lost["status"] == "unknown" && agent.get("/calls/open") == lost);
}
