//! Exact bytes, bounded text, and back-pressure.

use paddock_tests::{Hub, assert_has, eventually, text, until};
use serde_json::json;

#[test]
fn results_hold_head_and_tail_and_output_holds_the_exact_bytes() {
    let hub = Hub::start();
    let (_worker, agent) = hub.seat(&[]);
    agent.begin("long", json!({"command": "seq 500000; printf '\\xff\\0end' >&2"}));
    let result = agent.outcome("long")["result"].take();
    let exact: String = (1..=500_000).map(|number| number.to_string() + "\n").collect();
    let stdout = text(&result["stdout"]);
    assert!(stdout.starts_with("1\n2\n") && stdout.ends_with("499999\n500000\n") && stdout.len() <= 64 << 10);
    assert_eq!(
        [&result["truncated"], &result["stdoutBytes"], &result["stderr"]],
        [&json!(true), &json!(exact.len()), &json!("\u{fffd}\0end")]
    );

    assert!(agent.output("long", "").rest() == exact.as_bytes());
    assert!(agent.output("long", "offset=1000001").rest() == exact.as_bytes()[1_000_001..]);
    assert_eq!(agent.output("long", "offset=99999999").rest(), b"");
    assert_eq!(agent.output("long", "stream=stderr").rest(), b"\xff\0end");
    assert_eq!(agent.sh("echo late > >(cat)"), "late");

    agent.leave();
    assert_eq!(agent.output("long", "").status, 410);
    assert_eq!(agent.get("/calls/long")["result"], result);
}

#[test]
fn a_reader_that_stalls_holds_back_only_its_own_call() {
    let hub = Hub::start();
    let (mut worker, agent) = hub.seat(&[]);
    agent.begin(
        "flood",
        json!({"command": "read; trap 'wait; echo the end; exit' TERM; yes & wait", "stdin": true}),
    );
    let stalled = agent.output("flood", "");
    agent.result("process", json!({"action": "input", "callId": "flood", "text": "\n"}));
    let progress = || agent.result("process", json!({"action": "output", "callId": "flood"}));
    let total = || progress()["totalBytes"].as_u64().unwrap();

    // The command waits for its reader...
    let held_at = eventually("the spool is full", || {
        Some(total()).filter(|before| {
            *before > 256 << 20 && agent.sh("sleep 0.2; echo other") == "other" && total() == *before
        })
    });
    assert!(held_at < 300 << 20, "{held_at}");
    // ...until that has stalled for 30 s.
    until("the reader is cut off", || total() > held_at + (64 << 20));
    assert!(progress()["droppedBytes"].as_u64().unwrap() > 32 << 20);
    assert!(
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| stalled.rest())).is_err(),
        "the cut must not look like the end"
    );
    assert_eq!(agent.output("flood", "offset=0").status, 410);

    agent.post("/calls/flood/cancel", json!({})).is(200);
    let ended = agent.outcome("flood");
    assert!(ended["status"] == "cancelled" && text(&ended["result"]["stdout"]).starts_with("y\ny\n"));
    assert_has!(ended["result"]["stdout"], "the end", "left out");
    assert!(worker.peak_mebibytes() < 100 && hub.process.peak_mebibytes() < 100);

    agent.leave();
    worker.says("the seat has ended");
    assert!(hub.sh("du -sm ~/.local/share/paddock | cut -f1").parse::<u32>().unwrap() < 5);
}

#[test]
fn an_attached_reader_loses_nothing_of_more_than_the_spool_holds() {
    let hub = Hub::start();
    let (_worker, agent) = hub.seat(&[]);
    agent.begin("big", json!({"command": "read; head -c 400000000 /dev/zero", "stdin": true}));
    let mut output = agent.output("big", "");
    agent.result("process", json!({"action": "input", "callId": "big", "text": "\n"}));
    until("the spool is full", || {
        agent.result("process", json!({"action": "output", "callId": "big", "offset": u64::MAX}))["totalBytes"].as_u64() > Some(256 << 20)
    });
    assert_eq!(
        std::iter::from_fn(|| output.chunk().unwrap()).map(|chunk| chunk.len()).sum::<usize>(),
        400_000_000
    );
}

#[test]
fn the_key_is_masked_wherever_it_shows_up() {
    let hub = Hub::start();
    let key = hub.api.key.clone();
    hub.write("work/leak", format!("key={key}\n"));
    let (_worker, agent) = hub.seat(&[]);
    agent.begin("split", json!({"command": "head -c 20 leak; sleep 0.4; tail -c +21 leak"}));
    assert_eq!(agent.output("split", "").rest(), b"key=[paddock:masked]\n");
    assert_eq!(agent.outcome("split")["result"]["stdoutBytes"], 21);
    for call in [
        agent.call("read_file", json!({"path": "leak"})),
        agent.call("grep", json!({"pattern": "key"})),
        agent.call("read_file", json!({"path": key})),
    ] {
        assert!(!call.to_string().contains(&key));
        assert_has!(call, "[paddock:masked]");
    }
    assert_has!(
        agent.error("write_file", json!({"path": "leak", "content": "key=[paddock:masked]\n"})),
        "edit_file"
    );
    assert_eq!(hub.api.get(&agent.path("/files?path=leak")).text(), format!("key={key}\n"));
}
