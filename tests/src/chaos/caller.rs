//! An agent that keeps to the API's rules, and writes down all that it was told.

use std::path::PathBuf;
use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::{Api, block_on, eventually, text};

pub(super) const LINES: usize = 20_000;

pub(super) struct Caller {
    pub(super) api: Api,
    /// The file to which each command appends as it begins and ends.
    pub(super) effects: String,
    /// Marks the processes that commands leave behind.
    pub(super) marker: String,
    /// The store, if it is to lose each call before that is sent again.
    pub(super) forgetful_store: Option<PathBuf>,
}

pub(super) struct History {
    pub(super) agent: String,
    pub(super) calls: Vec<Made>,
}

pub(super) struct Made {
    pub(super) number: usize,
    pub(super) tries: usize,
    pub(super) record: Value,
    /// What following it gave, and whether that came to a clean end.
    pub(super) followed: Option<(Vec<u8>, bool)>,
}

impl Made {
    pub(super) fn status(&self) -> &str {
        text(&self.record["status"])
    }
}

impl Caller {
    pub(super) fn drive(&self, next_call: impl Fn() -> Option<usize>) -> History {
        let agent = paddock_protocol::AgentId::random().to_string();
        let (status, _) = self.insist(&Method::POST, "/v1/agents", &json!({"agentId": agent}));
        assert!(matches!(status, 201 | 409));
        History {
            calls: std::iter::from_fn(next_call).map(|number| self.call(&agent, number)).collect(),
            agent,
        }
    }

    /// Repeats a request until the hub has answered it.
    pub(super) fn insist(&self, method: &Method, path: &str, body: &Value) -> (u16, Value) {
        eventually(&format!("the hub answers {path}"), || {
            answer(self.api.request(method.clone(), path).json(body))
        })
    }

    fn call(&self, agent: &str, number: usize) -> Made {
        let is_followed = number.is_multiple_of(20);
        let work = match number % 20 {
            0 => format!("seq {}; sleep 0.05; seq {} {LINES}", LINES / 2, LINES / 2 + 1),
            1 => format!("setsid sleep {} >/dev/null 2>&1 &", self.marker),
            _ => format!("sleep 0.01; echo {number}"),
        };
        let note = |step: &str| format!("echo {step} {number} {agent} $(<~/seat) >>{}", self.effects);
        let command = format!(
            "test -e ~/seat || mktemp -u XXXXXXXXXXXX >~/seat; {}\n{work}\n{}",
            note("begin"),
            note("end")
        );
        let (calls, mut tries) = (format!("/v1/agents/{agent}/calls"), 0);
        let mut record = eventually("the hub takes a call", || {
            tries += 1;
            let id = format!("call-{number}");
            if let Some(store) = self.forgetful_store.as_ref().filter(|_| tries > 1) {
                super::amnesia::forget_call(store, &id);
            }
            let body = json!({"tool": "shell", "input": {"command": command}, "callId": id});
            answer(
                self.api
                    .request(Method::POST, &format!("{calls}?wait={}", if is_followed { 0 } else { 5 }))
                    .json(&body),
            )
        })
        .1;
        let own = format!("{calls}/{}", record["callId"].as_str().unwrap_or_else(|| panic!("{record}")));
        let followed = is_followed.then(|| self.follow(&own));
        for waits in 0.. {
            if !["queued", "running"].contains(&text(&record["status"])) {
                break;
            }
            assert!(
                waits < 60,
                "a call never ends: {record}; {}",
                self.insist(&Method::GET, &format!("/v1/agents/{agent}"), &Value::Null).1
            );
            record = self.insist(&Method::GET, &format!("{own}?wait=5"), &Value::Null).1;
        }
        Made { number, tries, record, followed }
    }

    fn follow(&self, call: &str) -> (Vec<u8>, bool) {
        let mut bytes = Vec::new();
        for _ in 0..3000 {
            let request = self.api.request(Method::GET, &format!("{call}/output?offset={}", bytes.len()));
            let ended = block_on(async {
                let mut response =
                    request.send().await.ok().filter(|response| !response.status().is_server_error())?;
                while response.status().is_success()
                    && let Some(chunk) = response.chunk().await.ok()?
                {
                    bytes.extend(chunk);
                }
                Some(response.status().is_success())
            });
            match ended {
                Some(is_whole) => return (bytes, is_whole),
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        panic!("the output of {call} never ends")
    }
}

fn answer(request: RequestBuilder) -> Option<(u16, Value)> {
    block_on(async {
        let response = request
            .timeout(Duration::from_secs(15))
            .send()
            .await
            .ok()
            .filter(|response| !response.status().is_server_error())?;
        Some((response.status().as_u16(), response.json().await.ok()?))
    })
}
