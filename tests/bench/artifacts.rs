//! A large artifact, and calls while it is uploaded.

use std::io::sink;
use std::time::Duration;

use paddock_tests::Hub;
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::timing::{Samples, Schedule};

const GIBIBYTE: u64 = 1 << 30;
const PAUSE: Duration = Duration::from_millis(5);

pub(crate) fn run() {
    let hub = Hub::start();
    let (worker, agent) = hub.seat(&[]);
    let (mut connection, schedule) = (Connection::to(&hub), Schedule::alternating(3));
    let peaks =
        || format!("worker {} MiB, hub {} MiB", worker.peak_mebibytes(), hub.process.peak_mebibytes());
    agent.sh("cd $CURSOR_ARTIFACTS_DIR/..; head -c 1G /dev/urandom >large; sync large");
    let (large, before) = (agent.sh("echo $PWD/large"), peaks());

    let (list, echo) = (format!("GET {}", agent.path("/artifacts")), json!({"command": "echo ok"}));
    // Each upload replaces the last. `meanwhile` is run until the hub lists the new one.
    let upload = |connection: &mut Connection, meanwhile: &mut dyn FnMut(&mut Connection)| {
        let earlier = connection.json(&list, &Value::Null);
        agent.sh("ln large artifacts/large");
        while connection.json(&list, &Value::Null) == earlier {
            meanwhile(connection);
        }
        agent.sh("rm artifacts/large");
    };
    let (mut uploads, mut copies) = (Samples::default(), Samples::default());
    let (mut busy, mut idle) = (Samples::default(), Samples::default());
    let call = |samples: &mut Samples, connection: &mut Connection| {
        std::thread::sleep(PAUSE);
        samples.time(|| assert_eq!(connection.call(&agent.id, "shell", &echo)["stdout"], "ok\n"));
    };
    for _ in 0..3 {
        uploads.time(|| upload(&mut connection, &mut |_| std::thread::sleep(PAUSE)));
        copies.time(|| hub.sh(&format!("cat {large} | cat >copy; sync copy")));
        hub.sh("rm copy");
        upload(&mut connection, &mut |connection| call(&mut busy, connection));
        // Meanwhile the worker sees that the file is gone, and so leaves no gap before it sends the next.
        (0..200).for_each(|_| call(&mut idle, &mut connection));
    }
    uploads.show("A 1 GiB artifact, from written to listed", "a local pipe to a file, synced", &copies);
    busy.show("`echo` meanwhile, 5 ms apart", "the same with no upload", &idle);

    let content = format!("GET {}", agent.path("/artifacts/content?path=artifacts/large"));
    schedule.compare(
        "Downloading it",
        || assert_eq!(connection.exchange(&content, b"", &mut sink()), GIBIBYTE),
        "a local pipe",
        || drop(hub.sh(&format!("cat {large} | cat >/dev/null"))),
    );
    println!("\nPeak memory before: {before}. After: {}.", peaks());
}
