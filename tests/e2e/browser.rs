//! The `browser` suite: the dashboard in Chromium. Each test sets a hub up, and runs a scene of `tests/node/dashboard.mts`.

use paddock_tests::{Hub, Run, require};
use serde_json::json;

/// Breaks out of text, attributes and the elements whose content is not parsed, if anything lets it.
const HOSTILE: &str = r#"'"></textarea></title><img src=x onerror=alert(1) id=pwn><script>alert(1)</script>"#;

fn play(hub: &Hub, scene: &str) {
    let modules = require("playwright-core").ancestors().nth(2).unwrap().to_owned();
    let admin = hub.key("admin --user admin@example.com");
    let mut node = hub.typescript("dashboard.mts", &modules);
    node.args([scene, &admin.url, &admin.key, HOSTILE]);
    assert_eq!(node.arg(require("chromium")).succeed(), "done");
}

fn hub_that_asks_about(matcher: &str) -> Hub {
    let hub = Hub::start();
    let command = format!("cat <<'END'\n{}\nEND", json!({"permission": "ask", "user_message": HOSTILE}));
    hub.set_hooks(json!({"beforeShellExecution": [{"command": command, "matcher": matcher}]}));
    hub
}

#[test]
fn hostile_text_stays_text_in_every_field_and_fits_a_phone() {
    let hub = hub_that_asks_about("^sudo");
    let label = format!("note={HOSTILE}");
    let _worker = hub.worker().pool(Some(HOSTILE)).args(["--name", HOSTILE, "--label", &label]).start();
    play(&hub, "hostile");
}

#[test]
fn the_keyboard_alone_signs_in_starts_an_agent_and_approves_a_call() {
    let hub = hub_that_asks_about("^touch");
    let _worker = hub.worker().start();
    play(&hub, "keyboard");
    assert!(hub.path("work/approved").exists());
}

#[test]
fn a_server_on_another_port_is_not_sent_the_session_and_usual_links_still_work() {
    play(&Hub::start(), "neighbour");
}

#[test]
fn updates_come_by_themselves_and_leave_the_reader_alone() {
    let hub = hub_that_asks_about("^sudo");
    let _worker = hub.worker().start();
    play(&hub, "live");
    assert_eq!(hub.read("work/marks"), "once\n");
}
