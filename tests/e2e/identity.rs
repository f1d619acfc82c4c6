//! The identity socket, and claims' tokens. The `python` suite verifies their signatures with PyJWT.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use paddock_tests::{Agent, Api, FLEET, Hub, Run, Setting, assert_has, binary, eventually, text};
use reqwest::Method;
use serde_json::{Value, json};

/// A token's header and claims.
fn parts(token: &str) -> [Value; 2] {
    [0, 1].map(|index| {
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(index).unwrap()).unwrap())
            .unwrap()
    })
}

fn seat(hub: &Hub, setting: Setting) -> paddock_tests::Process {
    let fixture = hub.reachable_binary("fixture");
    hub.worker().setting(setting).args(["--identity-socket", "--allow-read"]).args([fixture]).start()
}

/// The status, the head and the body of the socket's answer.
fn ask(hub: &Hub, agent: &Agent, route: &str, kind: &str, body: &str) -> (u16, String, String) {
    let request = format!(
        "{route} HTTP/1.1\r\nHost: any\r\nConnection: close\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let command =
        format!("{} converse $CURSOR_AGENT_SOCKET | tee answer", hub.reachable_binary("fixture").display());
    let result = agent.result("shell", json!({"command": command, "stdin": request}));
    assert!(!text(&result["stdout"]).contains("eyJ"), "a token is not masked");
    let answer = hub.read("work/answer");
    let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_else(|| panic!("{result}"));
    (head[9..12].parse().unwrap(), head.to_owned(), body.to_owned())
}

fn mint(hub: &Hub, agent: &Agent, body: &Value) -> (u16, Value) {
    let (status, _, body) =
        ask(hub, agent, "POST /v1/tokens/oidc", "application/json; charset=utf-8", &body.to_string());
    (status, serde_json::from_str(&body).unwrap())
}

#[test]
fn a_token_and_the_metadata_say_who_the_agent_is() {
    for setting in Setting::all() {
        let hub = Hub::start();
        let _worker = seat(&hub, setting);
        let repos = json!([{"url": "git@Example.com:acme/shop.git", "startingRef": "topic"}]);
        let agent =
            Agent::create(&hub.key("user --user Dev@example.com"), json!({"name": "Fix it", "repos": repos}));
        let (_, reply) = mint(&hub, &agent, &json!({"aud": "sts.example.com", "nonce": "once"}));
        let [_, mut claims] = parts(text(&reply["token"]));
        let [issued, _, _] = ["iat", "jti", "turn_start"]
            .map(|name| claims.as_object_mut().unwrap().remove(name).unwrap().as_i64());
        let (issued, run) = (issued.unwrap(), agent.latest_run()["id"].take());
        let expected = json!({
            "iss": hub.api.url, "sub": "user:2", "aud": "sts.example.com", "nonce": "once", "nbf": issued - 5, "exp": issued + 300,
            "cloud_agent_id": agent.id, "agent_runtime": "self_hosted", "worker_id": agent.get("")["workerId"], "turn_id": run, "source": "API",
            "owner_email": "dev@example.com", "owner_user_id": "2", "team_id": "1",
            "repo_url": "example.com/acme/shop", "repo_urls": ["example.com/acme/shop"], "repo_count": 1, "branch_name": "topic",
        });
        assert_eq!((claims, &reply["expires_at"]), (expected, &json!(issued + 300)));

        for (path, expected) in [
            ("", "agent/\nowner/\nturn/\nworkspace/\n"),
            ("/owner/", "team-id\nuser-email\nuser-id\n"),
            ("/agent/name", "Fix it"),
        ] {
            assert_eq!(ask(&hub, &agent, &format!("GET /v1/meta-data{path}"), "", "").2, expected);
        }
        // Where the kernel would let an outsider connect, the worker does not answer it.
        if setting.without.is_some() {
            let request =
                std::fs::File::open(hub.write("request", "GET /v1/meta-data HTTP/1.0\r\n\r\n")).unwrap();
            let outsider = hub
                .command(binary("fixture"))
                .args(["converse", &agent.sh("echo $CURSOR_AGENT_SOCKET")])
                .stdin(request)
                .run();
            assert_eq!(outsider.stdout, "");
        }
    }
}

#[test]
fn the_socket_refuses_as_documented() {
    let hub = Hub::start();
    let (_worker, agent) = (seat(&hub, Setting::default()), hub.agent());
    let (token, json) = ("POST /v1/tokens/oidc", "application/json");
    for (route, kind, body, expected) in [
        (token, json, "[]", (400, "invalid_json")),
        (token, json, r#"{"aud": "a b"}"#, (400, "invalid_aud")),
        (token, json, r#"{"aud": "a", "nonce": 1}"#, (400, "invalid_nonce")),
        (token, json, r#"{"aud": "a", "sub_claim": "owner_email"}"#, (400, "invalid_sub_claim")),
        (token, json, r#"{"aud": "a", "sub_claim": "environment_id"}"#, (400, "backend_error")),
        (token, json, &" ".repeat(4097), (413, "body_too_large")),
        (token, "text/plain", "{}", (415, "invalid_content_type")),
        ("GET /v1/tokens/oidc", json, "", (405, "method_not_allowed")),
        ("GET /v1/meta-data/agent/name", json, "", (404, "not_found")),
        ("GET /", json, "", (404, "not_found")),
    ] {
        let (status, _, body) = ask(&hub, &agent, route, kind, body);
        assert_eq!((status, text(&serde_json::from_str::<Value>(&body).unwrap()["error"])), expected);
    }
    assert_eq!(
        parts(text(&mint(&hub, &agent, &json!({"aud": "a", "sub_claim": "team_id"})).1["token"]))[1]["sub"],
        "team_id:1"
    );
    let refused = (0..100)
        .map(|_| ask(&hub, &agent, token, json, r#"{"aud": "a"}"#))
        .find(|(status, ..)| *status != 200)
        .unwrap();
    assert_has!(refused.1 + &refused.2, "429", "retry-after: 2", "rate_limited");

    let _plain = hub.worker().root("plain").start();
    assert_eq!(hub.agent().sh("echo ${CURSOR_AGENT_SOCKET:-none}"), "none");
}

#[test]
fn a_claim_comes_with_a_token_whose_key_is_published_before_and_after_its_time() {
    let mut hub = Hub::start();
    let admin = hub.key("admin");
    let key_ids = |hub: &Hub| -> Vec<Value> {
        Api::send(hub.api.bare(Method::GET, "/keys")).is(200)["keys"]
            .as_array()
            .unwrap()
            .iter()
            .map(|key| key["kid"].clone())
            .collect()
    };
    let claim = |hub: &Hub, audience: &str| {
        let agent = hub.agent();
        hub.api.post(
            &format!("{FLEET}/claim"),
            json!({"id": agent.id, "workerId": agent.id, "identityToken": {"audience": audience}}),
        )
    };
    let signer =
        |hub: &Hub| parts(text(&claim(hub, "vault").is(200)["identityToken"]["token"]))[0]["kid"].take();
    claim(&hub, "two words").is(400);
    let before = key_ids(&hub);
    hub.crash_and_restart();
    assert_eq!(signer(&hub), before[0]);

    hub.api.post("/v1/team/identity-keys/rotate", json!({})).is(403);
    admin.post("/v1/team/identity-keys/rotate", json!({})).is(200);
    assert!(signer(&hub) == before[1] && key_ids(&hub).contains(&before[0]));
    admin.post("/v1/team/identity-keys/rotate", json!({"revoke": true})).is(200);
    assert!(key_ids(&hub).iter().all(|id| !before.contains(id)));

    let agent = hub.agent();
    let again = |_| {
        let reply = hub.api.post(
            &format!("{FLEET}/claim"),
            json!({"id": agent.id, "workerId": "again", "identityToken": {"audience": "vault"}}),
        );
        hub.api.post(&format!("{FLEET}/claims/{}/release", agent.id), json!({}));
        reply
    };
    let refused = (0..100).map(again).find(|reply| reply.status != 200).unwrap();
    assert!(refused.status == 429 && refused.headers.contains_key("retry-after"));
}

#[test]
fn a_spawn_hook_gets_a_token_for_its_request_and_no_log_shows_it() {
    let hub = Hub::start();
    let spawn = hub.script("spawn", "set -x; echo $CURSOR_IDENTITY_TOKEN $CURSOR_IDENTITY_NONCE $CURSOR_IDENTITY_TOKEN_EXPIRES_AT >$STAGE/given");
    let mut controller = hub.controller(&["--spawn", &spawn, "--identity-audience", "vault"]);
    let agent = hub.agent();
    let given =
        eventually("the hook has run", || Some(hub.read("given")).filter(|given| given.ends_with("Z\n")));
    let words: Vec<_> = given.split(' ').collect();
    let [_, claims] = parts(words[0]);
    assert_eq!(
        [&claims["iss"], &claims["aud"], &claims["nonce"], &claims["cloud_agent_id"]],
        [&format!("{}/self-hosted/claims", hub.api.url), "vault", words[1], &agent.id]
    );
    assert!(text(&claims["sub"]).starts_with("service_account:"));
    controller.says("[paddock:masked]");
    assert!(!controller.log().contains(words[0]));
    assert_eq!(
        hub.client(binary("controller"))
            .args(["--spawn", &spawn, "--pool", "a", "--warm-idle", "1", "--identity-audience", "a"])
            .run()
            .code,
        2
    );
}
