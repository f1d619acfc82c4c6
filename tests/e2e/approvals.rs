//! Calls that a hook wants a person to decide on.

use paddock_tests::{Agent, Hub, Run, assert_has, eventually, text, until};
use reqwest::Method;
use serde_json::{Value, json};

use super::BACKEND;

fn asks(matcher: &str) -> Value {
    json!({"beforeShellExecution": [{"command": r#"echo '{"permission": "ask", "user_message": "sure?"}'"#, "matcher": matcher}]})
}

/// Sends a call that appends its id to `marks`, and waits until it is asked about.
#[track_caller]
fn ask(agent: &Agent, id: &str) -> Value {
    agent.begin(id, json!({"command": format!("echo {id} >>marks")}));
    eventually("the call is asked about", || {
        Some(agent.get(&format!("/calls/{id}"))).filter(|call| call["status"] == "awaiting_approval")
    })
}

#[test]
fn an_approval_survives_a_restart_and_only_an_admin_answers_the_teams() {
    let mut hub = Hub::on(BACKEND, &[]);
    let admin = hub.key("admin");
    hub.set_hooks(asks("marks"));
    let (_worker, agent) = hub.seat(&[]);
    let asked = ask(&agent, "yes")["approval"].take();
    assert_eq!(
        (&asked["input"], &asked["needsAdmin"]),
        (&json!({"command": "echo yes >>marks", "cwd": hub.at("work")}), &json!(true))
    );
    ask(&agent, "no");
    assert_eq!(agent.sh("echo others move"), "others move");
    hub.crash_and_restart();

    let cli = |args: &[&str]| hub.cli(&["approvals"]).args(args).env("CURSOR_API_KEY", &admin.key).run();
    assert_has!(cli(&[]).stdout, agent.id, "sure?", "echo yes >>marks");
    assert_eq!(hub.key("user").get("/v1/approvals").is(200)["items"], json!([]));
    agent.post("/calls/yes/approve", json!({})).is(403);
    assert_eq!(hub.read("work/marks"), "");
    assert_eq!(
        [
            cli(&["approve", &agent.id, "yes"]).code,
            cli(&["deny", &agent.id, "no", "--reason", "not today"]).code
        ],
        [0, 0]
    );
    assert_eq!(agent.outcome("yes")["status"], "completed");
    assert_has!(agent.outcome("no")["error"], "denied", "sure?", "not today");
    assert_eq!(
        [("yes", "approve"), ("yes", "deny"), ("no", "approve"), ("no", "deny")]
            .map(|(id, how)| admin.post(&agent.path(&format!("/calls/{id}/{how}")), json!({})).status),
        [200, 409, 409, 200]
    );
    assert_has!(agent.timeline(), "approval_requested: ", "approved: ", "denied: ");
    assert_eq!(agent.sh("cat mark?"), "yes");
}

#[test]
fn an_owner_answers_the_projects_and_expiry_and_cancel_are_final() {
    let hub = Hub::on(BACKEND, &[]);
    hub.write("work/.cursor/hooks.json", json!({"hooks": asks("marks")}).to_string());
    let (_worker, agent) = hub.seat(&[]);
    let mut exec = hub.cli(&["exec", "--agent", &agent.id, "--", "touch", "remarks"]).start();
    let command = exec.says("waiting for `paddock ");
    hub.cli(&command.split('`').next().unwrap().split(' ').collect::<Vec<_>>()).succeed();
    assert!(exec.exit_code() == 0 && hub.path("work/remarks").exists());

    ask(&agent, "cancelled");
    assert_eq!(agent.post("/calls/cancelled/cancel", json!({})).is(200)["status"], "cancelled");
    hub.key("admin")
        .with_body(Method::PATCH, "/v1/team/settings", r#"{"approvalTimeoutSeconds": 1}"#)
        .is(200);
    agent.begin("late", json!({"command": "echo late >>marks"}));
    assert_has!(agent.outcome("late")["error"], "denied", "expired");
    assert_eq!(
        ["cancelled", "late"].map(|id| agent.post(&format!("/calls/{id}/approve"), json!({})).status),
        [409; 2]
    );
    assert_eq!(
        (agent.sh("ls"), hub.api.get("/v1/approvals").is(200)),
        ("remarks".to_owned(), json!({"items": []}))
    );
}

#[test]
fn a_call_that_was_never_approved_moves_to_the_next_worker() {
    let hub = Hub::on(BACKEND, &["--worker-grace", "1"]);
    let admin = hub.key("admin");
    hub.set_hooks(asks("marks"));
    let (mut worker, agent) = hub.seat(&[]);
    ask(&agent, "moved");
    for signal in [nix::sys::signal::Signal::SIGTERM, nix::sys::signal::Signal::SIGKILL] {
        worker.signal(signal);
        until("the call is queued again", || agent.get("/calls/moved")["status"] == "queued");
        worker = hub.worker().start();
        ask(&agent, "moved");
    }
    admin.post(&agent.path("/calls/moved/approve"), json!({})).is(200);
    assert_eq!(
        (text(&agent.outcome("moved")["status"]), hub.read("work/marks")),
        ("completed", "moved\n".into())
    );
}

#[test]
fn an_approved_command_starts_where_its_approval_showed() {
    let hub = Hub::on(BACKEND, &[]);
    hub.write("work/.cursor/hooks.json", json!({"hooks": asks("marks")}).to_string());
    let (_worker, agent) = hub.seat(&[]);
    agent.sh("mkdir asked later; cd asked");
    assert_eq!(ask(&agent, "here")["approval"]["input"]["cwd"], hub.at("work/asked"));
    agent.sh("cd ../later");
    agent.post("/calls/here/approve", json!({})).is(200);
    agent.outcome("here");
    assert_eq!(agent.sh("pwd; cat ../asked/*"), format!("{}\nhere", hub.at("work/later")));
}
