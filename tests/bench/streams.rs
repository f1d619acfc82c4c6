//! A lot of output, and large files.

use std::io::sink;
use std::process::Stdio;

use paddock_tests::{Hub, Run};

use crate::connection::Connection;
use crate::timing::Schedule;

const GIBIBYTE: u64 = 1 << 30;

pub(crate) fn run() {
    let hub = Hub::start();
    let (worker, agent) = hub.seat(&[]);
    let (mut connection, schedule) = (Connection::to(&hub), Schedule::alternating(3));
    hub.sh("seq 40000000 | head -c 256M >quarter");
    let command = "cat quarter quarter quarter quarter";
    let pipe = || drop(hub.sh(&format!("{command} | cat >/dev/null")));

    let follow = || assert_eq!(connection.follow(&agent.id, command), GIBIBYTE);
    schedule.compare("1 GiB of output, followed", follow, "a local pipe", pipe);
    schedule.compare(
        "1 GiB of output, not followed",
        || assert_eq!(agent.shell(command)["stdoutBytes"], GIBIBYTE),
        "a local pipe",
        pipe,
    );
    let exec = || {
        drop(
            hub.cli(&["exec", "--agent", &agent.id, "--", "sh", "-c", command])
                .stdout(Stdio::null())
                .succeed(),
        );
    };
    schedule.compare("1 GiB through `paddock exec`", exec, "a local pipe", pipe);

    let (bytes, copy) =
        (std::fs::read(hub.path("work/quarter")).unwrap(), || drop(hub.sh("cat quarter | cat >copy")));
    let route = |method: &str| format!("{method} {}", agent.path("/files?path=upload"));
    schedule.compare(
        "`PUT /files`, 256 MiB",
        || _ = connection.exchange(&route("PUT"), &bytes, &mut sink()),
        "a local pipe to a file",
        copy,
    );
    schedule.compare(
        "`GET /files`, 256 MiB",
        || assert_eq!(connection.exchange(&route("GET"), b"", &mut sink()), GIBIBYTE / 4),
        "a local pipe to a file",
        copy,
    );
    println!(
        "\nPeak memory: worker {} MiB, hub {} MiB.",
        worker.peak_mebibytes(),
        hub.process.peak_mebibytes()
    );
}
