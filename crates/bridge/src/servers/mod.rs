//! The MCP servers that a worker talks to itself. Each has a task of its own, so none holds up another.

mod launch;
mod supervisor;

use std::sync::Arc;
use std::time::Duration;

use paddock_mcp_client::McpError;
use paddock_protocol::calls::{CallError, ErrorCode};
use paddock_protocol::mcp::{ServerReport, slug, tool_name};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub use launch::Launch;

use self::supervisor::Supervisor;
use crate::Sandbox;
use crate::hooks::ServerPlace;

/// The servers of one seat. Dropping it ends them.
pub struct Servers {
    supervisors: Vec<Arc<Supervisor>>,
    changes: watch::Sender<()>,
    _alive: tokio_util::sync::DropGuard,
}

/// One of a seat's servers.
pub struct Handle<'a>(&'a Supervisor);

impl Servers {
    /// Starts them all, side by side, and returns at once.
    pub fn start(launches: Vec<Launch>, sandbox: &Arc<dyn Sandbox>) -> Self {
        let (changes, alive) = (watch::Sender::default(), CancellationToken::new());
        let supervisors: Vec<_> =
            launches.into_iter().map(|launch| Arc::new(Supervisor::new(launch, changes.clone()))).collect();
        for supervisor in &supervisors {
            tokio::spawn(
                alive.clone().run_until_cancelled_owned(Arc::clone(supervisor).run(Arc::clone(sandbox))),
            );
        }
        Self { supervisors, changes, _alive: alive.drop_guard() }
    }

    /// How each is doing.
    pub fn reports(&self) -> Vec<ServerReport> {
        self.supervisors.iter().map(|supervisor| supervisor.report()).collect()
    }

    /// Changes whenever [`reports`](Self::reports) does.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// The server whose tools' names have `name` in them.
    pub fn get(&self, name: &str) -> Option<Handle<'_>> {
        self.supervisors
            .iter()
            .find(|supervisor| slug(&supervisor.launch.server.name) == name)
            .map(|supervisor| Handle(supervisor))
    }
}

impl Handle<'_> {
    /// Its name and place, for hooks.
    pub fn describe(&self) -> (String, ServerPlace) {
        (self.0.launch.server.name.clone(), self.0.launch.place())
    }

    /// Calls a tool once, however that ends. A server that has failed is started again first.
    pub async fn call(&self, tool: &str, input: Value, limit: Duration) -> Result<Value, CallError> {
        let name = &self.0.launch.server.name;
        let connection = self.0.connection().await.map_err(|why| {
            CallError::tool(format!("the call was not run, because MCP server `{name}` did not start: {why}"))
        })?;
        let (full_name, tools) = (tool_name(name, tool), self.0.report().tools);
        if tools.iter().all(|known| known.name != full_name) {
            let known: Vec<_> = tools.iter().map(|known| known.name.as_str()).collect();
            return Err(CallError::new(
                ErrorCode::UnknownTool,
                format!("MCP server `{name}` has no tool `{tool}`; it has: {}", known.join(", ")),
            ));
        }
        let unsure = |what: String| {
            CallError::tool(format!(
                "MCP server `{name}` {what}\nThe call may have had effects, and is not sent again"
            ))
        };
        let called = async {
            tokio::select! {
                biased;
                Some(called) = async { Some(connection.call(tool, input).await).filter(|called| !matches!(called, Err(McpError::Closed))) } => Ok(called),
                why = self.0.loss_of(&connection) => Err(why),
            }
        };
        match timeout(limit, called).await {
            Ok(Ok(Ok(result))) => Ok(result),
            Ok(Ok(Err(McpError::Rejected(why)))) => {
                Err(CallError::tool(format!("MCP server `{name}` refused the call: {why}")))
            }
            Ok(Ok(Err(error))) => Err(unsure(self.0.log.after(&format!("failed: {error}")))),
            Ok(Err(why)) => Err(unsure(format!("was lost during the call: {why}"))),
            Err(_) => Err(unsure(self.0.log.after(&format!(
                "did not answer within {} s, which the worker's `--mcp-tool-timeout` sets",
                limit.as_secs()
            )))),
        }
    }
}
