//! Keys, members, sub-tokens, settings, and the `/v1/agents` routes that need no worker.

use paddock_tests::{Agent, Api, Hub, Run, assert_has, text};
use reqwest::Method;
use serde_json::{Value, json};

use super::BACKEND;

fn patch(admin: &Api, settings: &Value) -> paddock_tests::Reply {
    admin.with_body(Method::PATCH, "/v1/team/settings", settings.to_string())
}

#[test]
fn a_sub_token_acts_for_a_member_and_never_outranks_or_outlives_its_key() {
    let hub = Hub::on(BACKEND, &[]);
    let member = hub.key("admin --user lead@example.com");
    let own = Agent::create(&member, json!({}));
    for (body, status) in [
        (json!({}), 400),
        (json!({"forUserId": 1, "forUserEmail": "a@b"}), 400),
        (json!({"forUserEmail": "nobody@example.com"}), 404),
        (json!({"forUserId": 1}), 404),
    ] {
        hub.api.post("/v1/sub-tokens", body).is(status);
    }
    let ask = json!({"forUserEmail": "LEAD@example.com"});
    let minted = hub.api.post("/v1/sub-tokens", ask.clone()).is(200);
    let token = Api::new(&hub.api.url, text(&minted["accessToken"]));
    let me = token.get("/v1/me").is(200);
    assert_eq!(
        [&me["userEmail"], &me["userId"], &me["role"]],
        [&json!("lead@example.com"), &minted["userId"], &json!("user")]
    );
    assert!(hub.api.get("/v1/me").is(200).get("userId").is_none());

    let delegated = Agent::create(&token, json!({}));
    member.get(&delegated.path("")).is(200);
    token.get(&own.path("")).is(404);
    assert_eq!(token.get("/v1/agents").is(200)["items"].as_array().unwrap().len(), 1);
    token.get("/v1/team/settings").is(403);
    for refused in [&token, &member, &hub.key("service-account --pool default")] {
        refused.post("/v1/sub-tokens", ask.clone()).is(403);
    }

    hub.on_store(&["keys", "revoke", &hub.api.key]).succeed();
    assert_has!(token.get("/v1/me").is(401), "revoked");
    assert_has!(hub.on_store(&["keys", "list"]).succeed(), "revoked", "lead@example.com");
}

#[test]
fn members_come_from_keys_and_from_the_command() {
    let hub = Hub::on(BACKEND, &[]);
    hub.key("user --user a@example.com");
    hub.key("user --user A@example.com");
    hub.on_store(&["members", "add", "b@example.com"]).succeed();
    assert_eq!(hub.on_store(&["members", "add", "b"]).run().code, 2);
    let listed: Value = serde_json::from_str(&hub.on_store(&["members", "--json"]).succeed()).unwrap();
    assert_eq!(
        listed.as_array().unwrap().iter().map(|member| text(&member["email"])).collect::<Vec<_>>(),
        ["a@example.com", "b@example.com"]
    );
    assert_eq!(hub.key("admin").get("/v1/team/members").is(200)["items"], listed);
    hub.api.get("/v1/team/members").is(403);
}

#[test]
fn a_request_that_opts_out_of_self_hosting_is_refused_clearly() {
    let hub = Hub::on(BACKEND, &[]);
    let (admin, in_pool) = (hub.key("admin"), json!({"env": {"type": "pool"}}));
    for body in [json!({"env": {"type": "cloud"}}), json!({"usePrivateWorker": false})] {
        assert_has!(hub.api.post("/v1/agents", body).is(400), "no managed cloud");
    }
    assert_eq!(patch(&admin, &json!({"requireSelfHosted": false})).is(200)["allowSelfHosted"], true);
    assert_has!(hub.api.post("/v1/agents", json!({})).is(400), "no managed cloud");
    let agent = Agent::create(&hub.api, in_pool.clone());
    agent.end_run("finish").is(200);

    patch(&admin, &json!({"allowSelfHosted": false})).is(200);
    assert_has!(hub.api.post("/v1/agents", in_pool).is(403), "allowSelfHosted");
    agent.post("/calls?wait=0", json!({"tool": "list_dir"})).is(403);
    assert_has!(patch(&admin, &json!({"allowSelfhosted": true})).is(400), "allowSelfhosted");
    patch(&admin, &json!({"turnTimeoutSeconds": 0})).is(400);
    patch(&hub.api, &json!({})).is(403);
    assert_eq!(patch(&admin, &json!({"allowSelfHosted": null})).is(200)["allowSelfHosted"], true);
}

#[test]
fn agents_and_runs_follow_the_documented_shapes() {
    let hub = Hub::on(BACKEND, &[]);
    let body = json!({"agentId": "bc-6f1c1c0e-8a0f-4b8e-9d55-2f4f6a3c7e10", "name": "First", "autoCreatePR": false, "metadata": {}});
    let created = hub.api.post("/v1/agents", body.clone()).is(201);
    assert_eq!(
        [&created["agent"]["status"], &created["run"]["status"], &created["agent"]["latestRunId"]],
        [&json!("ACTIVE"), &json!("CREATING"), &created["run"]["id"]]
    );
    assert_eq!(created["agent"]["env"], json!({"type": "pool", "name": "default"}));
    assert_eq!(hub.api.post("/v1/agents", body.clone()).is(409)["error"]["code"], "agent_id_conflict");
    let agent = Agent { api: hub.api.clone(), id: text(&body["agentId"]).into() };
    let code = |reply: paddock_tests::Reply| reply.is(409)["error"]["code"].take();

    assert_eq!(code(agent.post("/runs", json!({}))), "agent_busy");
    assert!(agent.end_run("finish").is(200)["durationMs"].is_i64());
    assert_eq!(code(agent.end_run("cancel")), "run_not_cancellable");
    let second = agent.post("/runs", json!({})).is(201)["run"]["id"].take();
    let runs = agent.get("/runs?limit=1");
    assert_eq!(runs["items"][0]["id"], second);
    assert_eq!(
        agent.get(&format!("/runs?cursor={}", text(&runs["nextCursor"])))["items"][0]["status"],
        "FINISHED"
    );

    for _ in 0..2 {
        assert_eq!(agent.post("/archive", json!({})).is(200), json!({"id": agent.id}));
    }
    assert_eq!([&agent.get("")["status"], &agent.latest_run()["status"]], ["ARCHIVED", "CANCELLED"]);
    assert_eq!(code(agent.post("/calls", json!({"tool": "list_dir"}))), "agent_archived");
    assert_eq!(hub.api.get("/v1/agents?includeArchived=false").is(200), json!({"items": []}));
    agent.post("/unarchive", json!({})).is(200);
    assert_has!(agent.get("/events"), "run_started", "queued", "run_ended", "unarchived");

    agent.begin("open", json!({"command": "true"}));
    hub.api.delete(&agent.path("")).is(200);
    hub.api.get(&agent.path("")).is(404);
    assert_eq!(hub.fleet("/pending-requests")["requests"], json!([]));
}

#[test]
fn bootstrap_keys_follow_their_file() {
    let files = paddock_tests::Stage::default();
    let [old, new, admin] = ["1", "2", "3"].map(|digit| digit.repeat(32));
    let file = files.write(
        "keys",
        format!("\u{feff}# written by the installer\r\nservice-account {old}\r\n\r\nadmin={admin}\r\n"),
    );
    let mut hub = Hub::on(BACKEND, &["--bootstrap-keys-file", file.to_str().unwrap()]);
    let agent = Agent::create(&Api::new(&hub.api.url, &old), json!({}));
    Api::new(&hub.api.url, &admin).get("/v1/team/settings").is(200);

    files.write("keys", format!("service-account {new}"));
    hub.crash_and_restart();
    agent.api.get("/v1/me").is(401);
    Api::new(&hub.api.url, &new).get(&agent.path("")).is(200);

    files.write("keys", "\nworker too-short");
    let ran = hub.on_store(&["serve", "--bootstrap-keys-file", file.to_str().unwrap()]).run();
    assert!(ran.code == 2 && ran.stderr.contains("line 2") && !ran.stderr.contains("too-short"), "{ran:?}");
}
