//! Which worker gets which request, and what the others are told.

use paddock_tests::{Agent, FLEET, Hub, Run, assert_has, text, until};
use reqwest::Method;
use serde_json::{Value, json};

use super::BACKEND;

fn labelled(hub: &Hub, labels: &[(&str, &str)]) -> Agent {
    Agent::create(
        &hub.api,
        json!({"labels": labels.iter().map(|(key, value)| json!({"key": key, "value": value})).collect::<Vec<_>>()}),
    )
}

fn for_repos(pool: &str, urls: &[&str]) -> Value {
    json!({"env": {"type": "pool", "name": pool}, "repos": urls.iter().map(|url| json!({"url": url})).collect::<Vec<_>>()})
}

#[test]
fn each_waiting_request_has_its_own_reason_and_blocks_nobody() {
    let hub = Hub::on(BACKEND, &[]);
    hub.cli(&["pools", "create", "asleep"]).succeed();
    let _busy = hub.worker().args(["--label", "gpu=a100", "--label", "zone=east"]).start();
    let _free = hub.worker().args(["--label", "zone=west"]).start();
    labelled(&hub, &[("gpu", "a100")]).sh("true");

    let (misspelt, impossible, crowded) = (
        labelled(&hub, &[("gpu", "a1000")]),
        labelled(&hub, &[("gpu", "a100"), ("zone", "west")]),
        labelled(&hub, &[("gpu", "a100")]),
    );
    let asleep = Agent::create(&hub.api, json!({"env": {"type": "pool", "name": "asleep"}}));
    assert_eq!(labelled(&hub, &[("zone", "west")]).sh("echo served"), "served");
    assert_has!(misspelt.waits_because("no_match"), "has `gpu=a1000`", "workers have `gpu=a100`");
    assert_has!(impossible.waits_because("no_match"), "together");
    crowded.waits_because("all_busy");
    assert_has!(asleep.waits_because("no_workers"), "--pool asleep");
    assert!(asleep.get("")["waiting"]["deadlineAt"].is_string());

    assert_has!(hub.cli(&["why", &misspelt.id]).succeed(), "no_match", "gpu=a1000");
    assert_eq!(
        serde_json::from_str::<Value>(&hub.cli(&["why", &crowded.id, "--json"]).succeed()).unwrap()["reason"],
        "all_busy"
    );
    assert_has!(hub.cli(&["agents", "list"]).succeed(), "no_workers", asleep.id);
    assert_has!(hub.cli(&["workers", "list"]).succeed(), "in_use", "gpu=a100,zone=east");
    assert_has!(hub.cli(&["pools", "list"]).succeed(), "asleep");
}

#[test]
fn the_oldest_matching_request_goes_first() {
    let hub = Hub::on(BACKEND, &[]);
    let _stuck = labelled(&hub, &[("a", "2")]);
    let queue = [
        labelled(&hub, &[("b", "1")]),
        labelled(&hub, &[]),
        labelled(&hub, &[("a", "1"), ("b", "1")]),
        labelled(&hub, &[("a", "1")]),
    ];
    let _worker = hub.worker().args(["--label", "a=1", "--label", "b=1"]).start();
    for agent in &queue {
        until("the next has its turn", || hub.fleet("")["workers"][0]["activeBcId"].is_string());
        assert_eq!(hub.fleet("")["workers"][0]["activeBcId"], agent.id);
        agent.leave();
    }
}

#[test]
fn a_request_that_finds_no_worker_expires() {
    let hub = Hub::on(BACKEND, &["--request-timeout", "1"]);
    let agent = hub.agent();
    assert_has!(agent.error("list_dir", json!({})), "no worker took it");
    assert_eq!(agent.latest_run()["status"], "EXPIRED");
    assert_has!(hub.cli(&["why", &agent.id]).succeed(), "request_expired");
}

#[test]
fn repositories_narrow_the_match_unless_the_worker_takes_any() {
    let hub = Hub::on(BACKEND, &[]);
    hub.sh("git init -q; git remote add origin ssh://git@example.com:22/Acme/Shop.git; git init -q ../second; git -C ../second remote add upstream https://token@example.com/acme/docs");
    let _backed = hub
        .worker()
        .pool(Some("backed"))
        .args(["--worker-dir", &hub.at("second"), "--label", "repo=acme/manual"])
        .start();
    assert!(!hub.fleet("").to_string().contains("token@"));
    assert_has!(
        Agent::create(&hub.api, for_repos("backed", &["example.com/acme/other"])).waits_because("no_match"),
        "repo=acme/other"
    );
    for url in ["https://example.com/acme/shop", "git@example.com:acme/docs.git", "acme/manual"] {
        let agent = Agent::create(&hub.api, for_repos("backed", &[url]));
        agent.sh(&format!("test -w {}", hub.at("second")));
        agent.leave();
    }

    let two = ["example.com/a/one", "example.com/a/two"];
    let _any = hub.worker().pool(Some("any")).root("empty").start();
    for pool in ["backed", "default"] {
        assert_has!(hub.api.post("/v1/agents", for_repos(pool, &two)).is(400), "named any-repo pool");
    }
    Agent::create(&hub.api, for_repos("any", &two)).sh("true");
    Agent::create(&hub.api, for_repos("any", &two));
    assert_eq!(hub.fleet("/pending-requests?pool=any")["requests"][0]["repoUrls"], json!(two));

    let mut crowded = hub.worker();
    for _ in 0..20 {
        crowded = crowded.args(["--worker-dir", "."]);
    }
    assert_has!(crowded.run().stderr, "1 to 20 directories");
}

#[test]
fn the_teams_default_pool_yields_to_one_that_serves_the_repository() {
    let hub = Hub::on(BACKEND, &[]);
    hub.cli(&["pools", "create", "general"]).succeed();
    hub.cli(&["pools", "create", "shop", "--repo", "example.com/acme/shop"]).succeed();
    hub.key("admin").with_body(Method::PATCH, "/v1/team/settings", r#"{"defaultPool": "general"}"#).is(200);
    let pool_for = |body: Value| text(&Agent::create(&hub.api, body).get("")["env"]["name"]).to_owned();
    assert_eq!(pool_for(json!({})), "general");
    assert_eq!(pool_for(json!({"repos": [{"url": "acme/other"}]})), "general");
    assert_eq!(pool_for(json!({"repos": [{"url": "acme/shop"}]})), "shop");
    assert_eq!(pool_for(json!({"labels": [{"key": "pool", "value": "default"}]})), "default");
}

#[test]
fn a_personal_worker_serves_several_agents_of_its_owner_only() {
    let hub = Hub::on(BACKEND, &[]);
    let (owner, other) = (hub.key("user --user a@example.com"), hub.key("user --user b@example.com"));
    let mut laptop = hub
        .worker()
        .pool(None)
        .args(["--name", "laptop", "--idle-release-timeout", "1"])
        .env("CURSOR_API_KEY", &owner.key)
        .start();
    let on = |name: &str| json!({"env": {"type": "machine", "name": name}});
    assert_has!(other.post("/v1/agents", on("laptop")).is(400), "no connected machine");
    assert_has!(owner.post("/v1/agents", on("desktop")).is(400), "name=desktop");
    Agent::create(&owner, json!({})).waits_because("no_workers");

    let (first, second) = (Agent::create(&owner, on("laptop")), Agent::create(&owner, on("laptop")));
    first.begin("waits", json!({"command": "until test -e note; do sleep 0.01; done; cat note"}));
    second.sh("echo shared >draft; mv draft note");
    assert_eq!(first.outcome("waits")["result"]["stdout"], "shared\n");
    assert_eq!(hub.fleet("/pending-requests")["requests"].as_array().unwrap().len(), 1);
    hub.api.post(&format!("{FLEET}/{}/drain", text(&first.get("")["workerId"])), json!({})).is(403);

    first.end_run("finish").is(200);
    until("its idle seat has ended", || first.get("")["workerId"].is_null());
    assert!(laptop.is_running());
    assert_eq!(
        hub.cli(&["exec", "--machine", "laptop", "--", "cat", "note"])
            .env("CURSOR_API_KEY", &owner.key)
            .succeed(),
        "shared"
    );
}
