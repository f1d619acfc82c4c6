//! The controller against a server that has Cursor's routes and nothing else.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::stream;
use paddock_tests::{Process, Run, Stage, assert_has, binary, text, until};
use serde_json::{Value, json};
use tokio::sync::broadcast;

use paddock_tests::Origin;

#[derive(Default)]
struct World {
    requests: Vec<Value>,
    connected: BTreeSet<String>,
    /// When each listing was asked for.
    listings: Vec<Instant>,
    streams: usize,
    claims: Vec<Value>,
    failures: Vec<Value>,
    releases: usize,
}

#[derive(Clone)]
struct Mock {
    world: Arc<Mutex<World>>,
    events: broadcast::Sender<String>,
}

impl Mock {
    fn start(stage: &Stage, flags: &[&str]) -> (Self, Origin, Process) {
        let mock = Self { world: Arc::default(), events: broadcast::Sender::new(16) };
        let routes = Router::new()
            .route("/pools", get(pools).post(async || Json(json!({"registered": true}))))
            .route("/pending-requests", get(list))
            .route("/pending-requests/stream", get(watch))
            .route("/claim", post(claim))
            .route(
                "/tokens",
                post(async |Json(mut pair): Json<Value>| {
                    pair["token"] = json!("woken-token");
                    Json(pair)
                }),
            )
            .route(
                "/claims/{id}/fail",
                post(async |State(mock): State<Mock>, Json(body): Json<Value>| {
                    mock.world().failures.push(body);
                }),
            )
            .route("/claims/{id}/release", post(async |State(mock): State<Mock>| mock.world().releases += 1))
            .route("/{id}", get(worker));
        let server =
            Origin::serve(Router::new().nest("/v0/private-workers", routes).with_state(mock.clone()));
        let mut controller = stage.command(binary("controller"));
        controller
            .args(["--endpoint", &format!("http://{}", server.address), "--api-key", "the-key"])
            .args(flags);
        (mock, server, controller.start())
    }

    fn world(&self) -> std::sync::MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    fn announce(&self, event: &str, request: &Value) {
        until("the controller watches", || self.events.receiver_count() > 0);
        self.world().requests.push(request.clone());
        self.events
            .send(format!("event: from_the_future\ndata: [1]\n\nevent: {event}\nid: 2\ndata: {request}\n\n"))
            .unwrap();
    }
}

fn request(number: u8, pool: &str) -> Value {
    json!({"id": format!("bc-00000000-0000-4000-8000-{number:012}"), "userId": 7, "labels": [{"key": "pool", "value": pool}], "createdAtMs": 1, "unknown": true})
}

async fn pools(State(mock): State<Mock>) -> Json<Value> {
    let connected = mock.world().connected.len();
    let row = json!({
        "scope": "team", "ownerId": 1, "poolName": "gpu", "connectedWorkerCount": connected, "inUseWorkerCount": 0,
        "firstSeenAtMs": 1, "lastSeenAtMs": 1, "isStale": false, "workerReadyTimeoutSeconds": 0,
    });
    Json(json!({"pools": [row]}))
}

/// The first listing is rate limited.
async fn list(State(mock): State<Mock>) -> Response {
    let mut world = mock.world();
    world.listings.push(Instant::now());
    if world.listings.len() == 1 {
        return (
            StatusCode::TOO_MANY_REQUESTS,
            [("Retry-After", "1")],
            Json(json!({"error": "Rate limit exceeded"})),
        )
            .into_response();
    }
    Json(json!({"requests": world.requests, "streamCursor": "1"})).into_response()
}

/// The first cursor has expired.
async fn watch(State(mock): State<Mock>) -> Response {
    mock.world().streams += 1;
    if mock.world().streams == 1 {
        return (StatusCode::GONE, Json(json!({"code": "cursor_expired"}))).into_response();
    }
    let events = stream::unfold(mock.events.subscribe(), async |mut events| {
        Some((Ok::<_, Infallible>(events.recv().await.ok()?), events))
    });
    Body::from_stream(events).into_response()
}

/// Request 9 is someone else's.
async fn claim(State(mock): State<Mock>, Json(mut body): Json<Value>) -> Response {
    let mut world = mock.world();
    world.requests.retain(|request| request["id"] != body["id"]);
    world.claims.push(body.clone());
    if body["sessionToken"] == true {
        body["token"] = json!("claimed-token");
    }
    let wanted = body["identityToken"].take();
    if text(&body["id"]).ends_with('1') && wanted["audience"] == "vault" {
        body["identityToken"] =
            json!({"token": format!("for-{}", text(&wanted["nonce"])), "expiresAt": "2030-01-01T00:00:00Z"});
    }
    if text(&body["id"]).ends_with('9') {
        StatusCode::CONFLICT.into_response()
    } else {
        Json(body).into_response()
    }
}

async fn worker(State(mock): State<Mock>, Path(id): Path<String>) -> Response {
    if mock.world().connected.contains(&id) {
        Json(json!({"worker": {"workerId": id}})).into_response()
    } else {
        StatusCode::NOT_FOUND.into_response()
    }
}

#[test]
fn it_waits_out_429_lists_again_on_410_claims_wakes_and_reports_failures() {
    let stage = Stage::default();
    let spawn = stage.script("spawn", "echo ${CURSOR_REQUEST_ID##*0} ${CURSOR_WAKE:-0} $CURSOR_AUTH_TOKEN ${CURSOR_API_KEY:-} >>$STAGE/spawned
                                       case $CURSOR_REQUEST_ID in *3) echo 'out of quota' >&2; exit 1 ;; esac");
    let (mock, _server, mut controller) =
        Mock::start(&stage, &["--spawn", &spawn, "--pool", "gpu", "--pool", "cpu", "--session-token"]);
    mock.world().requests = vec![request(9, "gpu"), request(1, "gpu"), request(8, "elsewhere")];
    until("the listed request is spawned", || stage.read("spawned") == "1 0 claimed-token\n");

    let mut asleep = request(2, "cpu");
    (asleep["claimedWorkerId"], asleep["wakeTimeoutMs"]) = (json!("pw_2"), json!(60_000));
    mock.announce("claimed_offline", &asleep);
    until("it is woken", || stage.read("spawned").ends_with("2 1 woken-token\n"));
    mock.announce("created", &request(3, "cpu"));
    until("the failure is reported", || !mock.world().failures.is_empty());

    let world = mock.world();
    assert_has!(world.failures[0]["message"], "out of quota");
    assert!(world.listings.len() == 3 && world.listings[1] - world.listings[0] >= Duration::from_secs(1));
    assert_eq!(
        world.claims.iter().map(|claim| text(&claim["id"]).chars().last().unwrap()).collect::<String>(),
        "913"
    );
    assert!(stage.read("spawned").lines().count() == 3 && controller.is_running());
}

#[test]
fn it_keeps_a_warm_count_by_itself_and_tears_down_what_leaves() {
    let stage = Stage::default();
    let spawn = stage
        .script("spawn", "[ $CURSOR_API_KEY = the-key ] && echo $CURSOR_AGENT_WORKER_ID >>$STAGE/spawned");
    let teardown = stage.script("teardown", "echo $CURSOR_AGENT_WORKER_ID >>$STAGE/torn-down");
    let (mock, _server, mut controller) = Mock::start(
        &stage,
        &["--spawn", &spawn, "--teardown", &teardown, "--pool", "gpu", "--warm-idle", "2"],
    );
    let spawned = || stage.read("spawned").lines().map(str::to_owned).collect::<Vec<_>>();
    until("two are starting", || spawned().len() == 2);
    mock.world().connected.extend(spawned());
    mock.announce("created", &request(1, "gpu"));
    controller.says("has connected");

    let leaver = spawned().remove(0);
    mock.world().connected.remove(&leaver);
    until("it is torn down and replaced", || {
        stage.read("torn-down").trim() == leaver && spawned().len() == 3
    });
    assert!(mock.world().claims.is_empty());
}

#[test]
fn it_passes_an_identity_token_on_and_stops_at_a_claim_that_has_none() {
    let stage = Stage::default();
    let spawn = stage.script(
        "spawn",
        "[ $CURSOR_IDENTITY_TOKEN = for-$CURSOR_IDENTITY_NONCE ] && echo ok >>$STAGE/spawned",
    );
    let (mock, _server, mut controller) =
        Mock::start(&stage, &["--spawn", &spawn, "--pool", "gpu", "--identity-audience", "vault"]);
    mock.announce("created", &request(1, "gpu"));
    until("it is spawned", || stage.read("spawned") == "ok\n");
    mock.announce("created", &request(2, "gpu"));
    assert!(controller.exit_code() != 0 && mock.world().releases == 1);
    assert_has!(controller.log(), "drop --identity-audience");
}
