//! Follow-ups, idling, hibernation, draining and cancelling.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use paddock_tests::{Agent, FLEET, Hub, Process, Run, assert_has, marker, processes_with, until};
use serde_json::json;

use super::BACKEND;

fn hibernating_pool(window: &str) -> Hub {
    let hub = Hub::on(BACKEND, &[]);
    hub.cli(&["pools", "create", "default", "--wake-timeout", window]).succeed();
    hub
}

fn sleeper(hub: &Hub) -> Process {
    hub.worker().args(["--worker-id", "sleeper", "--idle-release-timeout", "1"]).start()
}

fn hibernate(agent: &Agent, mut worker: Process) {
    agent.end_run("finish").is(200);
    assert_eq!(worker.exit_code(), 0);
}

#[test]
fn a_follow_up_goes_to_the_same_seat_and_an_idle_worker_exits_cleanly() {
    let hub = Hub::on(BACKEND, &[]);
    let (mut worker, agent) = hub.seat(&["--idle-release-timeout", "2"]);
    let _other = hub.worker().root("other").start();
    agent.sh("export KEPT=yes");
    let first = agent.end_run("finish").is(200);
    assert_eq!([&agent.get("")["status"], &agent.get("")["awake"]["reason"]], ["IDLE", "idle_timer"]);

    // A silent foreground call keeps it, for longer than its timeout.
    assert_eq!(agent.sh("sleep 3; echo $KEPT"), "yes");
    assert_ne!(agent.latest_run()["id"], first["id"]);
    agent.end_run("finish").is(200);
    until("polling has not kept it awake", || agent.get("")["workerId"].is_null());
    assert_eq!(worker.exit_code(), 0);
}

#[test]
fn the_turn_times_out_unless_a_call_runs_even_in_the_background() {
    let hub = Hub::on(BACKEND, &[]);
    let _worker = hub.worker().start();
    let agent = Agent::create(&hub.api, json!({"turnTimeoutSeconds": 1}));
    agent.post("/calls", json!({"callId": "server", "tool": "shell", "input": {"command": "sleep 300", "background": true}})).is(202);
    let awake = agent.get("")["awake"].take();
    assert!(awake["reason"] == "background_call" && awake["untilAt"].is_string(), "{awake}");
    assert_eq!(agent.get("/calls/server?wait=2.5")["status"], "running");
    assert_eq!(agent.get("")["status"], "ACTIVE");

    agent.post("/calls/server/cancel", json!({})).is(200);
    until("the run is finished for it", || agent.latest_run()["status"] == "FINISHED");
    assert_eq!(agent.get("")["status"], "IDLE");
}

#[test]
fn a_release_lets_the_run_finish_and_the_operators_worker_stays() {
    let hub = Hub::on(BACKEND, &[]);
    let (mut worker, agent) = hub.seat(&["--shared-workspace"]);
    agent.begin("slow", json!({"command": "until test -e go; do sleep 0.01; done; echo finished"}));
    hub.api.post(&format!("{FLEET}/claims/{}/release", agent.id), json!({})).is(200);
    assert_eq!(agent.sh("echo still here"), "still here");
    agent.end_run("finish").is(200);
    hub.write("work/go", "");
    assert_eq!(agent.outcome("slow")["result"]["stdout"], "finished\n");
    until("it is free again", || hub.worker_states() == ["idle"]);
    assert!(worker.is_running() && agent.get("")["workerId"].is_null());
}

#[test]
fn files_survive_hibernation_and_a_lost_workspace_is_told_before_anything_runs() {
    let hub = hibernating_pool("600");
    let agent = hub.agent();
    for cycle in 1..=3 {
        agent.begin(&format!("write-{cycle}"), json!({"command": format!("touch file-{cycle}; ls")}));
        if cycle > 1 {
            assert_has!(agent.waits_because("waking"), "sleeper");
            let request = hub.fleet("/pending-requests")["requests"][0].take();
            assert!(
                request["claimedWorkerId"] == "sleeper" && request["wakeTimeoutMs"].as_i64() > Some(500_000),
                "{request}"
            );
        }
        let worker = sleeper(&hub);
        assert_eq!(agent.outcome(&format!("write-{cycle}"))["result"]["stdoutBytes"], cycle * 7);
        hibernate(&agent, worker);
    }

    hub.sh("cd ..; rm -r work; mkdir work");
    agent.begin("blind", json!({"command": "touch should-not-run"}));
    let _worker = sleeper(&hub);
    assert_eq!(agent.outcome("blind")["error"]["code"], "workspace_reset");
    assert_eq!(agent.sh("ls"), "");
}

#[test]
fn a_wake_that_does_not_come_goes_to_any_worker_after_the_window() {
    let hub = hibernating_pool("1");
    let (worker, agent) = (sleeper(&hub), hub.agent());
    agent.sh("true");
    let _other = hub.worker().root("other").start();
    hibernate(&agent, worker);

    let began = Instant::now();
    agent.post("/runs", json!({})).is(201);
    until("the other has it", || agent.get("")["waiting"].is_null());
    assert!(began.elapsed() >= Duration::from_millis(900));
    assert_has!(agent.error("shell", json!({"command": "true"})), "workspace_reset");
    assert_eq!(agent.sh("pwd"), hub.at("other"));
}

#[test]
fn a_drain_finishes_short_calls_interrupts_long_ones_and_takes_no_more() {
    let hub = Hub::on(BACKEND, &[]);
    let (mut worker, agent) = hub.seat(&["--drain-timeout", "6", "--shared-workspace"]);
    let long = marker();
    agent.begin("short", json!({"command": "echo started; until test -e go; do sleep 0.01; done"}));
    agent.begin("long", json!({"command": format!("echo started; sleep {long}")}));
    agent.output("long", "").until("\n");
    let began = Instant::now();
    worker.signal(Signal::SIGTERM);
    until("it is draining", || hub.worker_states() == ["draining"]);
    agent.begin("next", json!({"command": "echo elsewhere"}));
    hub.write("work/go", "");

    assert_eq!(agent.outcome("short")["result"]["exitCode"], 0);
    assert_has!(agent.outcome("long"), "cancelled", "interrupted", "started");
    assert!(
        worker.exit_code() == 0
            && began.elapsed() < Duration::from_secs(8)
            && processes_with(&long).is_empty()
    );
    assert_eq!(agent.get("/calls/next")["status"], "queued");
    let _next = hub.worker().args(["--shared-workspace"]).start();
    assert_eq!(agent.outcome("next")["result"]["stdout"], "elsewhere\n");
}

#[test]
fn an_operator_cordons_and_drains_from_the_command_line() {
    let hub = Hub::on(BACKEND, &[]);
    let mut worker = hub.worker().args(["--worker-id", "box"]).start();
    hub.cli(&["workers", "cordon", "box"]).succeed();
    let agent = hub.agent();
    assert_has!(agent.waits_because("all_busy"), "cordoned");
    assert_eq!(hub.worker_states(), ["cordoned"]);
    hub.cli(&["workers", "uncordon", "box"]).succeed();
    agent.sh("true");
    hub.cli(&["workers", "drain", "box"]).succeed();
    assert_eq!(worker.exit_code(), 0);
    agent.waits_because("no_workers");
    assert_has!(hub.cli(&["workers", "drain", "box"]).run().stderr, "no worker `box`");
}

#[test]
fn cancel_works_in_every_state_and_can_be_repeated() {
    let hub = hibernating_pool("600");
    let cancel = |agent: &Agent, call: &str| {
        for _ in 0..2 {
            agent.end_run("cancel").is(200);
        }
        assert_eq!(
            [&agent.outcome(call)["status"], &agent.latest_run()["status"]],
            ["cancelled", "CANCELLED"],
            "{call}"
        );
        assert_eq!(hub.fleet("/pending-requests")["requests"], json!([]));
    };
    let (agent, long) = (hub.agent(), marker());
    let begin = |call: &str| agent.begin(call, json!({"command": format!("echo started; sleep {long}")}));

    begin("queued");
    cancel(&agent, "queued");

    begin("spawning");
    let claim = hub
        .api
        .post(&format!("{FLEET}/claim"), json!({"id": agent.id, "workerId": "late", "sessionToken": true}))
        .is(200);
    cancel(&agent, "spawning");
    assert_eq!(
        hub.worker()
            .args(["--worker-id", "late", "--auth-token", paddock_tests::text(&claim["token"])])
            .run()
            .code,
        3
    );

    let mut worker = sleeper(&hub);
    begin("running");
    agent.output("running", "").until("\n");
    cancel(&agent, "running");
    assert!(processes_with(&long).is_empty() && worker.exit_code() == 0);

    begin("hibernated");
    agent.waits_because("waking");
    cancel(&agent, "hibernated");
}

#[test]
fn a_drain_lets_a_slow_follower_read_to_the_end() {
    let hub = Hub::on(BACKEND, &[]);
    let (mut worker, agent) = hub.seat(&[]);
    agent.begin("big", json!({"command": "head -c 60000000 /dev/zero"}));
    agent.outcome("big");
    let mut output = agent.output("big", "");
    let first = output.chunk().unwrap().unwrap().len();
    worker.signal(Signal::SIGTERM);
    worker.says("draining");
    assert_eq!(first + output.rest().len(), 60_000_000);
    assert_eq!(worker.exit_code(), 0);
}

#[test]
fn an_archive_calls_nothing_cancelled_until_the_worker_says_so() {
    let hub = Hub::on(BACKEND, &[]);
    let (worker, agent) = hub.seat(&[]);
    agent.begin("long", json!({"command": "echo started; sleep 300"}));
    agent.output("long", "").until("\n");
    worker.signal(Signal::SIGSTOP);
    agent.post("/archive", json!({})).is(200);
    assert_eq!(agent.get("/calls/long")["status"], "running");
    worker.signal(Signal::SIGCONT);
    assert_eq!(agent.outcome("long")["status"], "cancelled");
    until("the seat has ended", || hub.worker_states() == ["idle"]);
}
