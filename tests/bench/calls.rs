//! One small call, through hub, link, worker and sandbox.

use std::fs;

use paddock_client::Client;
use paddock_tests::{Hub, Run, block_on, require};
use serde_json::json;

use crate::connection::Connection;
use crate::timing::{BACK_TO_BACK, SPACED, Schedule};

const BASH: &str = "local `bash -c`";

pub(crate) fn run() {
    let hub = Hub::start();
    let (_worker, agent) = hub.seat(&["--shared-workspace"]);
    let (mut connection, bash) = (Connection::to(&hub), require("bash"));
    // Bash starts sooner in the C locale, and a seat's is UTF-8.
    let local =
        || assert_eq!(hub.command(&bash).env("LANG", "C.UTF-8").args(["-c", "echo ok"]).succeed(), "ok");
    for (work, schedule, input) in [
        ("`echo`, back to back", BACK_TO_BACK, json!({"command": "echo ok"})),
        ("`echo`, 5 ms apart", SPACED, json!({"command": "echo ok"})),
        ("`echo` with its own `env`", SPACED, json!({"command": "echo ok", "env": {"A": "1"}})),
    ] {
        schedule.compare(
            work,
            || assert_eq!(connection.call(&agent.id, "shell", &input)["stdout"], "ok\n"),
            BASH,
            local,
        );
    }
    let handle = Client::connect(&hub.api.url, hub.api.key.clone()).unwrap().agent(agent.id.parse().unwrap());
    BACK_TO_BACK.compare(
        "`echo` by the Rust client, back to back",
        || assert_eq!(block_on(handle.shell("echo ok")).unwrap().output.stdout, "ok\n"),
        BASH,
        local,
    );
    Schedule::alternating(50).compare(
        "`paddock exec --agent`",
        || drop(hub.cli(&["exec", "--agent", &agent.id, "--", "echo"]).succeed()),
        BASH,
        local,
    );

    let mut other = Connection::to(&hub);
    let mut health = || drop(other.json("GET /healthz", &json!(null)));
    for (size, length, schedule) in
        [("4 KiB", 4 << 10, BACK_TO_BACK), ("1 MiB", 1 << 20, Schedule::alternating(30))]
    {
        let content = format!("{}\n", "x".repeat(63)).repeat(length / 64 - 1) + "first\n";
        let (write, read) = (json!({"path": "file", "content": content}), json!({"path": "file"}));
        let edit = json!({"path": "file", "edits": [{"oldText": "first", "newText": "first!"}]});
        let replace = || fs::rename(hub.write("outside/draft", &content), hub.path("outside/file")).unwrap();
        schedule.compare(
            &format!("`write_file`, {size}"),
            || drop(connection.call(&agent.id, "write_file", &write)),
            "local write and rename",
            replace,
        );
        schedule.compare(
            &format!("`read_file`, {size}"),
            || assert_eq!(connection.call(&agent.id, "read_file", &read)["content"], content),
            "`GET /healthz`",
            &mut health,
        );
        schedule.compare(
            &format!("`edit_file`, {size}"),
            || drop(connection.call(&agent.id, "edit_file", &edit)),
            "local write and rename",
            replace,
        );
    }

    agent.leave();
    Schedule::alternating(30).compare(
        "`paddock exec` on a warm worker",
        || drop(hub.cli(&["exec", "--", "echo"]).succeed()),
        BASH,
        local,
    );
    Schedule::alternating(20).compare(
        "`paddock dev -- echo`",
        || drop(hub.paddock(["dev", "--", "echo"]).succeed()),
        BASH,
        local,
    );
}
