//! What a client hears while a call takes its time: why it waits, and what it prints.

use std::convert::Infallible;
use std::time::Duration;

use paddock_hub::Caller;
use paddock_protocol::agents::{WaitReason, Waiting};
use paddock_protocol::calls::{CallStatus, Stream};
use paddock_protocol::{AgentId, CallId};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

const TICK: Duration = Duration::from_millis(250);
/// Clients that wait only as long as they hear something get at least this.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// A model can act on a reason, but not on its client's timeout, which is often a minute.
const HOPELESS_WAIT: Duration = Duration::from_secs(30);
/// Output past this is not brought to the hub only to show its last line.
const MAX_FOLLOWED_BYTES: usize = 4 << 20;
const MAX_MESSAGE_BYTES: usize = 2000;

pub(crate) struct Progress<'a> {
    /// Null if the client wants none.
    token: Value,
    to_client: &'a mpsc::Sender<Value>,
    sent: u64,
}

impl<'a> Progress<'a> {
    pub(crate) fn new(token: Value, to_client: &'a mpsc::Sender<Value>) -> Self {
        Self { token, to_client, sent: 0 }
    }

    /// Reports on a call for as long as it is polled. A call that no worker will take is withdrawn.
    pub(crate) async fn report(
        &mut self,
        caller: &Caller,
        agent: &AgentId,
        call: &CallId,
        has_output: bool,
    ) -> Infallible {
        let began = Instant::now();
        let mut said = (String::new(), began);
        loop {
            sleep(TICK).await;
            let Ok(current) = caller.get_call(agent, call, Duration::ZERO).await else { continue };
            let message = match (current.outcome.status, current.approval) {
                (CallStatus::Queued, _) => {
                    let Ok(Some(Waiting { reason, message, .. })) =
                        caller.agent(agent).await.map(|agent| agent.waiting)
                    else {
                        continue;
                    };
                    let is_hopeless = matches!(
                        reason,
                        WaitReason::NoWorkers | WaitReason::NoMatch | WaitReason::WorkersSpent
                    ) && began.elapsed() > HOPELESS_WAIT;
                    if is_hopeless {
                        caller
                            .withdraw_call(
                                agent,
                                call,
                                &format!("{message}. Tell the user, or try again later"),
                            )
                            .await
                            .ok();
                    }
                    format!("waiting for a worker: {message}")
                }
                (_, Some(approval)) => {
                    format!("waiting for `paddock approvals approve {agent} {call}`: {}", approval.message)
                }
                // A hook may yet ask, so only output shows that the tool is running.
                _ => {
                    let None = self.follow(caller, agent, call, has_output).await;
                    "running".to_owned()
                }
            };
            if message != said.0 || said.1.elapsed() > HEARTBEAT {
                self.send(&message);
                said = (message, Instant::now());
            }
        }
    }

    /// Passes a command's output on, once its streams are there. It returns only if they are not yet.
    async fn follow(
        &mut self,
        caller: &Caller,
        agent: &AgentId,
        call: &CallId,
        has_output: bool,
    ) -> Option<Infallible> {
        if !has_output || self.token.is_null() {
            return None;
        }
        let open = |stream| caller.output(agent, call, stream, 0);
        let streams =
            timeout(HEARTBEAT / 2, async { tokio::try_join!(open(Stream::Stdout), open(Stream::Stderr)) })
                .await
                .ok()?
                .ok()?;
        let (printed, mut news) = watch::channel(Vec::new());
        let read = async |mut stream: paddock_hub::OutputStream| {
            let mut total = 0;
            while total < MAX_FOLLOWED_BYTES
                && let Ok(Some(chunk)) = stream.next().await
            {
                total += chunk.len();
                printed.send_modify(|unsent| {
                    unsent.extend_from_slice(&chunk);
                    unsent.drain(..unsent.len().saturating_sub(MAX_MESSAGE_BYTES));
                });
            }
        };
        let tell = async {
            loop {
                timeout(HEARTBEAT, news.changed()).await.ok();
                let mut unsent = Vec::new();
                printed.send_if_modified(|printed| {
                    unsent = std::mem::take(printed);
                    false
                });
                let text = String::from_utf8_lossy(&unsent);
                self.send(if text.trim().is_empty() { "running" } else { text.trim_end() });
                sleep(TICK).await;
            }
        };
        tokio::join!(read(streams.0), read(streams.1), tell).2
    }

    /// A client that does not keep up misses some.
    fn send(&mut self, message: &str) {
        if !self.token.is_null() {
            self.sent += 1;
            let params = json!({"progressToken": self.token, "progress": self.sent, "message": message});
            self.to_client
                .try_send(json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))
                .ok();
        }
    }
}
