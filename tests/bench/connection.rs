//! One kept-alive HTTP connection, with as little client as possible in the measurement.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use paddock_tests::Hub;
use serde_json::{Value, json};

pub(crate) struct Connection {
    socket: BufReader<TcpStream>,
    key: String,
}

impl Connection {
    pub(crate) fn to(hub: &Hub) -> Self {
        let socket = TcpStream::connect(hub.address()).unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket: BufReader::with_capacity(256 << 10, socket), key: hub.api.key.clone() }
    }

    /// Sends a request that must succeed, and copies the reply's body to `sink`. Returns its length.
    pub(crate) fn exchange(&mut self, route: &str, body: &[u8], sink: &mut impl Write) -> u64 {
        let head = format!(
            "{route} HTTP/1.1\r\nAuthorization: Bearer {}\r\nContent-Length: {}\r\n\r\n",
            self.key,
            body.len()
        );
        let (first, rest) = body.split_at(body.len().min(64 << 10));
        for bytes in [&[head.as_bytes(), first].concat(), rest] {
            self.socket.get_mut().write_all(bytes).unwrap();
        }
        let head: Vec<_> =
            std::iter::repeat_with(|| self.line()).take_while(|line| !line.is_empty()).collect();
        assert!(head[0].starts_with("HTTP/1.1 2"), "{route}: {head:?}");
        if let Some(length) = head.iter().find_map(|line| line.strip_prefix("content-length: ")) {
            return self.copy(length.parse().unwrap(), sink);
        }
        let mut total = 0;
        loop {
            let length = u64::from_str_radix(&self.line(), 16).unwrap();
            total += self.copy(length, sink);
            self.line();
            if length == 0 {
                return total;
            }
        }
    }

    pub(crate) fn json(&mut self, route: &str, body: &Value) -> Value {
        let mut reply = Vec::new();
        self.exchange(route, body.to_string().as_bytes(), &mut reply);
        serde_json::from_slice(&reply).unwrap()
    }

    /// The result of a call that must complete.
    pub(crate) fn call(&mut self, agent: &str, tool: &str, input: &Value) -> Value {
        let mut call =
            self.json(&format!("POST /v1/agents/{agent}/calls"), &json!({"tool": tool, "input": input}));
        assert_eq!(call["status"], "completed", "{call}");
        call["result"].take()
    }

    fn line(&mut self) -> String {
        (&mut self.socket).lines().next().unwrap().unwrap()
    }

    fn copy(&mut self, length: u64, sink: &mut impl Write) -> u64 {
        io::copy(&mut (&mut self.socket).take(length), sink).unwrap()
    }
}
