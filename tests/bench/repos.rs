//! How soon a claim has its clone, and what masking secrets costs a stream.

use std::io::{BufWriter, Write, sink};
use std::process::Stdio;

use paddock_tests::{Agent, Backend, GitServer, Hub, until};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::connection::Connection;
use crate::timing::{Samples, Schedule};

const ROUNDS: usize = 5;
const COMMITS: usize = 3000;

/// Each commit replaces some lines of some files with random ones, so git finds deltas as it does in real history.
fn make_history(git: &GitServer, repo: &str, files: usize) {
    let (bare, mut random) = (git.at(&format!("served/{repo}.git")), StdRng::seed_from_u64(1));
    git.sh(&format!("git init -q --bare {bare}"));
    let mut import = git
        .command("git")
        .args(["-C", &bare, "fast-import", "--quiet"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stream = BufWriter::new(import.stdin.take().unwrap());
    let line = |random: &mut StdRng| {
        format!("    let value = 0x{:032x} ^ 0x{:032x};\n", random.random::<u128>(), random.random::<u128>())
    };
    let mut contents: Vec<Vec<_>> =
        (0..files).map(|_| (0..150).map(|_| line(&mut random)).collect()).collect();
    for commit in 0..COMMITS {
        writeln!(stream, "commit refs/heads/main\ncommitter Test <test@example.com> {commit} +0000\ndata 0")
            .unwrap();
        let changed: Vec<_> = if commit == 0 {
            (0..files).collect()
        } else {
            (0..12).map(|_| random.random_range(0..files)).collect()
        };
        for file in changed {
            let from = random.random_range(0..110);
            contents[file][from..from + 40].fill_with(|| line(&mut random));
            let text = contents[file].concat();
            writeln!(stream, "M 644 inline src/{}/{file}.rs\ndata {}\n{text}", file / 25, text.len())
                .unwrap();
        }
    }
    drop(stream);
    assert!(import.wait().unwrap().success());
    git.sh(&format!("git -C {bare} repack -qadf --window=4"));
}

pub(crate) fn clones() {
    let git = GitServer::start();
    let hub = git.hub(Backend::Sqlite);
    let _worker = hub.cloner().start();
    for files in [500, 5000] {
        let repo = format!("acme/files{files}");
        make_history(&git, &repo, files);
        git.write("tokens/own", &repo);
        let (url, [mut first, mut repeat, mut floor]) =
            (git.url(&repo), [(); 3].map(|()| Samples::default()));
        for _ in 0..ROUNDS {
            hub.sh("rm -rf ../outside/clone ~/.local/share/paddock/worker/mirrors; sync");
            floor.time(|| {
                hub.sh(&format!("git clone -q {} ../outside/clone", url.replace("//", "//me:own@")))
            });
            for samples in [&mut first, &mut repeat] {
                hub.sh("sync");
                let agent = samples.time(|| {
                    let agent = hub.agent_on(json!([{"url": url}]));
                    agent.sh("test -f src/0/0.rs");
                    agent
                });
                agent.leave();
                until("the clone is gone", || hub.sh("ls -A").is_empty());
            }
        }
        let size = git.sh(&format!("du -sm ../served/{repo}.git/objects | cut -f1"));
        first.show(&format!("First claim, {size} MiB of history, {files} files"), "`git clone`", &floor);
        repeat.show(&format!("Repeat claim, {size} MiB of history, {files} files"), "`git clone`", &floor);
    }
}

pub(crate) fn masking() {
    let (hub, mut random) = (Hub::start(), StdRng::seed_from_u64(1));
    hub.set(json!({"syncSecrets": true}));
    let _workers =
        [(); 3].map(|()| hub.worker().args(["--sync-dashboard-secrets", "--shared-workspace"]).start());
    let sources = paddock_tests::repository().join("crates");
    hub.sh(&format!("find {} -name '*.rs' -exec cat {{}} + >../text; while cat ../text; do :; done | head -c 256M >quarter", sources.display()));
    let command = "cat quarter quarter quarter quarter";
    let plain = hub.agent();
    plain.sh("true");
    for shortest in [20, 6] {
        // Among them are a URL, whose start is common in text, and one as long as a private key.
        for number in 0..100 {
            let length = match number {
                0 => shortest,
                1 => 3000,
                _ => random.random_range(20..80),
            };
            let value: String =
                (0..length).map(|_| char::from(random.sample(rand::distr::Alphanumeric))).collect();
            let value = if number == 2 { format!("https://user:{value}@example.com") } else { value };
            hub.api.put(&format!("/v1/me/secrets/SECRET_{number}"), json!({"value": value})).is(200);
        }
        let masked = hub.agent();
        masked.sh("test $SECRET_99");
        let follow = |agent: &Agent| {
            let id = format!("stream-{}", rand::random::<u64>());
            agent.begin(&id, json!({"command": command}));
            Connection::to(&hub).exchange(
                &format!("GET {}", agent.path(&format!("/calls/{id}/output"))),
                b"",
                &mut sink(),
            );
        };
        let (work, schedule) =
            (format!("100 secrets, the shortest of {shortest} bytes: 1 GiB"), Schedule::alternating(ROUNDS));
        schedule.compare(&format!("{work}, followed"), || follow(&masked), "no secrets", || follow(&plain));
        schedule.compare(
            &format!("{work}, not followed"),
            || drop(masked.shell(command)),
            "no secrets",
            || drop(plain.shell(command)),
        );
    }
}
