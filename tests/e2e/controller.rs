//! The controller against a Paddock hub.

use std::collections::{BTreeMap, BTreeSet};

use nix::sys::signal::Signal;
use paddock_tests::{
    Agent, Api, FLEET, Hub, Run, assert_has, binary, eventually, processes_with, text, until,
};
use serde_json::{Value, json};

use super::BACKEND;

/// Starts a worker on a directory of its own.
const WORKER: &str = "mkdir -p $STAGE/roots/$CURSOR_AGENT_WORKER_ID; exec worker --pool --worker-dir $STAGE/roots/$CURSOR_AGENT_WORKER_ID start";
const COUNT: &str = "echo $CURSOR_AGENT_WORKER_ID >>$STAGE/spawned";

fn teardown(hub: &Hub) -> String {
    hub.script(
        "teardown",
        "echo $PADDOCK_TEARDOWN_REASON $CURSOR_AGENT_WORKER_ID ${CURSOR_API_KEY:-} >>$STAGE/torn-down",
    )
}

fn lines(hub: &Hub, name: &str) -> Vec<String> {
    hub.read(name).lines().map(str::to_owned).collect()
}

fn pool(hub: &Hub) -> Value {
    hub.fleet("/pools")["pools"][0].take()
}

/// The variables that a hook saved with `env`.
fn hook_variables(hub: &Hub, name: &str) -> BTreeMap<String, String> {
    until("the hook has run", || hub.path(name).exists());
    let saved = lines(hub, name);
    saved
        .iter()
        .filter_map(|line| line.split_once('='))
        .filter(|(name, _)| name.starts_with("CURSOR_"))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

#[test]
fn the_hook_gets_the_whole_environment_and_a_join_token_that_does_little() {
    let hub = Hub::on(BACKEND, &[]);
    let spawn =
        hub.script("spawn", "set -x; : $CURSOR_API_KEY; env >$STAGE/draft; mv $STAGE/draft $STAGE/env");
    let mut controller = hub.controller(&["--pool", "other", "--pool", "gpu", "--spawn", &spawn]);
    let repos = json!([{"url": "https://example.com/acme/shop"}, {"url": "example.com/acme/docs"}]);
    let (agent, bystander) = (
        Agent::create(
            &hub.key("user --user dev@example.com"),
            json!({"env": {"type": "pool", "name": "gpu"}, "repos": repos}),
        ),
        hub.agent(),
    );

    let mut variables = hook_variables(&hub, "env");
    let token = Api::new(&hub.api.url, &variables.remove("CURSOR_API_KEY").unwrap());
    assert!(variables.remove("CURSOR_WORKER_NAME").unwrap().starts_with("gpu-"));
    let expected = json!({
        "CURSOR_AGENT_WORKER_ID": agent.get("")["workerId"], "CURSOR_POOL": "gpu", "CURSOR_API_URL": hub.api.url, "CURSOR_API_ENDPOINT": hub.api.url,
        "CURSOR_REQUEST_ID": agent.id, "CURSOR_BC_ID": agent.id, "CURSOR_USER_ID": "2", "CURSOR_USER_EMAIL": "dev@example.com",
        "CURSOR_REPO_URL": "https://example.com/acme/shop", "CURSOR_REPO_OWNER": "acme", "CURSOR_REPO_NAME": "shop",
        "CURSOR_REPO_URLS": r#"["https://example.com/acme/shop","example.com/acme/docs"]"#,
    });
    assert_eq!(json!(variables), expected);
    controller.says("[paddock:masked]");
    bystander.waits_because("no_workers");

    assert_ne!(token.key, hub.api.key);
    token.get(&format!("{FLEET}/pending-requests")).is(403);
    token.post(&format!("{FLEET}/claim"), json!({"id": bystander.id, "workerId": "w"})).is(403);
    assert_eq!(hub.worker().env("CURSOR_API_KEY", &token.key).run().code, 3);
    token.post(&format!("{FLEET}/claims/{}/fail", agent.id), json!({"message": "no quota"})).is(200);
    assert_eq!(agent.latest_run()["error"]["message"], "no quota");
    token.get("/v1/me").is(401);
}

#[test]
fn a_session_token_or_the_key_is_passed_only_on_request() {
    for (flag, has_key) in [("--session-token", false), ("--pass-api-key", true)] {
        let hub = Hub::on(BACKEND, &[]);
        let spawn = hub.script("spawn", &format!("env >$STAGE/draft; mv $STAGE/draft $STAGE/env; {WORKER}"));
        let (_controller, agent) = (hub.controller(&["--all-pools", "--spawn", &spawn, flag]), hub.agent());
        agent.sh("true");
        let variables = hook_variables(&hub, "env");
        assert_eq!(variables.get("CURSOR_API_KEY"), has_key.then_some(&hub.api.key));
        assert_eq!(
            [
                variables.contains_key("CURSOR_AUTH_TOKEN"),
                variables.contains_key("CURSOR_AUTH_TOKEN_EXPIRES_AT")
            ],
            [!has_key; 2]
        );
        agent.leave();
        until("it has left with its claim", || processes_with(&hub.at("roots")).is_empty());
    }
}

#[test]
fn a_lease_does_not_depend_on_how_long_the_hook_lives() {
    let hub = Hub::on(BACKEND, &[]);
    let boot = hub.script("boot", &format!("sleep 1; {WORKER}"));
    let spawn = hub.script(
        "spawn",
        &format!(
            "case $CURSOR_POOL in
        detaches) {boot} >/dev/null 2>&1 & ;;
        stays) {WORKER} ;;
        idles) echo 'nothing to start' >&2 ;;
        fails) date +%s%N >>$STAGE/attempts; echo 'no capacity in this zone' >&2; exit 1 ;;
        esac"
        ),
    );
    let names = ["detaches", "stays", "idles", "fails"];
    let _patient =
        hub.controller(&["--spawn", &spawn, "--pool", "detaches", "--pool", "stays", "--pool", "fails"]);
    let _hasty = hub.controller(&["--spawn", &spawn, "--pool", "idles", "--spawn-timeout", "1"]);
    let [detaches, stays, idles, fails] =
        names.map(|name| Agent::create(&hub.api, json!({"env": {"type": "pool", "name": name}})));
    idles.begin("queued", json!({"command": "true"}));

    assert_has!(fails.waits_because("spawn_failed"), "no capacity in this zone");
    detaches.sh("true");
    stays.sh("true");
    assert_has!(idles.outcome("queued")["error"], "did not connect", "nothing to start");
    until("it has failed for good", || fails.latest_run()["status"] == "ERROR");
    assert_has!(hub.cli(&["why", &fails.id]).succeed(), "spawn_failed", "no capacity in this zone");

    let times: Vec<u64> = lines(&hub, "attempts").iter().map(|line| line.parse().unwrap()).collect();
    assert!(
        times.len() == 4
            && times
                .windows(2)
                .zip([1, 2, 4])
                .all(|(pair, seconds)| pair[1] - pair[0] >= seconds * 1_000_000_000),
        "{times:?}"
    );
}

#[test]
fn two_controllers_and_a_restart_never_have_more_spawns_outstanding_than_the_target() {
    let hub = Hub::on(BACKEND, &[]);
    let spawn = hub.script("spawn", "echo + >>$STAGE/ledger");
    let teardown = hub.script(
        "teardown",
        "sleep 0.2; mkdir $STAGE/done-$CURSOR_AGENT_WORKER_ID && echo - >>$STAGE/ledger; true",
    );
    let start = || {
        hub.controller(&[
            "--pool",
            "default",
            "--warm-idle",
            "5",
            "--spawn-timeout",
            "2",
            "--spawn",
            &spawn,
            "--teardown",
            &teardown,
        ])
    };
    let (mut first, _second) = (start(), start());
    until("five are starting", || lines(&hub, "ledger").len() == 5);
    first.kill();
    let _third = start();
    until("two more rounds have been tried", || {
        lines(&hub, "ledger").iter().filter(|line| *line == "+").count() >= 15
    });

    let outstanding = lines(&hub, "ledger").into_iter().scan(0, |count, line| {
        *count += if line == "+" { 1 } else { -1 };
        Some(*count)
    });
    assert_eq!(outstanding.max(), Some(5));
    assert_has!(pool(&hub)["spawnFailure"], "did not connect");
    assert_has!(hub.agent().waits_because("spawn_failed"), "did not connect");
}

#[test]
fn a_cap_holds_through_thirty_failures_and_then_serves_a_good_request() {
    let hub = Hub::on(BACKEND, &[]);
    // They end at different stages: the hook fails, the worker never comes, or the agent is archived in its seat.
    let spawn = hub.script(
        "spawn",
        &format!("case $CURSOR_REPO_NAME in exits) exit 1 ;; vanishes) ;; *) {WORKER} ;; esac"),
    );
    let _controller =
        hub.controller(&["--max-workers", "3", "--spawn", &spawn, "--teardown", &teardown(&hub)]);
    let for_repo = |name: &str| Agent::create(&hub.api, json!({"repos": [{"url": format!("acme/{name}")}]}));
    let doomed: Vec<_> =
        ["vanishes", "exits", "works"].iter().cycle().take(30).map(|name| (*name, for_repo(name))).collect();
    let good = for_repo("good");
    assert_has!(good.waits_because("at_capacity"), "3 workers");

    for (name, agent) in &doomed {
        match *name {
            "vanishes" => drop(agent.waits_because("starting")),
            "exits" => until("it has failed", || agent.get("/events").to_string().contains("spawn_failed")),
            _ => drop(agent.sh("true")),
        }
        assert!(pool(&hub)["leasedWorkerCount"].as_i64() <= Some(3));
        agent.post("/archive", json!({})).is(200);
    }
    good.sh("true");
    until("the count is that of the live leases", || pool(&hub)["leasedWorkerCount"] == 1);
    assert_eq!(
        lines(&hub, "torn-down").iter().map(|line| line.split(' ').next().unwrap()).collect::<BTreeSet<_>>(),
        ["failed", "finished", "late"].into()
    );
}

#[test]
fn a_used_warm_worker_is_replaced_at_once_and_a_lower_target_stops_no_busy_one() {
    let hub = Hub::on(BACKEND, &[]);
    let spawn = hub.script("spawn", &format!("{COUNT}; case $CURSOR_API_KEY in pdt_*) {WORKER} ;; esac"));
    let start =
        |target: &str| hub.controller(&["--pool", "default", "--warm-idle", target, "--spawn", &spawn]);
    let count = |state: &str| hub.worker_states().iter().filter(|found| *found == state).count();
    let mut controllers = [start("1"), start("1")];
    let busy: Vec<_> = (0..9).map(|_| hub.agent()).collect();
    until("nine are busy and one is idle", || (count("in_use"), count("idle")) == (9, 1));
    assert_eq!(lines(&hub, "spawned").len(), 10);

    for controller in &mut controllers {
        controller.signal(Signal::SIGTERM);
        assert_eq!(controller.exit_code(), 0);
    }
    let (_lower, racer) = std::thread::scope(|scope| {
        let (lower, racer) = (scope.spawn(|| start("0")), hub.agent());
        (lower.join().unwrap(), racer)
    });
    for agent in busy.iter().chain([&racer]) {
        assert_eq!(agent.sh("echo served"), "served");
    }
    until("none is idle", || (count("in_use"), count("idle")) == (10, 0));
    assert!(busy.iter().all(|agent| !agent.get("/events").to_string().contains("claim_ended")));
}

#[test]
fn teardown_runs_for_finished_late_and_lost_machines_also_after_a_restart() {
    let hub = Hub::on(BACKEND, &["--worker-grace", "1"]);
    let spawn = hub.script("spawn", &format!("if [ $CURSOR_REPO_NAME = late ]; then env >$STAGE/draft; mv $STAGE/draft $STAGE/env; else {WORKER}; fi"));
    let flags = ["--spawn", &spawn, "--teardown", &teardown(&hub)];
    let mut controller = hub.controller(&flags);
    let [finished, late, lost] = ["finished", "late", "lost"]
        .map(|name| Agent::create(&hub.api, json!({"repos": [{"url": format!("acme/{name}")}]})));
    finished.sh("true");
    lost.sh("true");
    let variables = hook_variables(&hub, "env");
    let [finished_id, late_id, lost_id] =
        [&finished, &late, &lost].map(|agent| text(&agent.get("")["workerId"]).to_owned());

    controller.kill();
    finished.leave();
    late.end_run("cancel").is(200);
    lost.end_run("finish").is(200);
    nix::sys::signal::kill(processes_with(&hub.at(&format!("roots/{lost_id}")))[0], Signal::SIGKILL).unwrap();
    assert_eq!(hub.worker().command("start").envs(variables).run().code, 3);

    let _controller = hub.controller(&flags);
    until("all three are torn down", || pool(&hub)["leasedWorkerCount"].is_null());
    let expected = [format!("finished {finished_id}"), format!("late {late_id}"), format!("lost {lost_id}")];
    assert_eq!(lines(&hub, "torn-down").into_iter().collect::<BTreeSet<_>>(), expected.into());
}

#[test]
fn a_hibernating_worker_is_woken_and_torn_down_only_with_its_claim() {
    let hub = Hub::on(BACKEND, &[]);
    hub.cli(&["pools", "create", "default", "--wake-timeout", "600"]).succeed();
    let spawn = hub.script("spawn", &format!("echo ${{CURSOR_WAKE:-0}} ${{CURSOR_WAKE_TIMEOUT_MS:+ms}} >>$STAGE/wakes; export CURSOR_WORKER_IDLE_RELEASE_TIMEOUT=1; {WORKER}"));
    let (_controller, agent) = (
        hub.controller(&["--spawn", &spawn, "--teardown", &teardown(&hub), "--max-workers", "1"]),
        hub.agent(),
    );
    for expected in ["1", "2"] {
        assert_eq!(agent.sh("echo x >>count; wc -l <count"), expected);
        agent.end_run("finish").is(200);
        until("it sleeps", || processes_with(&hub.at("roots")).is_empty());
    }
    assert_eq!(
        (lines(&hub, "wakes"), hub.read("torn-down")),
        (vec!["0".into(), "1 ms".into()], String::new())
    );
    agent.post("/archive", json!({})).is(200);
    until("it is torn down", || hub.read("torn-down").starts_with("finished"));
}

#[test]
fn a_burst_with_two_controllers_gives_one_spawn_for_each_request() {
    let hub = Hub::on(BACKEND, &[]);
    let spawn = hub.script("spawn", "echo $CURSOR_REQUEST_ID >>$STAGE/spawned");
    let for_shop = json!({"repos": [{"url": "example.com/acme/shop"}]});
    let _controllers =
        [0, 1].map(|_| hub.controller(&["--spawn", &spawn, "--repository", "git@example.com:acme/shop.git"]));
    let other = Agent::create(&hub.api, json!({"repos": [{"url": "example.org/acme/shop"}]}));
    let made: BTreeSet<_> = (0..100).map(|_| Agent::create(&hub.api, for_shop.clone()).id).collect();
    let spawned = eventually("all have been spawned", || {
        Some(lines(&hub, "spawned")).filter(|spawned| spawned.len() >= 100)
    });
    assert!(spawned.len() == 100 && spawned.into_iter().collect::<BTreeSet<_>>() == made);
    assert!(other.get("")["workerId"].is_null() && pool(&hub)["leasedWorkerCount"] == 100);
}

#[test]
fn a_worker_that_cannot_serve_its_request_fails_it_with_the_reason() {
    let hub = Hub::on(BACKEND, &[]);
    let _controller = hub
        .controller(&["--spawn", &hub.script("spawn", "exec worker --pool --worker-dir $STAGE/work start")]);
    assert_has!(
        Agent::create(&hub.api, json!({"labels": [{"key": "gpu", "value": "yes"}]}))
            .waits_because("spawn_failed"),
        "started without `gpu=yes`"
    );
    hub.cli(&["exec", "--", "touch", "canary"]).succeed();
    assert_has!(hub.agent().waits_because("spawn_failed"), "canary", "--shared-workspace");
}

#[test]
fn it_has_probes_and_metrics_rides_out_the_hub_and_stops_without_its_workers() {
    let mut hub = Hub::on(BACKEND, &[]);
    let mut controller =
        hub.controller(&["--spawn", &hub.script("spawn", WORKER), "--management-addr", "127.0.0.1:0"]);
    let probes = Api::new(&controller.says("metrics are at "), "");
    probes.get("/readyz").is(200);
    hub.process.kill();
    until("it is not ready", || probes.get("/readyz").status == 503);
    hub.crash_and_restart();

    let agent = hub.agent();
    agent.sh("export KEPT=yes");
    probes.get("/readyz").is(200);
    assert_has!(
        probes.get("/metrics").text(),
        "paddock_controller_spawns_total{pool=\"default\"} 1",
        "paddock_controller_spawn_failures_total{pool=\"default\"} 0"
    );
    controller.signal(Signal::SIGINT);
    assert_eq!(controller.exit_code(), 0);
    // Its log has nowhere to go now, and a reconnect makes it write some.
    hub.crash_and_restart();
    assert_eq!(agent.sh("echo $KEPT"), "yes");
}

#[test]
fn bad_hooks_and_flags_fail_at_the_start() {
    let hub = Hub::on(BACKEND, &[]);
    let (good, plain) = (hub.script("spawn", ""), hub.write("plain", "#!/bin/sh").display().to_string());
    for (args, said) in [
        (&["--spawn", "missing"][..], "not a file"),
        (&["--spawn", &plain], "chmod +x"),
        (&["--spawn", &good, "--teardown", "missing"], "not a file"),
        (&["--spawn", &good, "--pool", "a", "--all-pools"], "--all-pools"),
        (&["--spawn", &good, "--warm-idle", "1"], "--pool"),
        (&["--spawn", &good, "--pool", "a", "--warm-idle", "1", "--session-token"], "--session-token"),
        (&["--spawn", &good, "--session-token", "--pass-api-key"], "--pass-api-key"),
    ] {
        let ran = hub.client(binary("controller")).args(args).run();
        assert!(ran.code == 2 && ran.stderr.contains(said), "{ran:?}");
    }
    assert_eq!(hub.fleet("/pools")["pools"].as_array().unwrap().len(), 1);
}

#[test]
fn a_machine_is_torn_down_only_after_its_last_hook_has_run() {
    for (flags, is_released) in [("", true), ("--idle-release-timeout 1", false)] {
        let hub = Hub::on(BACKEND, &[]);
        let slow = "--on-session-end 'sleep 0.5; echo ended >log'";
        let spawn = hub.script("spawn", &format!("exec worker --pool {slow} {flags} start"));
        let teardown = hub.script("teardown", "echo $PADDOCK_TEARDOWN_REASON $(cat log) >$STAGE/torn-down");
        let (_controller, agent) =
            (hub.controller(&["--spawn", &spawn, "--teardown", &teardown]), hub.agent());
        agent.sh("true");
        if is_released {
            agent.leave();
        } else {
            agent.end_run("finish").is(200);
        }
        assert_eq!(eventually("it is torn down", || lines(&hub, "torn-down").pop()), "finished ended");
    }
}
