//! Requests finding workers, and controllers starting them.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::thread;
use std::time::{Duration, Instant};

use paddock_tests::{FLEET, Hub, Run, text, until};
use serde_json::json;

use crate::connection::Connection;
use crate::timing::Samples;

const ROUNDS: usize = 200;

pub(crate) fn queue() {
    let hub = Hub::on(paddock_tests::Backend::Sqlite, &["--rate-limit", "0"]);
    hub.set(json!({"maxWaitingPerOwner": 0}));
    let _worker = hub.worker().args(["--label", "size=small"]).start();
    let mut measured = Vec::new();
    for (from, to) in [(0, 100), (100, 100_000)] {
        fill(&hub, from..to);
        measured.push((seat(&hub), rematch(&hub), list(&hub)));
    }
    let [(seat_few, rematch_few, list_few), (seat_many, rematch_many, list_many)] = &measured[..] else {
        unreachable!()
    };
    seat_few.0.show("Request to seated on a warm worker", "one durable append", &seat_few.1);
    seat_few.2.show("Request to its first result", "one durable append", &seat_few.1);
    seat_many.0.show("Request to seated, 100,000 waiting", "100 waiting", &seat_few.0);
    rematch_many.show("A freed worker finds its request, 100,000 waiting", "100 waiting", rematch_few);
    list_many.show("A page of the listing, 100,000 waiting", "100 waiting", list_few);
}

/// Queues requests in the worker's own pool that it cannot serve, each with labels of its own: the worst case for matching.
pub(crate) fn fill(hub: &Hub, numbers: std::ops::Range<usize>) {
    thread::scope(|scope| {
        for lane in 0..32 {
            let (numbers, mut connection) = (numbers.clone(), Connection::to(hub));
            scope.spawn(move || {
                for number in numbers.skip(lane).step_by(32) {
                    let key = if number % 2 == 0 { "rack" } else { "ticket" };
                    connection.json("POST /v1/agents", &json!({"labels": [{"key": "size", "value": "small"}, {"key": key, "value": number.to_string()}]}));
                }
            });
        }
    });
}

/// The times to a seat, of a write that is forced to the same disk, and to a first result.
fn seat(hub: &Hub) -> (Samples, Samples, Samples) {
    let (mut seated, mut floor, mut served) = Default::default();
    let (mut connection, mut log) = (Connection::to(hub), File::create(hub.path("log")).unwrap());
    for _ in 0..ROUNDS {
        wait_for_idle(hub);
        Samples::time(&mut floor, || log.write_all(&[0; 4096]).and_then(|()| log.sync_data()).unwrap());
        let created = Samples::time(&mut served, || {
            let created = Samples::time(&mut seated, || connection.json("POST /v1/agents", &json!({})));
            connection.call(text(&created["agent"]["id"]), "shell", &json!({"command": "true"}));
            created
        });
        assert_eq!(created["run"]["status"], "RUNNING");
        connection.json(&format!("POST /v1/agents/{}/archive", text(&created["agent"]["id"])), &json!({}));
    }
    (seated, floor, served)
}

/// Uncordoning a worker makes the hub search the queue for it, in that request.
fn rematch(hub: &Hub) -> Samples {
    let (mut samples, mut connection) = (Samples::default(), Connection::to(hub));
    let worker = format!("POST {FLEET}/{}", text(&hub.fleet("")["workers"][0]["workerId"]));
    for _ in 0..ROUNDS {
        wait_for_idle(hub);
        connection.json(&format!("{worker}/cordon"), &json!({}));
        let agent = hub.agent();
        samples.time(|| connection.json(&format!("{worker}/uncordon"), &json!({})));
        assert!(agent.get("")["waiting"].is_null());
        agent.post("/archive", json!({})).is(200);
    }
    samples
}

fn list(hub: &Hub) -> Samples {
    let (mut samples, mut connection) = (Samples::default(), Connection::to(hub));
    for _ in 0..ROUNDS {
        samples.time(|| {
            connection.exchange(&format!("GET {FLEET}/pending-requests?pool=default"), b"", &mut Vec::new())
        });
    }
    samples
}

pub(crate) fn wait_for_idle(hub: &Hub) {
    until("the workers are idle", || hub.worker_states().iter().all(|state| state == "idle"));
    // Their next shells are still starting.
    thread::sleep(Duration::from_millis(10));
}

pub(crate) fn controller() {
    let hub = Hub::start();
    hub.sh("mkfifo ../started");
    let hook = hub.script("spawn", "echo $CURSOR_REQUEST_ID >$STAGE/started");
    let mut started =
        BufReader::new(File::options().read(true).write(true).open(hub.path("started")).unwrap())
            .lines()
            .map(Result::unwrap);
    let _controllers = [0, 1].map(|_| hub.controller(&["--spawn", &hook]));
    let (mut connection, mut hooked, mut bare) =
        (Connection::to(&hub), Samples::default(), Samples::default());
    for _ in 0..ROUNDS {
        thread::sleep(Duration::from_millis(10));
        hooked.time(|| (connection.json("POST /v1/agents", &json!({})), started.next()));
        thread::sleep(Duration::from_millis(10));
        bare.time(|| (hub.command(&hook).spawn().unwrap(), started.next())).0.wait().unwrap();
    }
    hooked.show("Request to hook start", "a bare spawn", &bare);

    let (began, mut burst, mut floor) = (Instant::now(), Samples::default(), Samples::default());
    fill(&hub, 0..200);
    let spawned: std::collections::BTreeSet<_> = started.by_ref().take(200).collect();
    burst.add(began.elapsed());
    floor.time(|| (0..200).for_each(|_| drop((hub.command(&hook).succeed(), started.next()))));
    burst.show("A burst of 200 requests, two controllers", "200 bare spawns", &floor);
    // The hook notes each of its runs.
    let runs = hub.read("pids").lines().count() - 2 * ROUNDS - 200;
    println!("\nThe burst gave {runs} spawns, for {} different requests.", spawned.len());

    let (hub, mut cold) = (Hub::start(), Samples::default());
    let _controller = hub
        .controller(&["--spawn", &hub.script("spawn", "exec worker --pool --worker-dir $STAGE/work start")]);
    for _ in 0..30 {
        cold.time(|| hub.cli(&["exec", "--", "true"]).succeed());
    }
    println!("`paddock exec` on a pool scaled to zero takes {:.0} ms (p50).", cold.milliseconds(50));
}
