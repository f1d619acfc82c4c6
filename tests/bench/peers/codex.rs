//! Codex's `exec-server`, over its WebSocket, with its sandbox on.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::linux::net::TcpStreamExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use paddock_tests::{Process, Run, Stage, text};
use serde_json::{Value, json};
use tungstenite::{Message, Utf8Bytes, WebSocket};

use super::{Peer, free_address, install};
use crate::connection::dial_once_up;

/// Nothing that would reach another host.
const SETTINGS: &str = r#"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }
"#;

pub(super) struct Codex {
    pub(super) process: Process,
    socket: WebSocket<Acknowledging>,
    requests: u64,
    work: String,
    env: Value,
    sandbox: Value,
}

impl Codex {
    /// Writes its settings, and gives the step that starts it. It must be the only thing that is timed.
    pub(super) fn prepare(stage: &Stage) -> impl FnOnce() -> Self {
        let (program, address) = (install::codex(), free_address());
        // It refuses a home in the temporary directory.
        let home = install::bubblewrap().with_file_name("codex-home");
        std::fs::create_dir_all(&home)
            .and_then(|()| std::fs::write(home.join("config.toml"), SETTINGS))
            .unwrap();
        let path = format!("{}:/usr/bin:/bin", install::bubblewrap().display());
        let (work, env) = (
            format!("file://{}", stage.at("work")),
            json!({"PATH": path, "HOME": stage.at("home"), "LANG": "C.UTF-8"}),
        );
        let entries = json!([
            {"path": {"type": "special", "value": {"kind": "root"}}, "access": "read"},
            {"path": {"type": "path", "path": work}, "access": "write"},
        ]);
        let files = json!({"type": "restricted", "entries": entries});
        let permissions = json!({"type": "managed", "file_system": files, "network": "restricted"});
        let sandbox = json!({"permissions": permissions, "cwd": work, "windowsSandboxLevel": "disabled"});
        let mut command = stage.command(program);
        command.env("CODEX_HOME", home).env("PATH", path).args([
            "exec-server",
            "--listen",
            &format!("ws://{address}"),
        ]);
        move || {
            let process = command.start();
            let (socket, _) =
                tungstenite::client(format!("ws://{address}/"), Acknowledging(dial_once_up(&address)))
                    .expect("Codex takes a WebSocket");
            let mut codex = Self { process, socket, requests: 0, work, env, sandbox };
            codex.call("initialize", &json!({"clientName": "bench"}));
            codex.send(&json!({"method": "initialized", "params": {}}));
            codex
        }
    }

    /// Runs a command, and passes on each piece of its output as it came, in base64.
    fn run(&mut self, command: &str, mut take: impl FnMut(&str)) {
        let start = json!({
            "processId": self.requests.to_string(), "argv": ["/bin/bash", "-c", command],
            "cwd": self.work, "env": self.env, "tty": false, "sandbox": self.sandbox,
        });
        self.request("process/start", &start);
        loop {
            // Parsing would make this client the limit.
            let message = self.receive();
            match message.split_once(r#""chunk":""#).and_then(|(_, rest)| rest.split_once('"')) {
                Some((chunk, _)) => take(chunk),
                None if message.contains(r#""process/closed""#) => return,
                None => assert!(!message.contains(r#""error":"#), "{message}"),
            }
        }
    }

    fn call(&mut self, method: &str, params: &Value) -> Value {
        self.request(method, params);
        loop {
            let mut reply: Value = serde_json::from_str(&self.receive()).unwrap();
            if reply["id"] == self.requests {
                assert!(reply["error"].is_null(), "{reply}");
                return reply["result"].take();
            }
        }
    }

    fn request(&mut self, method: &str, params: &Value) {
        self.requests += 1;
        self.send(&json!({"id": self.requests, "method": method, "params": params}));
    }

    fn send(&mut self, message: &Value) {
        self.socket.send(Message::text(message.to_string())).unwrap();
    }

    fn receive(&mut self) -> Utf8Bytes {
        loop {
            if let Message::Text(message) = self.socket.read().unwrap() {
                return message;
            }
        }
    }
}

impl Peer for Codex {
    fn shell(&mut self, command: &str) -> String {
        let mut output = Vec::new();
        self.run(command, |chunk| STANDARD.decode_vec(chunk, &mut output).unwrap());
        String::from_utf8(output).unwrap()
    }

    fn stream(&mut self, command: &str) -> u64 {
        let mut bytes = 0;
        self.run(command, |chunk| bytes += chunk.trim_end_matches('=').len() as u64 * 3 / 4);
        bytes
    }

    fn read(&mut self, name: &str) -> String {
        let file = json!({"path": format!("{}/{name}", self.work), "sandbox": self.sandbox});
        String::from_utf8(STANDARD.decode(text(&self.call("fs/readFile", &file)["dataBase64"])).unwrap())
            .unwrap()
    }

    fn write(&mut self, name: &str, content: &str) {
        let (path, data) = (format!("{}/{name}", self.work), STANDARD.encode(content));
        self.call("fs/writeFile", &json!({"path": path, "dataBase64": data, "sandbox": self.sandbox}));
    }
}

/// Codex leaves Nagle's algorithm on, which costs a client that delays its acknowledgements 40 ms a call.
#[derive(Debug)]
struct Acknowledging(TcpStream);

impl Read for Acknowledging {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.0.set_quickack(true).map(|()| count)
    }
}

impl Write for Acknowledging {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
