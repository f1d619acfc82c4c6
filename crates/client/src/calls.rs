//! An agent's calls, their streams, and whole files.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use paddock_net::reqwest::{Body, Method};
use paddock_protocol::agents::Page;
use paddock_protocol::calls::{self, Call, NewCall};
use paddock_protocol::tools::{Shell, ShellResult, ToolInput, ToolSpec, Transferred};
use paddock_protocol::{CallId, json};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use crate::client::REQUEST_TIMEOUT;
use crate::{AgentClient, ClientError, Result, persist};

/// Short enough for proxies that cut quiet connections.
const POLL: Duration = Duration::from_secs(25);

impl AgentClient {
    /// The tools that the agent can call.
    pub async fn tools(&self) -> Result<Vec<ToolSpec>> {
        Ok(self.client.json::<Page<_>>(self.request(Method::GET, &["tools"])).await?.items)
    }

    /// Runs a command with the `shell` tool's defaults.
    pub async fn shell(&self, command: &str) -> Result<ShellResult> {
        self.run_as(&Shell::new(command)).await
    }

    /// Runs the tool that takes `input`, and returns its result. A call that has none is an error.
    pub async fn run<T: ToolInput<Output: DeserializeOwned> + Serialize>(
        &self,
        input: &T,
    ) -> Result<T::Output> {
        self.run_as(input).await
    }

    /// Runs a call once and waits for it to end, also across a restart of the hub.
    pub async fn call(&self, mut new: NewCall) -> Result<Call> {
        // With an id, sending it again can only attach to the first.
        let id = new.call_id.get_or_insert_with(CallId::random).clone();
        let call = persist(|| self.send_call(&new, POLL)).await?;
        if call.outcome.status.is_final() { Ok(call) } else { self.wait_for(&id).await }
    }

    /// Sends a call once, and waits up to `wait` for it.
    pub async fn send_call(&self, new: &NewCall, wait: Duration) -> Result<Call> {
        let request = self.request(Method::POST, &["calls"]).query(&[("wait", wait.as_secs_f64())]);
        self.client.json(request.timeout(wait + REQUEST_TIMEOUT).json(new)).await
    }

    /// A call's record, after waiting up to `wait` for it to end.
    pub async fn get_call(&self, id: &CallId, wait: Duration) -> Result<Call> {
        let request =
            self.request(Method::GET, &["calls", id.as_str()]).query(&[("wait", wait.as_secs_f64())]);
        self.client.json(request.timeout(wait + REQUEST_TIMEOUT)).await
    }

    /// Waits for a call to end, however long it takes.
    pub async fn wait_for(&self, id: &CallId) -> Result<Call> {
        loop {
            let call = persist(|| self.get_call(id, POLL)).await?;
            if call.outcome.status.is_final() {
                return Ok(call);
            }
        }
    }

    /// The agent's calls, newest first.
    pub fn calls(&self) -> impl Stream<Item = Result<Call>> {
        self.client.list(self.path(&["calls"]))
    }

    /// Stops a call and all that it started.
    pub async fn cancel_call(&self, id: &CallId) -> Result<Call> {
        self.client.json(self.request(Method::POST, &["calls", id.as_str(), "cancel"])).await
    }

    /// A call's exact output from `offset` until it ends. A broken connection is resumed where it broke.
    pub fn output(
        &self,
        id: &CallId,
        which: calls::Stream,
        offset: u64,
    ) -> impl Stream<Item = Result<Bytes>> + Send + use<> {
        let (agent, id) = (self.clone(), id.clone());
        stream::try_unfold((agent, id, offset, None), move |(agent, id, offset, mut open)| async move {
            loop {
                let mut chunks = match open.take() {
                    Some(chunks) => chunks,
                    None => persist(|| agent.open_output(&id, which, offset)).await?,
                };
                match chunks.next().await {
                    Some(Ok(chunk)) => {
                        let offset = offset + chunk.len() as u64;
                        return Ok(Some((chunk, (agent, id, offset, Some(chunks)))));
                    }
                    Some(Err(_)) => sleep(Duration::from_millis(50)).await,
                    None => return Ok(None),
                }
            }
        })
    }

    /// Writes to a call that asked for input. With `close`, its input ends there.
    pub async fn input(&self, id: &CallId, bytes: impl Into<Body>, close: bool) -> Result<u64> {
        let request = self
            .client
            .open(Method::POST, &self.path(&["calls", id.as_str(), "input"]))
            .query(&[("close", close)]);
        Ok(self.client.json::<Transferred>(request.body(bytes)).await?.bytes)
    }

    /// A whole file's bytes.
    pub async fn download(
        &self,
        path: &str,
    ) -> Result<impl Stream<Item = Result<Bytes>> + Send + Unpin + use<>> {
        self.client
            .bytes(self.client.open(Method::GET, &self.path(&["files"])).query(&[("path", path)]))
            .await
    }

    /// Replaces a whole file in one step, and returns its length.
    pub async fn upload(&self, path: &str, bytes: impl Into<Body>) -> Result<u64> {
        let request = self.client.open(Method::PUT, &self.path(&["files"])).query(&[("path", path)]);
        Ok(self.client.json::<Transferred>(request.body(bytes)).await?.bytes)
    }

    async fn run_as<T: ToolInput + Serialize, R: DeserializeOwned>(&self, input: &T) -> Result<R> {
        let call = self
            .call(NewCall { tool: T::NAME.to_owned(), input: json::to_value(input), call_id: None })
            .await?;
        match &call.outcome.result {
            Some(result) if call.outcome.status == calls::CallStatus::Completed => {
                Ok(json::from_value(result)?)
            }
            _ => Err(ClientError::Call(Box::new(call))),
        }
    }

    async fn open_output(
        &self,
        id: &CallId,
        which: calls::Stream,
        offset: u64,
    ) -> Result<stream::BoxStream<'static, Result<Bytes>>> {
        let request = self.client.open(Method::GET, &self.path(&["calls", id.as_str(), "output"]));
        Ok(self.client.bytes(request.query(&[("stream", which)]).query(&[("offset", offset)])).await?.boxed())
    }
}
