//! What traces and metrics add to a call, and what a scrape takes.

use paddock_tests::{Backend, Collector, Hub, Scraper, until};
use serde_json::json;

use crate::connection::Connection;
use crate::timing::{BACK_TO_BACK, SPACED, Schedule};

pub(crate) fn run() {
    let collector = Collector::start();
    let (name, endpoint) = collector.variable();
    let (mut traced, plain) =
        (Hub::with_env(Backend::Sqlite, &Scraper::FLAGS, vec![collector.variable()]), Hub::start());
    let _workers = [traced.worker().env(name, endpoint).start(), plain.worker().start()];
    let [(agent, mut ours), (plain_agent, mut floor)] = [&traced, &plain].map(|hub| {
        hub.write("work/file", "x".repeat(4 << 10));
        (hub.agent().id, Connection::to(hub))
    });
    // Long enough for several batches to leave meanwhile.
    let burst = Schedule { rounds: 40, ..BACK_TO_BACK };
    for (tool, input) in [("shell", json!({"command": "echo ok"})), ("read_file", json!({"path": "file"}))] {
        for (pace, schedule) in [("back to back", burst), ("5 ms apart", SPACED)] {
            schedule.compare(
                &format!("`{tool}`, {pace}, with every span exported and metrics kept"),
                || drop(ours.call(&agent, tool, &input)),
                "with neither",
                || drop(floor.call(&plain_agent, tool, &input)),
            );
        }
    }
    until("both sides' spans have come", || {
        ["call", "tool"]
            .iter()
            .all(|name| collector.spans().iter().filter(|span| span.name == *name).count() > 8000)
    });
    let metrics = Scraper::of(&mut traced.process);
    Schedule::alternating(100).compare(
        "A scrape",
        || drop(metrics.series()),
        "`/healthz`",
        || {
            drop(traced.api.get("/healthz"));
        },
    );
}
