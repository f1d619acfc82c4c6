//! The worker's command line, preflight, probes and metrics.

use paddock_tests::{Agent, Api, Hub, Relay, Run, assert_has, binary, text, until};
use serde_json::{Value, json};

use paddock_tests::Origin;

fn debug(hub: &Hub, args: &[&str]) -> (i32, Value) {
    let ran = hub.client(binary("worker")).args(args).arg("--json").run();
    (ran.code, serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}")))
}

#[test]
fn options_go_before_or_after_the_action() {
    let hub = Hub::start();
    for (args, pool) in [
        (&["--pool", "gpu", "--label", "a=1", "debug", "--label", "b=2"][..], "gpu"),
        (&["--label", "a=1", "--label", "b=2", "--pool", "debug"], "default"),
        (&["debug", "--label=a=1", "--label=b=2", "--pool"], "default"),
        (&["--label", "a=1", "--pool", "start", "debug", "--label", "b=2"], "start"),
        (&["--single-use", "--pool-name", "old", "debug", "--label", "a=1", "--label", "b=2"], "old"),
    ] {
        let (code, report) = debug(&hub, args);
        assert_eq!(
            (code, text(&report["worker"]["pool"]), report["worker"]["labels"].as_array().unwrap().len()),
            (0, pool, 2),
            "{args:?}"
        );
    }
    assert_eq!(hub.fleet("")["totalCount"], 0);
    for args in [
        &["--pool", "gpu"][..],
        &["start", "--label", "a=1", "--labels-file", "f"],
        &["start", "--auth-token", "t", "--auth-token-file", "f"],
        &["start", "--egress", "none,a.test"],
    ] {
        assert_eq!(hub.client(binary("worker")).args(args).run().code, 2, "{args:?}");
    }
}

#[test]
fn labels_files_are_read_as_people_save_them() {
    let hub = Hub::start();
    let wide: Vec<u8> =
        "\u{feff}{\"zone\": [\"é\", \"b\"]}\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [
        &wide[..],
        "\u{feff}zone = ['é', 'b']\r\n".as_bytes(),
        "{ // mine\n\"zone\": [\"é\", \"b\",], }".as_bytes(),
    ] {
        let file = hub.write("labels", content);
        let (_, report) = debug(&hub, &["--pool", "--labels-file", file.to_str().unwrap(), "debug"]);
        assert_eq!(
            report["worker"]["labels"],
            json!([{"key": "zone", "value": "é"}, {"key": "zone", "value": "b"}])
        );
    }
    let ran = hub.worker().env("CURSOR_WORKER_LABELS_FILE", hub.write("labels", "{\"zone\": \n")).run();
    assert!(ran.code == 2 && ran.stderr.contains("labels`: malformed JSON"), "{ran:?}");
}

#[test]
fn the_preflight_fails_where_starting_would() {
    let hub = Hub::start();
    let failed = |args: &[&str]| {
        let (code, report) = debug(&hub, &[&["debug"], args].concat());
        let checks = report["checks"].as_array().unwrap().iter().filter(|check| check["ok"] == false);
        (
            code,
            checks
                .map(|check| format!("{}: {}", text(&check["name"]), text(&check["detail"])))
                .collect::<Vec<_>>()
                .join("\n"),
        )
    };
    assert_eq!(failed(&["--pool"]), (0, String::new()));
    assert!(matches!(failed(&[]), (3, said) if said.contains("credential: ") && said.contains("personal")));
    assert!(matches!(failed(&["--pool", "--worker-dir", "missing"]), (2, said) if said.contains("missing")));

    let server = Origin::serve(axum::Router::new().fallback(async || "no upgrades here"));
    let blocked = format!("http://{}", server.address);
    assert_has!(failed(&["--pool", "--endpoint", &blocked]).1, "link: ", "blocks WebSockets");
    assert_has!(hub.worker().args(["--endpoint", &blocked]).run().stderr, "blocks WebSockets");
}

#[test]
fn verbose_shows_roots_repository_labels_and_urls() {
    let hub = Hub::start();
    hub.sh("git init -q; git remote add origin https://example.com/acme/shop");
    assert_has!(
        hub.worker().args(["--verbose"]).start().log(),
        hub.at("work"),
        "repo=acme/shop at https://example.com/acme/shop",
        format!("URL: {}", hub.api.url)
    );
}

#[test]
fn probes_and_metrics_follow_the_worker() {
    let hub = Hub::start();
    let relay = Relay::to(hub.address());
    let mut worker =
        hub.worker().args(["--management-addr", "127.0.0.1:0", "--endpoint", &relay.url]).start();
    let probes = Api::new(&worker.says("metrics are at "), "");
    let metric = |name: &str| {
        let all = probes.get("/metrics").text();
        all.lines()
            .find_map(|line| {
                line.strip_prefix("cursor_self_hosted_worker_")?
                    .strip_prefix(name)?
                    .strip_prefix(' ')?
                    .parse::<u64>()
                    .ok()
            })
            .unwrap_or_else(|| panic!("no {name} in {all}"))
    };
    until("it is ready", || probes.get("/readyz").status == 200 && metric("last_activity_unix_seconds") > 0);
    assert_eq!(
        probes.get("/readyz").json(),
        json!({"status": "ok", "connected": true, "claimed": false, "draining": false, "spent": false})
    );
    assert_eq!(
        [
            "connected",
            "session_active",
            "connect_attempts_total",
            "connect_retry_total",
            "connect_failures_total"
        ]
        .map(metric),
        [1, 0, 1, 0, 0]
    );
    let ends = || {
        [
            "stream_end",
            "stream_error",
            "session_closed",
            "session_error",
            "connection_timeout",
            "session_aborted",
        ]
        .map(|reason| metric(&format!("session_ends_total{{reason=\"{reason}\"}}")))
    };
    assert_eq!(ends(), [0; 6]);

    relay.set_closed(true);
    until("a dial has failed", || metric("connect_failures_total") > 0);
    assert!(
        probes.get("/readyz").is(503)["connected"] == false
            && metric("connected") == 0
            && ends().iter().sum::<u64>() == 1
    );
    relay.set_closed(false);

    let agent = Agent::create(&hub.api, json!({}));
    agent.begin("long", json!({"command": "echo started; sleep 300"}));
    agent.output("long", "").until("\n");
    assert!(
        probes.get("/readyz").is(503)["claimed"] == true
            && metric("session_active") == 1
            && metric("connect_retry_total") > 0
    );
    worker.signal(nix::sys::signal::Signal::SIGHUP);
    until("it says that it drains", || probes.get("/readyz").is(503)["draining"] == true);
    probes.get("/healthz").is(200);
}

#[test]
fn a_token_file_is_read_again_for_each_connection() {
    let hub = Hub::start();
    let relay = Relay::to(hub.address());
    let [old, new] = [0, 1].map(|_| hub.key("worker --service-account fleet").key);
    let file = hub.write("token", &old);
    let (mut worker, agent) =
        hub.seat(&["--auth-token-file", file.to_str().unwrap(), "--endpoint", &relay.url]);
    agent.sh("export KEPT=yes");
    hub.on_store(&["keys", "revoke", &old]).succeed();
    relay.cut();
    worker.says("revoked");
    hub.write("token", new + "\n");
    assert_eq!(agent.sh("echo $KEPT"), "yes");
}
