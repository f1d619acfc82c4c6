//! Running a hub for long: retention, backups, absences, newer stores and full disks.

use nix::sys::signal::Signal;
use paddock_tests::{Agent, Api, Backend, Hub, Run, assert_has, eventually, until};
use serde_json::json;

#[test]
fn old_results_and_agents_go_and_an_old_call_is_still_not_run_again() {
    let backends = [Some(Backend::Sqlite), cfg!(feature = "postgres").then_some(Backend::Postgres)];
    for backend in backends.into_iter().flatten() {
        let hub = Hub::on(backend, &["--retention", "1"]);
        let (_worker, agent) = hub.seat(&[]);
        let call = || {
            agent
                .post(
                    "/calls",
                    json!({"tool": "shell", "input": {"command": "echo x >>count"}, "callId": "once"}),
                )
                .is(200)
        };
        let expired =
            eventually("the result has expired", || Some(call()).filter(|call| call["result"].is_null()));
        assert_eq!(
            (&expired["status"], &expired["notices"][0]["code"]),
            (&json!("completed"), &json!("result_expired"))
        );
        until("the timeline is empty", || agent.timeline().is_empty());
        assert_eq!(agent.sh("cat count"), "x");
        agent.leave();
        until("the agent is gone", || hub.api.get(&agent.path("")).status == 404);
    }
}

#[test]
fn a_backup_of_a_running_hub_restores_with_its_secrets() {
    let hub = Hub::start();
    hub.api.put("/v1/me/secrets/KEPT", json!({"value": "a kept secret"})).is(200);
    let (_worker, agent) = hub.seat(&[]);
    let result = agent.call("shell", json!({"command": "echo kept"}));
    agent.begin("busy", json!({"command": "sleep 60"}));
    assert_has!(hub.on_store(&["backup", &hub.at("whole")]).succeed(), "with the encryption key");
    assert_has!(hub.on_store(&["backup", &hub.at("whole")]).run().stderr, "name a new directory");
    hub.on_store(&["backup", "--without-key", &hub.at("keyless")]).succeed();
    assert_has!(hub.paddock(["backup", "other", "--data-dir", "missing"]).run().stderr, "no hub's store");

    let serve = |dir: &str| hub.paddock(["serve", "--listen", "127.0.0.1:0", "--data-dir", &hub.at(dir)]);
    assert_has!(serve("keyless").run().stderr, "encrypted with another key");
    let mut restored = serve("whole").start();
    let api = Api::new(&restored.says("listening on "), &hub.api.key);
    assert_eq!(api.get("/v1/me/secrets").is(200)["items"][0]["name"], "KEPT");
    let agent = Agent { api, id: agent.id };
    assert_eq!(agent.outcome(paddock_tests::text(&result["callId"])), result);
    assert_eq!(agent.outcome("busy")["status"], "unknown");
}

#[test]
fn a_store_from_a_newer_version_is_refused_untouched() {
    let mut hub = Hub::start();
    hub.process.kill();
    rusqlite::Connection::open(hub.path("hub/hub.db"))
        .unwrap()
        .execute("INSERT INTO migrations VALUES (999)", [])
        .unwrap();
    let before = std::fs::read(hub.path("hub/hub.db")).unwrap();
    assert_has!(
        hub.on_store(&["serve", "--listen", "127.0.0.1:0"]).run().stderr,
        "format 999",
        "upgrade Paddock"
    );
    assert!(std::fs::read(hub.path("hub/hub.db")).unwrap() == before);
}

#[test]
fn a_lease_does_not_run_out_while_the_hub_is_away() {
    let mut hub = Hub::start();
    let spawn =
        hub.script("spawn", "until test -e $STAGE/go; do sleep 0.02; done; exec worker --pool --wait start");
    let (_controller, agent) = (hub.controller(&["--spawn", &spawn, "--spawn-timeout", "2"]), hub.agent());
    agent.waits_because("starting");
    until("the hook runs", || hub.path("pids").exists());
    hub.process.signal(Signal::SIGSTOP);
    let away_since = std::time::Instant::now();
    until("the lease would have run out", || away_since.elapsed().as_secs() >= 3);
    hub.crash_and_restart();
    hub.write("go", "");
    agent.sh("true");
    assert!(!agent.timeline().contains("spawn_failed"));
}

#[cfg(feature = "namespaces")]
#[test]
fn a_full_disk_gives_an_error_and_loses_nothing() {
    let (stage, key) = (paddock_tests::Stage::default(), format!("pdk_{}", "k".repeat(43)));
    let script = format!(
        "mount -t tmpfs -o size=8m small ../outside; head -c 6M /dev/zero >../outside/filler
         exec {} serve --listen 127.0.0.1:0 --data-dir ../outside/hub --bootstrap-keys-file {}",
        paddock_tests::binary("paddock").display(),
        stage.write("keys", format!("admin {key}")).display()
    );
    let mut hub =
        stage.command(paddock_tests::require("unshare")).args(["-rm", "sh", "-ec", &script]).start();
    let (api, inside) = (
        Api::new(&hub.says("listening on "), &key),
        format!("/proc/{}/root{}", hub.pid(), stage.at("outside")),
    );
    let create = || api.post("/v1/agents", json!({}));
    let (made, refused) =
        (0..1000).map(|_| create()).enumerate().find(|(_, reply)| reply.status != 201).unwrap();
    assert_eq!(refused.is(503)["error"]["code"], "disk_full");
    let count = || api.get("/v1/agents?limit=100").is(200)["items"].as_array().unwrap().len();
    assert_eq!(count(), made);
    std::fs::remove_file(format!("{inside}/filler")).unwrap();
    create().is(201);
    assert_eq!(count(), made + 1);
    stage.sh(&format!("cp {inside}/hub/hub.db {inside}/hub/hub.db-wal ."));
    let check = rusqlite::Connection::open(stage.path("work/hub.db")).unwrap().query_row(
        "PRAGMA integrity_check",
        [],
        |row| row.get::<_, String>(0),
    );
    assert_eq!(check.unwrap(), "ok");
}
