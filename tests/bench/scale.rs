//! One hub with 10,000 connected workers and 100,000 waiting requests.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use paddock_link::Role;
use paddock_protocol::link::{Frame, Hello, PATH, Readiness, Status, VERSIONS};
use paddock_tests::{Backend, Hub, block_on};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::connection::Connection;
use crate::fleet::fill;
use crate::memory::Memory;
use crate::timing::{SPACED, figure};

const WORKERS: u32 = 10_000;

pub(crate) fn run() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    // One owner stands in for a whole team here.
    let [full, empty] = [(); 2].map(|()| Hub::on(Backend::Sqlite, &["--rate-limit", "0"]));
    full.set(json!({"maxWaitingPerOwner": 0}));
    let [(_one, busy), (_other, alone)] = [&full, &empty].map(|hub| {
        hub.write("work/small", "x".repeat(4 << 10));
        hub.seat(&[])
    });

    let before = Memory::of(full.process.pid());
    block_on(stream::iter(0..WORKERS).for_each_concurrent(64, |number| connect(&full, number)));
    let connected = Memory::of(full.process.pid());
    fill(&full, 0..100_000);
    assert_eq!(full.fleet("?limit=1")["totalCount"], WORKERS + 1);
    // Until the store's log has been copied back.
    std::thread::sleep(Duration::from_secs(2));

    let (mut to_full, mut to_empty) = (Connection::to(&full), Connection::to(&empty));
    for (tool, input) in [("shell", json!({"command": "echo ok"})), ("read_file", json!({"path": "small"}))] {
        SPACED.compare(
            &format!("`{tool}`"),
            || drop(to_full.call(&busy.id, tool, &input)),
            "an empty hub",
            || drop(to_empty.call(&alone.id, tool, &input)),
        );
    }
    println!(
        "\nThe hub holds {} KiB for each worker, and {} MiB in all.",
        figure((connected.resident - before.resident) / f64::from(WORKERS)),
        figure(Memory::of(full.process.pid()).resident / 1024.0),
    );
}

/// A worker's link, with its hello and heartbeats and nothing behind it. It has carried a large frame.
async fn connect(hub: &Hub, number: u32) {
    let mut socket = TcpStream::connect(hub.address()).await.unwrap();
    let upgrade = format!(
        "GET {PATH} HTTP/1.1\r\nAuthorization: Bearer {}\r\nConnection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: {}\r\n\r\n",
        hub.api.key,
        paddock_link::generate_key()
    );
    socket.write_all(upgrade.as_bytes()).await.unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        assert_ne!(socket.read_buf(&mut head).await.unwrap(), 0, "the hub hung up");
    }
    let (link, mut frames) = paddock_link::open(socket, Role::Client);
    let profile = json!({
        "workerId": format!("idle-{number}"), "instance": paddock_protocol::InstanceId::random(), "name": "idle", "pool": "other",
        "labels": [{"key": "rack", "value": (number % 100).to_string()}], "roots": ["/srv/work"], "repos": [],
        "confinement": ["filesystem", "process"], "idleTimeoutSeconds": 0,
    });
    link.send(Frame::Hello(Hello {
        min_version: *VERSIONS.start(),
        max_version: *VERSIONS.end(),
        profile: profile.to_string(),
        status: Status { readiness: Readiness::Ready.into(), ..Status::default() },
        tools: format!("[{}]", " ".repeat(100_000)),
        ..Hello::default()
    }));
    let answer = frames.next().await.unwrap();
    assert!(matches!(answer, Frame::Welcome(_)), "{answer:?}");
    tokio::spawn(async move { while frames.next().await.is_ok() {} });
}
