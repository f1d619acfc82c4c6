//! `/v0/private-workers`, as a controller written for Cursor uses it.

use std::thread;

use paddock_tests::{Agent, Api, Body, FLEET, Hub, Reply, assert_has, text, until};
use reqwest::Method;
use serde_json::{Value, json};

use super::BACKEND;

fn post(api: &Api, route: &str, body: Value) -> Reply {
    api.post(&format!("{FLEET}{route}"), body)
}

fn ids(requests: &Value) -> Vec<String> {
    requests["requests"].as_array().unwrap().iter().map(|request| text(&request["id"]).to_owned()).collect()
}

fn watch(hub: &Hub, query: &str) -> Body {
    Api::open(hub.api.request(Method::GET, &format!("{FLEET}/pending-requests/stream?{query}")))
}

/// An event's name, cursor and data.
fn next_event(stream: &mut Body) -> (String, String, Value) {
    let frame = stream.until("\n\n");
    let field = |name: &str| {
        frame.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_else(|| panic!("{frame}")).to_owned()
    };
    (field("event: "), field("id: "), serde_json::from_str(&field("data: ")).unwrap())
}

#[test]
fn basic_and_bearer_both_work_and_each_role_has_its_routes() {
    let hub = Hub::on(BACKEND, &[]);
    let pools = format!("{FLEET}/pools");
    Api::send(hub.api.bare(Method::GET, &pools).basic_auth(&hub.api.key, Some(""))).is(200);
    assert_eq!(Api::send(hub.api.bare(Method::GET, &pools)).is(401)["error"], "Unauthorized");
    assert_eq!(Api::new(&hub.api.url, "wrong").get("/v1/me").is(401)["code"], "error");
    for (role, status) in [("admin", 200), ("user", 401), ("worker", 403)] {
        assert_eq!(hub.key(role).get(&pools).status, status, "{role}");
    }
    for route in ["/healthz", "/readyz", "/openapi.json"] {
        Api::send(hub.api.bare(Method::GET, route)).is(200);
    }
    for (role, pool) in [
        ("admin", Some("default")),
        ("user", Some("default")),
        ("service-account", None),
        ("worker --pool other", Some("default")),
    ] {
        assert_eq!(hub.worker().pool(pool).env("CURSOR_API_KEY", hub.key(role).key).run().code, 3, "{role}");
    }
}

#[test]
fn pools_are_upserted_soft_deleted_and_outlive_the_hub() {
    let mut hub = Hub::on(BACKEND, &[]);
    let rows = |hub: &Hub| {
        hub.fleet("/pools?scope=team_pool")["pools"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|pool| pool["poolName"] == "gpu")
            .cloned()
            .collect::<Vec<_>>()
    };
    assert_eq!(
        post(
            &hub.api,
            "/pools",
            json!({"scope": "team", "poolName": "gpu", "workerReadyTimeoutSeconds": 90})
        )
        .is(200),
        json!({"registered": true})
    );
    post(&hub.api, "/pools", json!({"scope": "team", "poolName": "gpu"})).is(200);
    post(
        &hub.api,
        "/pools",
        json!({"scope": "team", "poolName": "gpu", "repoOwner": "acme", "repoName": "shop"}),
    )
    .is(200);
    for wrong in [
        json!({"repoOwner": "acme"}),
        json!({"repoUrl": "https://example.com/a/b"}),
        json!({"workerReadyTimeoutSeconds": -1}),
        json!({"poolName": " "}),
    ] {
        let mut body = json!({"scope": "team", "poolName": "gpu"});
        body.as_object_mut().unwrap().extend(wrong.as_object().unwrap().clone());
        post(&hub.api, "/pools", body).is(400);
    }
    hub.crash_and_restart();
    let [any, backed] = &rows(&hub)[..] else { panic!("expected two rows") };
    assert!(
        any["workerReadyTimeoutSeconds"] == 90 && any["isStale"] == false && any.get("repoOwner").is_none()
    );
    assert_eq!(
        [&backed["repoOwner"], &backed["repoName"], &backed["repoUrl"]],
        ["acme", "shop", "acme/shop"]
    );

    let _worker = hub.worker().pool(Some("gpu")).start();
    let (admin, route) = (hub.key("admin"), format!("{FLEET}/pools?scope=team&pool_name=gpu"));
    hub.api.delete(&route).is(403);
    assert_eq!(admin.delete(&route).is(200), json!({"deregistered": true}));
    admin.delete(&format!("{route}&repo_owner=ACME&repo_name=shop")).is(200);
    assert!(rows(&hub).is_empty() && hub.worker_states() == ["idle"]);
    hub.api.post("/v1/agents", json!({"env": {"type": "pool", "name": "gpu"}})).is(400);
    post(&hub.api, "/pools", json!({"scope": "team", "poolName": "gpu"})).is(200);
    assert!(
        matches!(&rows(&hub)[..], [back] if back["workerReadyTimeoutSeconds"] == 90 && back["connectedWorkerCount"] == 1)
    );
}

#[test]
fn requests_are_paged_oldest_first_under_one_cursor() {
    let hub = Hub::on(BACKEND, &[]);
    assert!(!text(&hub.fleet("/pending-requests")["streamCursor"]).is_empty());
    let mut made: Vec<_> = (0..4).map(|_| hub.agent().id).collect();
    let member = hub.key("user --user Dev@Example.com");
    made.push(Agent::create(&member, json!({"repos": [{"url": "https://me:secret@example.com/acme/shop.git"}], "labels": [{"key": "gpu", "value": "a"}]})).id);

    let (first, mut listed) = (hub.fleet("/pending-requests?limit=2"), Vec::new());
    let mut page = first.clone();
    while let Some(token) = page["nextPageToken"].as_str() {
        listed.extend(ids(&page));
        page = hub.fleet(&format!("/pending-requests?limit=2&pageToken={token}"));
        assert_eq!(page["streamCursor"], first["streamCursor"]);
    }
    assert_eq!([listed, ids(&page)].concat(), made);
    let mut last = page["requests"][0].clone();
    assert!(last["createdAtMs"].take().is_i64() && last["userId"].take().as_i64() > Some(0));
    let labels = [("pool", "default"), ("repo", "acme/shop"), ("gpu", "a")]
        .map(|(key, value)| json!({"key": key, "value": value}));
    let url = "https://example.com/acme/shop.git";
    assert_eq!(
        last,
        json!({"id": made[4], "userId": null, "userEmail": "dev@example.com", "repoOwner": "acme", "repoName": "shop", "repoUrl": url, "labels": labels, "createdAtMs": null})
    );

    assert_eq!(ids(&hub.fleet("/pending-requests?repository=git@example.com:Acme/shop")), made[4..]);
    assert!(
        ids(&hub.fleet("/pending-requests?pool=Default")).is_empty()
            && ids(&hub.fleet("/pending-requests?repository=example.org/acme/shop")).is_empty()
    );
    hub.api
        .get(&format!("{FLEET}/pending-requests?pool=default&pageToken={}", text(&first["nextPageToken"])))
        .is(400);
}

#[test]
fn the_stream_replays_from_its_cursor_and_then_goes_live() {
    let mut hub = Hub::on(BACKEND, &[]);
    post(&hub.api, "/pools", json!({"scope": "team", "poolName": "other"})).is(200);
    let cursor = text(&hub.fleet("/pending-requests?pool=default")["streamCursor"]).to_owned();
    Agent::create(&hub.api, json!({"env": {"type": "pool", "name": "other"}}));
    let agent = hub.agent();
    hub.crash_and_restart();

    let mut stream = watch(&hub, &format!("pool=default&cursor={cursor}"));
    assert_eq!(stream.until("\n\n"), ": connected");
    let (kind, after_first, request) = next_event(&mut stream);
    assert_eq!((kind.as_str(), text(&request["id"])), ("created", agent.id.as_str()));
    post(&hub.api, "/claim", json!({"id": agent.id, "workerId": "pw_1"})).is(200);
    post(&hub.api, &format!("/claims/{}/release", agent.id), json!({})).is(200);
    agent.end_run("cancel").is(200);
    let live: Vec<_> = (0..3).map(|_| next_event(&mut stream)).collect();
    assert_eq!(
        live.iter().map(|event| event.0.as_str()).collect::<Vec<_>>(),
        ["claimed", "created", "expired"]
    );

    let route = format!("{FLEET}/pending-requests/stream?pool=default&cursor={cursor}");
    let mut resumed = Api::open(hub.api.request(Method::GET, &route).header("Last-Event-ID", after_first));
    resumed.until("\n\n");
    assert_eq!(next_event(&mut resumed), live[0]);

    for query in ["pool=default", "pool=default&cursor=junk", &format!("cursor={cursor}")] {
        assert_eq!(watch(&hub, query).status, 400, "{query}");
    }
    let aged = format!("0.1000.{}", cursor.rsplit('.').next().unwrap());
    assert_eq!(
        hub.api.get(&format!("{FLEET}/pending-requests/stream?pool=default&cursor={aged}")).is(410)["code"],
        "cursor_expired"
    );
}

#[test]
fn of_many_claims_for_one_request_exactly_one_wins() {
    let hub = Hub::on(BACKEND, &[]);
    let (agent, other) = (hub.agent(), hub.agent());
    let claim =
        |agent: &str, worker: &str| post(&hub.api, "/claim", json!({"id": agent, "workerId": worker}));
    let replies = thread::scope(|scope| {
        let (claim, agent) = (&claim, &agent);
        (0..12)
            .map(|number| scope.spawn(move || claim(&agent.id, &format!("w{number}"))))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|racer| racer.join().unwrap())
            .collect::<Vec<_>>()
    });
    let (won, lost): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
    assert!(won.len() == 1 && lost.iter().all(|reply| reply.status == 409));
    let winner = text(&won[0].json()["workerId"]).to_owned();
    assert_eq!(won[0].json(), json!({"id": agent.id, "workerId": winner}));
    assert_has!(agent.waits_because("starting"), winner);

    claim(&other.id, &winner).is(409);
    claim("bc-00000000-0000-4000-8000-000000000000", "w").is(404);
    hub.api.get(&format!("{FLEET}/{winner}")).is(404);
    assert_eq!(ids(&hub.fleet("/pending-requests")), [other.id]);
    let _worker = hub.worker().args(["--worker-id", &winner]).start();
    assert_eq!(agent.sh("echo seated"), "seated");
}

#[test]
fn fail_ends_the_waiting_run_with_its_message() {
    let hub = Hub::on(BACKEND, &[]);
    let agent = hub.agent();
    let fail = |body| post(&hub.api, &format!("/claims/{}/fail", agent.id), body);
    fail(json!({"message": "no claim yet"})).is(404);
    agent.begin("queued", json!({"command": "true"}));
    post(&hub.api, "/claim", json!({"id": agent.id, "workerId": "w"})).is(200);
    for wrong in [
        json!({"message": " \u{7} "}),
        json!({"message": "x".repeat(501)}),
        json!({"message": "x", "extra": 1}),
    ] {
        fail(wrong).is(400);
    }
    assert_eq!(
        fail(json!({"message": " out of\u{1b} quota\n"})).is(200),
        json!({"id": agent.id, "workerId": "w"})
    );
    let run = agent.latest_run();
    assert_eq!([&run["status"], &run["error"]["message"]], ["ERROR", "out of quota"]);
    assert_has!(agent.outcome("queued")["error"], "was not run", "out of quota");

    let _worker = hub.worker().start();
    agent.sh("true");
    assert!(text(&fail(json!({"message": "late"})).is(400)["error"]).starts_with("Worker connected:"));
    agent.end_run("finish").is(200);
    assert!(text(&fail(json!({"message": "late"})).is(400)["error"]).starts_with("No turn waiting:"));
}

#[test]
fn a_session_token_connects_one_worker_for_one_claim() {
    let hub = Hub::on(BACKEND, &[]);
    let agent = hub.agent();
    let claim =
        post(&hub.api, "/claim", json!({"id": agent.id, "workerId": "w", "sessionToken": true})).is(200);
    assert!(text(&claim["expiresAt"]).ends_with('Z'));
    post(&hub.api, "/tokens", json!({"id": agent.id, "workerId": "another"})).is(404);
    let reissued = post(&hub.api, "/tokens", json!({"id": agent.id, "workerId": "w"})).is(200);
    let token = Api::new(&hub.api.url, text(&claim["token"]));
    for route in
        ["/v1/agents", &format!("{FLEET}/pending-requests"), &format!("{FLEET}/pools"), &agent.path("/calls")]
    {
        token.get(route).is(403);
    }

    let with_token =
        |id: &str| hub.worker().args(["--worker-id", id, "--auth-token", text(&reissued["token"])]);
    assert_eq!(with_token("another").run().code, 3);
    let mut worker = with_token("w").start();
    agent.sh("true");
    assert_eq!(token.get(&format!("{FLEET}/w")).is(200)["activeBcId"], agent.id);
    agent.leave();
    assert_eq!((worker.exit_code(), with_token("w").run().code), (0, 3));
    post(&hub.api, &format!("/claims/{}/release", agent.id), json!({})).is(404);
}

#[test]
fn workers_are_listed_newest_first_with_their_fields() {
    let hub = Hub::on(BACKEND, &[]);
    hub.sh("git init -q; git remote add origin git@example.com:acme/shop.git");
    let mut workers: Vec<_> = ["w0", "w1", "w2"]
        .map(|id| hub.worker().args(["--worker-id", id, "--name", "box", "--label", "size=big"]).start())
        .into();
    let agent = hub.agent();
    let listed = |query: &str| {
        hub.fleet(query)["workers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|worker| text(&worker["workerId"]).to_owned())
            .collect::<Vec<_>>()
    };
    let first = hub.fleet("?limit=2");
    assert_eq!((&first["totalCount"], listed("?limit=2")), (&json!(3), vec!["w2".into(), "w1".into()]));
    assert_eq!(listed(&format!("?limit=2&pageToken={}", text(&first["nextPageToken"]))), ["w0"]);
    assert_eq!(
        (listed("?status=in_use"), listed("?status=idle").len(), listed("?scope=personal").len()),
        (vec!["w0".into()], 2, 0)
    );
    assert_eq!(hub.fleet("?workerIds=w1,nobody")["notFoundWorkerIds"], json!(["nobody"]));
    assert_eq!(hub.fleet("/summary")["teamSummary"], json!({"totalConnected": 3, "inUse": 1}));

    let shown = hub.fleet("/w0");
    assert_eq!(shown["worker"]["workerId"], "w0");
    for (field, value) in [
        ("isInUse", json!(true)),
        ("state", json!("in_use")),
        ("activeBcId", json!(agent.id)),
        ("repoOwner", json!("acme")),
        ("repoName", json!("shop")),
        ("userId", json!(0)),
        ("name", json!("box")),
        ("workspaceRootPath", json!(hub.at("work"))),
    ] {
        assert_eq!(shown[field], value, "{field}");
    }
    assert_has!(shown["labels"], r#"{"key":"size","value":"big"}"#, r#"{"key":"repo","value":"acme/shop"}"#);
    let backed = hub.fleet("/pools")["pools"]
        .as_array()
        .unwrap()
        .iter()
        .find(|pool| pool["repoName"] == "shop")
        .unwrap()
        .clone();
    assert_eq!([&backed["connectedWorkerCount"], &backed["inUseWorkerCount"]], [3, 1]);

    drop(workers.pop());
    until("a worker without a link is not listed", || listed("").len() == 2);
}

#[test]
fn a_limited_key_stays_within_its_pools_and_repositories() {
    let hub = Hub::on(BACKEND, &[]);
    post(&hub.api, "/pools", json!({"scope": "team", "poolName": "own"})).is(200);
    let (_worker, elsewhere) = (
        hub.worker().args(["--label", "a=b"]).start(),
        Agent::create(&hub.api, json!({"labels": [{"key": "none", "value": ""}]})),
    );
    let shop = json!({"env": {"type": "pool", "name": "own"}, "repos": [{"url": "example.com/acme/shop"}]});
    let (by_pool, by_repo) = (
        hub.key("service-account --pool own"),
        hub.key("service-account --repo https://example.com/acme/shop"),
    );
    let inside = Agent::create(&by_pool, shop.clone());

    for key in [&by_pool, &by_repo] {
        key.post("/v1/agents", json!({})).is(403);
        post(key, "/claim", json!({"id": elsewhere.id, "workerId": "w"})).is(404);
        assert_eq!(key.get(FLEET).is(200)["totalCount"], 0);
    }
    assert_eq!(ids(&by_pool.get(&format!("{FLEET}/pending-requests")).is(200)), [inside.id.as_str()]);
    by_pool.get(&format!("{FLEET}/pending-requests?pool=default")).is(403);
    by_repo.get(&format!("{FLEET}/pending-requests")).is(400);
    by_repo.get(&format!("{FLEET}/pending-requests?repository=example.com/acme/other")).is(403);
    assert_eq!(
        ids(&by_repo.get(&format!("{FLEET}/pending-requests?repository=example.com/acme/shop")).is(200)),
        [inside.id]
    );
    by_repo.post("/v1/agents", shop).is(201);
}
