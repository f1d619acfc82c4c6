//! Temporal's development server on SQLite, tuned, through bare gRPC calls.
//!
//! Its cheapest dispatch is timed: a workflow is started, and a poller that was waiting receives its first task.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::client::SendRequest;
use paddock_tests::{Process, Run, Stage, block_on, eventually};
use prost::Message;
use tokio::sync::oneshot;

use super::{free_address, install};
use crate::connection::dial_once_up;

const POLLERS: usize = 16;
const NAMESPACE: &str = "default";
const COMPLETE_WORKFLOW: i32 = 4;
/// No sync for each commit, and no limit on how often its queue is read. The last keeps it from other hosts.
const TUNING: &str = "--sqlite-pragma journal_mode=WAL --sqlite-pragma synchronous=NORMAL
    --dynamic-config-value history.transferProcessorMaxPollRPS=10000
    --dynamic-config-value frontend.enableServerVersionCheck=false";

pub(super) struct Temporal {
    _process: Process,
    service: Service,
}

#[derive(Clone)]
struct Service {
    channel: SendRequest<Bytes>,
    /// By workflow, who wants to know when its task was received.
    starters: Arc<Mutex<HashMap<String, oneshot::Sender<Instant>>>>,
}

impl Temporal {
    pub(super) fn start(stage: &Stage) -> Self {
        let address = free_address();
        let (host, port) = address.split_once(':').unwrap();
        let mut command = stage.command(install::temporal());
        command.env("TEMPORAL_VERSION_CHECK_DISABLED", "1").args(["server", "start-dev", "--headless"]);
        command.args(["--ip", host, "--port", port, "--db-filename", &stage.at("temporal.db")]);
        let (process, socket) = (command.args(TUNING.split_whitespace()).start(), dial_once_up(&address));
        socket.set_nonblocking(true).unwrap();
        let service = block_on(async {
            let (channel, connection) =
                h2::client::handshake(tokio::net::TcpStream::from_std(socket).unwrap()).await.unwrap();
            tokio::spawn(connection);
            Service { channel, starters: Arc::default() }
        });
        let namespace = Named { name: NAMESPACE.into() };
        eventually("Temporal has its namespace", || {
            block_on(service.call::<()>("DescribeNamespace", &namespace))
        });
        block_on(async { (0..POLLERS).for_each(|_| drop(tokio::spawn(service.clone().poll()))) });
        Self { _process: process, service }
    }

    /// Returns once the workflow is complete, with the time that it took to reach its poller.
    pub(super) fn dispatch(&self) -> Duration {
        let (id, (tell, received)) = (rand::random::<u128>().to_string(), oneshot::channel());
        self.service.starters.lock().unwrap().insert(id.clone(), tell);
        let start =
            Start { namespace: NAMESPACE.into(), id: id.clone(), kind: queue(), queue: queue(), request: id };
        let began = Instant::now();
        block_on(async {
            self.service.call::<()>("StartWorkflowExecution", &start).await.expect("the workflow starts");
            received.await.unwrap() - began
        })
    }
}

impl Service {
    /// Until the server is gone.
    async fn poll(self) -> Option<()> {
        let poll = Poll { namespace: NAMESPACE.into(), queue: queue() };
        loop {
            let Task { token, workflow } = self.call("PollWorkflowTaskQueue", &poll).await?;
            let (received_at, Some(workflow)) = (Instant::now(), workflow) else { continue };
            let commands = vec![Command { kind: COMPLETE_WORKFLOW, completion: Some(()) }];
            let done = Done { token, commands, namespace: NAMESPACE.into() };
            self.call::<()>("RespondWorkflowTaskCompleted", &done).await?;
            self.starters.lock().unwrap().remove(&workflow.name)?.send(received_at).ok()?;
        }
    }

    /// Gives nothing for a call that fails, whose reply has no message.
    async fn call<Reply: Message + Default>(&self, method: &str, request: &impl Message) -> Option<Reply> {
        let head = http::Request::post(format!(
            "http://localhost/temporal.api.workflowservice.v1.WorkflowService/{method}"
        ))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("grpc-timeout", "70S");
        let mut channel = self.channel.clone().ready().await.ok()?;
        let (response, mut body) = channel.send_request(head.body(()).unwrap(), false).ok()?;
        let length = u32::try_from(request.encoded_len()).unwrap().to_be_bytes();
        body.send_data([&[0], &length[..], &request.encode_to_vec()].concat().into(), true).ok()?;
        let (mut response, mut reply) = (response.await.ok()?.into_body(), Vec::new());
        while let Some(chunk) = response.data().await {
            let chunk = chunk.ok()?;
            response.flow_control().release_capacity(chunk.len()).ok()?;
            reply.extend(chunk);
        }
        Reply::decode(reply.get(5..)?).ok()
    }
}

fn queue() -> Named {
    Named { name: "bench".into() }
}

/// Any message whose first field is the only one that matters here.
#[derive(Clone, Message)]
struct Named {
    #[prost(string, tag = 1)]
    name: String,
}

#[derive(Message)]
struct Start {
    #[prost(string, tag = 1)]
    namespace: String,
    #[prost(string, tag = 2)]
    id: String,
    #[prost(message, required, tag = 3)]
    kind: Named,
    #[prost(message, required, tag = 4)]
    queue: Named,
    #[prost(string, tag = 10)]
    request: String,
}

#[derive(Message)]
struct Poll {
    #[prost(string, tag = 1)]
    namespace: String,
    #[prost(message, required, tag = 2)]
    queue: Named,
}

#[derive(Message)]
struct Task {
    #[prost(bytes, tag = 1)]
    token: Vec<u8>,
    #[prost(message, tag = 2)]
    workflow: Option<Named>,
}

#[derive(Message)]
struct Done {
    #[prost(bytes, tag = 1)]
    token: Vec<u8>,
    #[prost(message, repeated, tag = 2)]
    commands: Vec<Command>,
    #[prost(string, tag = 9)]
    namespace: String,
}

#[derive(Message)]
struct Command {
    #[prost(int32, tag = 1)]
    kind: i32,
    #[prost(message, tag = 4)]
    completion: Option<()>,
}
