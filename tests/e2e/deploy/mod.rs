//! The `deploy` suite: the files in `docs/deploy`, each run or checked by the tool that it is for.

mod chart;
mod cluster;
mod kubelet;

use std::path::PathBuf;

use paddock_tests::{Hub, Run, Stage, assert_has, binary, processes_with, repository, require, until};
use serde_json::json;

fn deploy_file(name: &str) -> PathBuf {
    repository().join("docs/deploy").join(name)
}

/// PATH as it is where Paddock is installed, with `first` ahead of it.
fn installed_path(first: &str) -> String {
    format!("{first}:{}:{}", binary("").display(), std::env::var("PATH").unwrap())
}

#[test]
fn the_process_hooks_give_each_agent_a_directory_and_remove_it() {
    let hub = Hub::start();
    let mut controller = hub.client(binary("controller"));
    controller
        .arg("--spawn")
        .arg(deploy_file("hooks/process-spawn.sh"))
        .arg("--teardown")
        .arg(deploy_file("hooks/process-teardown.sh"));
    let _controller =
        controller.env("PATH", installed_path("/bin")).env("PADDOCK_MACHINES", hub.path("outside")).start();
    for _ in 0..2 {
        assert_eq!(hub.cli(&["exec", "--", "sh", "-c", "ls; mkdir -m0 left"]).succeed(), "");
    }
    until("both machines are gone", || {
        hub.sh("ls ../outside").is_empty() && processes_with(&hub.at("outside")).is_empty()
    });
}

#[test]
fn a_script_written_for_cursor_works_through_the_shim() {
    let hub = Hub::start();
    let spawn = hub.script("spawn", "exec agent worker --pool \"$CURSOR_POOL\" --worker-dir $STAGE/work --idle-release-timeout 600 start --verbose");
    let agent = || {
        let mut agent = hub.client(deploy_file("agent"));
        agent.env("PATH", installed_path(deploy_file("").to_str().unwrap()));
        agent
    };
    let mut controller = agent().args(["worker", "controller", "--spawn", &spawn, "--pool", "gpu"]).start();
    controller.says("controlling workers");
    assert_eq!(hub.cli(&["exec", "--pool", "gpu", "--", "echo", "served"]).succeed(), "served");
    assert_eq!(agent().arg("login").run().code, 2);
}

/// No Docker engine can run here, so a stand-in notes what it is asked.
#[test]
fn the_docker_hooks_make_wake_and_remove_one_container_and_keep_the_token_out_of_its_arguments() {
    let stage = Stage::default();
    stage.script("docker", "echo \"$*\" >>$STAGE/asked");
    let run = |hook: &str, wake: &str| {
        let mut hook = stage.command(deploy_file(hook));
        hook.envs([
            ("CURSOR_AGENT_WORKER_ID", "w1"),
            ("CURSOR_POOL", "gpu"),
            ("CURSOR_API_KEY", "the-token"),
            ("PADDOCK_IMAGE", "image"),
            ("CURSOR_WAKE", wake),
        ]);
        hook.env("PATH", installed_path(&stage.at(""))).succeed();
    };
    run("hooks/docker-spawn.sh", "");
    run("hooks/docker-spawn.sh", "1");
    run("hooks/docker-teardown.sh", "");
    let asked = stage.read("asked");
    assert_has!(
        asked,
        "run --detach --name paddock-w1 ",
        "--env CURSOR_API_KEY ",
        " image worker --pool gpu ",
        "\nstart paddock-w1\nrm --force --volumes paddock-w1\n"
    );
    assert!(!asked.contains("the-token"));
}

#[test]
fn systemd_accepts_the_units() {
    let stage = Stage::default();
    for name in ["paddock-hub.service", "paddock-worker.service", "paddock-controller.service"] {
        let unit = std::fs::read_to_string(deploy_file("systemd").join(name)).unwrap();
        let unit = stage.write(name, unit.replace("/usr/local/bin/", binary("").to_str().unwrap()));
        let ran = stage.command(require("systemd-analyze")).arg("verify").arg(unit).run();
        assert!(ran.code == 0 && !ran.stderr.contains(name), "{ran:?}");
    }
}

#[test]
fn the_alerts_fire_when_they_should() {
    let stage = Stage::default();
    stage
        .command(require("promtool"))
        .args(["check", "rules"])
        .arg(deploy_file("prometheus/alerts.yaml"))
        .succeed();
    stage
        .command(require("promtool"))
        .args(["test", "rules"])
        .arg(repository().join("tests/deploy/alerts.yaml"))
        .succeed();
}

#[test]
fn promtool_accepts_the_dashboards_expressions() {
    let (stage, queries) = (Stage::default(), crate::metrics::dashboard_queries());
    let rules: Vec<_> = (0..)
        .zip(queries)
        .map(|(number, query)| json!({"record": format!("panel{number}"), "expr": query}))
        .collect();
    let file = stage.write("rules.json", json!({"groups": [{"name": "panels", "rules": rules}]}).to_string());
    let said = stage.command(require("promtool")).args(["check", "rules"]).arg(file).succeed();
    assert_has!(said, format!("{} rules found", rules.len()));
}
