//! The audit log.

use paddock_tests::{Agent, Api, FLEET, Hub, Run, assert_has, text, until};
use serde_json::{Value, json};

use super::BACKEND;

fn export(admin: &Api, query: &str) -> Vec<Value> {
    let reply = admin.get(&format!("/v1/team/audit/export?{query}"));
    assert_eq!(reply.status, 200, "{}", reply.text());
    reply.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn actions(admin: &Api, query: &str) -> String {
    export(admin, query).iter().map(|entry| text(&entry["action"])).collect::<Vec<_>>().join(" ")
}

#[test]
fn changes_are_recorded_with_who_made_them_and_refusals_and_repeats_are_not() {
    let hub = Hub::on(BACKEND, &[]);
    let (admin, user) = (hub.key("admin --user boss@example.com"), hub.key("user --user dev@example.com"));
    for _ in 0..2 {
        admin.with_body(reqwest::Method::PATCH, "/v1/team/settings", r#"{"syncSecrets": true}"#).is(200);
        admin.post(&format!("{FLEET}/pools"), json!({"scope": "team", "poolName": "gpu"})).is(200);
    }
    admin.put("/v1/team/hooks", json!({"hooks": {"stop": [{"command": "notify --token hush-1"}]}})).is(200);
    admin.put("/v1/team/mcp-servers/docs", json!({"url": "https://example.com/mcp?key=hush-2"})).is(200);
    user.put("/v1/team/secrets/REFUSED", json!({"value": "hush-3"})).is(403);
    user.put("/v1/me/secrets/NPM", json!({"value": "hush-4"})).is(200);
    user.delete("/v1/me/secrets/NPM").is(200);
    let token = hub.api.post("/v1/sub-tokens", json!({"forUserEmail": "dev@example.com"})).is(200);
    let agent = Agent::create(
        &Api::new(&admin.url, text(&token["accessToken"])),
        json!({"envVars": {"A": "hush-5"}}),
    );
    agent.end_run("finish").is(200);
    agent.api.delete(&agent.path("")).is(200);
    for _ in 0..2 {
        hub.on_store(&["keys", "revoke", &user.key]).succeed();
    }

    assert_eq!(
        actions(&admin, "actor=Boss@example.com"),
        "settings.changed pool.set hooks.set mcp_server.set"
    );
    assert_eq!(actions(&admin, "target=NPM&actor=dev@example.com"), "secret.set secret.deleted");
    assert_eq!(actions(&admin, "action=member,key.revoked"), "member.added member.added key.revoked");
    assert_eq!(actions(&admin, &format!("agentId={}", agent.id)), "agent.created run.finished agent.deleted");
    let one = |action: &str| export(&admin, &format!("action={action}")).remove(0);
    assert_eq!(one("settings")["details"], json!({"syncSecrets": {"from": false, "to": true}}));
    let (revoked, created) = (one("key.revoked"), one("agent.created"));
    assert_eq!(revoked["actor"], json!({"type": "operator", "name": hub.sh("id -un")}));
    assert_eq!(revoked["target"], one("secret.set")["actor"]["keyId"]);
    assert_eq!(
        [&created["actor"]["name"], &created["actor"]["via"], &created["pool"], &created["details"]],
        [&json!("dev@example.com"), &json!("service-account"), &json!("default"), &json!({"envVars": ["A"]})]
    );
    let all = json!(export(&admin, "")).to_string();
    assert!(!["hush", "REFUSED", "pdk_", "pdt_"].iter().any(|secret| all.contains(secret)), "{all}");
    assert_has!(admin.get("/v1/team/audit?action=keys").is(400), "not a valid action", "call, agent");
    hub.key("admin --pool gpu").get("/v1/team/audit").is(403);
}

#[test]
fn a_call_is_recorded_with_its_worker_and_its_approver_and_without_secrets() {
    let hub = Hub::on(BACKEND, &[]);
    let admin = hub.key("admin --user boss@example.com");
    hub.set_hooks(json!({"beforeShellExecution": [{"command": r#"echo '{"permission": "ask"}'"#, "matcher": "deploy"}]}));
    admin.put("/v1/team/secrets/TEAM", json!({"value": "of the team"})).is(200);
    let agent = Agent::create(&hub.api, json!({"envVars": {"OWN": "of the agent"}}));
    agent.begin("early", json!({"command": format!(": deploy of the team, of the agent, {}", admin.key)}));
    let _worker = hub.worker().start();
    until("the call is asked about", || agent.get("/calls/early")["status"] == "awaiting_approval");
    hub.api.put("/v1/me/secrets/LATE", json!({"value": "of the owner"})).is(200);
    admin.post(&agent.path("/calls/early/approve"), json!({"reason": "not of the owner"})).is(200);

    let worker = agent.get("")["workerId"].take();
    let there = export(&admin, &format!("workerId={}", text(&worker)));
    let masked = json!(": deploy [paddock:masked], [paddock:masked], [paddock:masked]");
    let summary = |entry: &Value| {
        json!([entry["action"], entry["actor"]["name"], entry["target"], entry["details"]["command"]])
    };
    assert_eq!(
        there.iter().map(summary).collect::<Vec<_>>(),
        [
            json!(["call.placed", "hub", "early", masked]),
            json!(["call.approved", "boss@example.com", "early", masked])
        ]
    );
    assert_eq!(there[1]["details"]["reason"], "not [paddock:masked]");
}

#[test]
fn each_call_is_recorded_once_and_outlives_its_agent() {
    let hub = Hub::on(BACKEND, &[]);
    let (admin, _worker) = (hub.key("admin"), hub.worker().start());
    let agent = Agent::create(&hub.key("user --user dev@example.com"), json!({}));
    let worker = paddock_tests::eventually("it is seated", || {
        Some(agent.get("")["workerId"].take()).filter(Value::is_string)
    });
    agent.result("write_file", json!({"path": "file", "content": "source"}));
    for _ in 0..2 {
        agent.begin("long", json!({"command": "cat", "stdin": true}));
    }
    hub.key("admin --user boss@example.com")
        .with_body(reqwest::Method::POST, &agent.path("/calls/long/input"), "source")
        .is(200);
    for _ in 0..2 {
        agent.post("/calls/long/cancel", json!({})).is(200);
    }
    agent.api.delete(&agent.path("")).is(200);

    let calls = export(&admin, &format!("action=call&agentId={}&workerId={}", agent.id, text(&worker)));
    let lines =
        calls.iter().map(|entry| format!("{} {}", text(&entry["actor"]["name"]), text(&entry["action"])));
    assert_eq!(
        lines.collect::<Vec<_>>(),
        [
            "dev@example.com call.made",
            "dev@example.com call.made",
            "boss@example.com call.input_opened",
            "dev@example.com call.cancelled"
        ]
    );
    assert_eq!([&calls[0]["details"]["path"], &calls[1]["details"]["command"]], ["file", "cat"]);
    assert!(!json!(calls).to_string().contains("source"));
}

#[test]
fn the_log_is_paged_and_exported_by_the_command_and_has_its_own_retention() {
    let hub = Hub::on(BACKEND, &[]);
    let admin = hub.key("admin");
    for number in 0..250 {
        admin.put("/v1/team/secrets/S", json!({"value": number.to_string()})).is(200);
    }
    let audit = |args: &[&str]| hub.cli(&["audit"]).args(args).env("CURSOR_API_KEY", &admin.key).succeed();
    let mut listed: Vec<Value> =
        serde_json::from_str(&audit(&["--json", "--limit", "1000", "--since", "1h"])).unwrap();
    listed.reverse();
    assert_eq!((listed.len(), &listed), (252, &export(&admin, "")));
    assert_eq!(audit(&["--export", "--after-id", "251"]).parse::<Value>().unwrap(), listed[251]);
    assert_eq!(audit(&["--export", "--until", "1h"]), "");
    assert_has!(audit(&["--action", "key", "--limit", "1"]), "key.created", r#""role":"admin""#);

    let brief = Hub::on(BACKEND, &["--audit-retention", "1", "--retention", "0"]);
    let (admin, _agent) = (brief.key("admin"), brief.agent());
    until("only the newest entry is left", || actions(&admin, "") == "agent.created");
    brief.agent();
    assert_eq!(export(&admin, "").last().unwrap()["id"], 4);
}

#[test]
fn a_search_finds_every_entry_of_a_long_log_once() {
    let hub = Hub::start();
    let admin = hub.key("admin");
    let fill = "WITH RECURSIVE n(i) AS (SELECT 3 UNION ALL SELECT i + 1 FROM n WHERE i < 21000)
        INSERT INTO audit (number, created_at, action, target, details) SELECT i, 9e12, 'call.made', i % 7, '{}' FROM n";
    rusqlite::Connection::open(hub.path("hub/hub.db")).unwrap().execute(fill, []).unwrap();
    let ids =
        |entries: Vec<Value>| entries.iter().map(|entry| entry["id"].as_i64().unwrap()).collect::<Vec<_>>();
    assert_eq!(ids(export(&admin, "target=0")), (1..=3000).map(|n| n * 7).collect::<Vec<_>>());
    assert_eq!(ids(export(&admin, "")).len(), 21_000);
    let oldest = admin.get("/v1/team/audit?action=key").is(200);
    assert_eq!((oldest["items"].as_array().unwrap().len(), &oldest["nextCursor"]), (2, &Value::Null));
}
