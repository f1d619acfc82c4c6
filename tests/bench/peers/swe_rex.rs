//! SWE-ReX's server, in its fastest mode: one process for each command. It has no sandbox.

use paddock_tests::{Process, Run, Stage, text};
use serde_json::json;

use super::{Peer, free_address, install};
use crate::connection::{Connection, dial_once_up};

pub(super) struct SweRex {
    _process: Process,
    address: String,
    token: String,
    work: String,
}

pub(super) struct Client {
    connection: Connection,
    work: String,
}

impl SweRex {
    pub(super) fn start(stage: &Stage) -> Self {
        let (address, token) = (free_address(), rand::random::<u128>().to_string());
        let (host, port) = address.split_once(':').unwrap();
        let mut command = stage.command(install::swe_rex());
        command.env("LANG", "C.UTF-8").args(["--host", host, "--port", port, "--auth-token", &token]);
        Self { _process: command.start(), address, token, work: stage.at("work") }
    }

    /// The server closes one that has been idle for 5 s.
    pub(super) fn client(&self) -> Client {
        let connection = Connection::over(dial_once_up(&self.address), &format!("X-API-Key: {}", self.token));
        Client { connection, work: self.work.clone() }
    }
}

impl Peer for Client {
    fn shell(&mut self, command: &str) -> String {
        let reply = self.connection.json("POST /execute", &json!({"command": ["/bin/bash", "-c", command]}));
        text(&reply["stdout"]).to_owned()
    }

    fn stream(&mut self, command: &str) -> u64 {
        self.shell(command).len() as u64
    }

    fn read(&mut self, name: &str) -> String {
        let reply =
            self.connection.json("POST /read_file", &json!({"path": format!("{}/{name}", self.work)}));
        text(&reply["content"]).to_owned()
    }

    fn write(&mut self, name: &str, content: &str) {
        let file = json!({"path": format!("{}/{name}", self.work), "content": content});
        self.connection.json("POST /write_file", &file);
    }
}
