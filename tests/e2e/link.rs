//! The link breaks, and nobody notices.

use std::thread;
use std::time::SystemTime;

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use paddock_protocol::link::Frame;
use paddock_tests::{Api, Backend, FLEET, Hub, Origin, Relay, Run, assert_has, interpose, text, until};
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

#[test]
fn a_link_that_goes_silent_during_an_assignment_is_noticed_and_the_call_runs_once() {
    let hub = Hub::start();
    let relay = Relay::to(hub.address());
    let mut worker =
        hub.worker().args(["--endpoint", &relay.url, "--management-addr", "127.0.0.1:0"]).start();
    let probes = Api::new(&worker.says("metrics are at "), "");
    relay.refuse_new(true);
    relay.leave_half_open(false);
    let agent = hub.agent();
    agent.begin("once", json!({"command": "echo x >>count"}));
    assert_has!(agent.waits_because("waking"), "has lost its link");
    worker.says("nothing arrived on the link for 15 s");
    assert_eq!(probes.get("/readyz").is(503)["status"], "connecting");
    relay.refuse_new(false);
    assert_eq!(
        (&agent.outcome("once")["status"], hub.read("work/count")),
        (&json!("completed"), "x\n".into())
    );
}

#[test]
fn a_worker_needs_one_link_version_in_common_with_the_hub() {
    let hub = Hub::start();
    let speaking = |oldest, newest| {
        let address = interpose(hub.address(), move |frame| {
            if let Frame::Hello(hello) = frame {
                (hello.min_version, hello.max_version) = (oldest, newest);
            }
        });
        hub.worker().args(["--endpoint", &format!("http://{address}")])
    };
    for (count, (oldest, newest)) in (1..).zip([(0, 0), (7, 9)]) {
        let refused = speaking(oldest, newest).run();
        assert_eq!(refused.code, 1);
        assert_has!(
            refused.stderr,
            format!("the worker speaks link versions {oldest} to {newest}, and the hub 1 to 1")
        );
        assert_has!(hub.process.log(), format!("refused for their link version since the start: {count}"));
    }
    let _newer = speaking(1, 9).start();
    hub.agent().sh("true");
}

#[test]
fn a_worker_ignores_fields_that_it_does_not_know_and_fails_only_a_tool_that_it_does_not() {
    let hub = Hub::start();
    let newer_hub = interpose(hub.address(), |frame| match frame {
        Frame::Seat(seat) => seat.briefing = seat.briefing.replacen('{', r#"{"novelty": [1], "#, 1),
        Frame::Start(start) if start.input.contains("novel") => start.tool = "teleport".into(),
        _ => {}
    });
    let (_worker, agent) = hub.seat(&["--endpoint", &format!("http://{newer_hub}")]);
    assert_has!(agent.error("shell", json!({"command": "novel"})), "unknown_tool", "teleport");
    agent.sh("true");
}

#[test]
fn the_worker_and_its_preflight_say_when_a_proxy_refuses_or_strips_upgrades() {
    let hub = Hub::start();
    for refuses in [true, false] {
        let api = hub.api.clone();
        let proxy = Origin::serve(axum::Router::new().fallback(async move |request: Request| {
            if refuses && request.headers().contains_key(header::UPGRADE) {
                return (StatusCode::FORBIDDEN, "Blocked by policy").into_response();
            }
            let reply = api.request(Method::GET, request.uri().path()).send().await.unwrap();
            (reply.status(), reply.bytes().await.unwrap()).into_response()
        }));
        for action in ["start", "debug"] {
            let ran =
                hub.worker().args(["--endpoint", &format!("http://{}", proxy.address)]).command(action).run();
            assert_eq!(ran.code, 1, "{ran:?}");
            assert_has!(ran.stdout + &ran.stderr, "a proxy on the way blocks WebSockets");
        }
    }
}

#[test]
fn a_short_lived_token_is_reissued_through_its_file_also_after_the_hub_has_been_away_for_longer() {
    let mut hub = Hub::start();
    let (relay, agent) = (Relay::to(hub.address()), hub.agent());
    let claim = json!({"id": agent.id, "workerId": "w", "sessionToken": true});
    let issue = |hub: &Hub, route: &str| {
        let token =
            text(&hub.api.post(&format!("{FLEET}/{route}"), claim.clone()).is(200)["token"]).to_owned();
        std::fs::rename(hub.write("token.new", &token), hub.path("token")).unwrap();
        Api::new(&hub.api.url, &token)
    };
    // The hub gives a token a week. This leaves each two seconds, by the real clock.
    let shorten_lives = |hub: &Hub| {
        let end = paddock_protocol::Timestamp::from(SystemTime::now()).0 + 2000;
        let store = rusqlite::Connection::open(hub.path("hub/hub.db")).unwrap();
        store.execute("UPDATE tokens SET expires_at = ?1 WHERE expires_at > ?1", [end]).unwrap();
        move || until("they have run out", || paddock_protocol::Timestamp::from(SystemTime::now()).0 > end)
    };
    let first = issue(&hub, "claim");
    let mut worker = hub
        .worker()
        .args(["--worker-id", "w", "--auth-token-file", &hub.at("token"), "--endpoint", &relay.url])
        .start();
    agent.sh("export KEPT=yes");
    shorten_lives(&hub)();
    assert_has!(first.get(&format!("{FLEET}/w")).is(401), "expired");
    issue(&hub, "tokens");
    relay.cut();
    assert_eq!(agent.sh("echo $KEPT"), "yes");
    assert!(!worker.log().contains("expired"));

    agent.begin(
        "open",
        json!({"command": "echo x >>count; echo started; until test -e go; do sleep 0.02; done"}),
    );
    agent.output("open", "").until("\n");
    let outlive = shorten_lives(&hub);
    hub.process.kill();
    outlive();
    hub.crash_and_restart();
    worker.says("the token has expired");
    let last = issue(&hub, "tokens");
    hub.write("work/go", "");
    assert_eq!((&agent.outcome("open")["status"], agent.sh("cat count")), (&json!("completed"), "x".into()));

    agent.leave();
    assert_eq!(worker.exit_code(), 0);
    assert_eq!(last.get(&format!("{FLEET}/w")).is(401)["code"], "claim_ended");
}
