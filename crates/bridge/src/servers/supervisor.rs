//! One server's life: starting, serving, failing, and starting again when it is next needed.

use std::sync::Arc;
use std::time::Duration;

use paddock_mcp_client::Connection;
use paddock_protocol::mcp::{ServerReport, ServerState};
use paddock_protocol::tools::ToolSpec;
use tokio::sync::watch;
use tokio::time::{interval, sleep, timeout};

use super::Launch;
use crate::Sandbox;
use crate::sandbox::Tail;

/// A server that keeps saying that its tools have changed is asked no more often.
const RELIST_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Supervisor {
    pub(super) launch: Launch,
    pub(super) log: Tail,
    state: watch::Sender<State>,
    changes: watch::Sender<()>,
}

struct State {
    phase: Phase,
    /// Those of its last life stay listed, because a call is what starts it again.
    tools: Vec<ToolSpec>,
}

enum Phase {
    Starting,
    Ready(Arc<Connection>),
    Failed(String),
}

impl Supervisor {
    pub(super) fn new(launch: Launch, changes: watch::Sender<()>) -> Self {
        Self {
            launch,
            log: Tail::default(),
            state: watch::Sender::new(State { phase: Phase::Starting, tools: Vec::new() }),
            changes,
        }
    }

    pub(super) fn report(&self) -> ServerReport {
        let current = self.state.borrow();
        let (state, message) = match &current.phase {
            Phase::Starting => (ServerState::Starting, None),
            Phase::Ready(_) => (ServerState::Ready, None),
            Phase::Failed(why) => (ServerState::Failed, Some(why.clone())),
        };
        let Launch { server, fingerprint, .. } = &self.launch;
        ServerReport {
            name: server.name.clone(),
            source: server.source,
            fingerprint: fingerprint.clone(),
            state,
            message,
            tools: current.tools.clone(),
        }
    }

    /// Waits for the handshake, and first asks for a new one if the last life has ended.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>, String> {
        self.state.send_if_modified(|state| {
            let has_failed = matches!(state.phase, Phase::Failed(_));
            if has_failed {
                state.phase = Phase::Starting;
            }
            has_failed
        });
        self.until(|phase| match phase {
            Phase::Starting => None,
            Phase::Ready(connection) => Some(Ok(Arc::clone(connection))),
            Phase::Failed(why) => Some(Err(why.clone())),
        })
        .await
    }

    /// Completes when `connection` is no longer the server's, with why.
    pub(super) async fn loss_of(&self, connection: &Arc<Connection>) -> String {
        self.until(|phase| match phase {
            Phase::Ready(current) if Arc::ptr_eq(current, connection) => None,
            Phase::Failed(why) => Some(why.clone()),
            _ => Some("it has been started again".to_owned()),
        })
        .await
    }

    pub(super) async fn run(self: Arc<Self>, sandbox: Arc<dyn Sandbox>) {
        loop {
            let why = self.live(&*sandbox).await;
            self.change(|state| state.phase = Phase::Failed(self.log.after(&why)));
            self.until(|phase| matches!(phase, Phase::Starting).then_some(())).await;
        }
    }

    /// Returns why the server's life has ended.
    async fn live(&self, sandbox: &dyn Sandbox) -> String {
        let (name, limit) = (&self.launch.server.name, self.launch.startup_timeout());
        let start = async {
            let (connection, exit) = self.launch.connect(sandbox, &self.log).await?;
            let tools = connection
                .tools(name)
                .await
                .map_err(|error| format!("it did not list its tools: {error}"))?;
            Ok((Arc::new(connection), exit, tools))
        };
        let (connection, exit, tools) = match timeout(limit, start).await {
            Ok(Ok(started)) => started,
            Ok(Err(why)) => return why,
            Err(_) => {
                return format!(
                    "it did not finish its handshake within {} s, which `startupTimeoutSec` sets",
                    limit.as_secs_f64()
                );
            }
        };
        self.change(|state| *state = State { phase: Phase::Ready(Arc::clone(&connection)), tools });
        let relist = async {
            loop {
                connection.tools_changed().await;
                if let Ok(Ok(tools)) = timeout(limit, connection.tools(name)).await {
                    self.change(|state| state.tools = tools);
                }
                sleep(RELIST_PAUSE).await;
            }
        };
        let hung_up = async {
            let mut ticks = interval(Duration::from_secs(1));
            while !connection.is_closed() {
                ticks.tick().await;
            }
            // Its exit code, if it has one, says more.
            ticks.tick().await;
        };
        tokio::select! {
            why = exit => why,
            () = hung_up => "the connection to it ended".to_owned(),
            never = relist => never,
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(change);
        self.changes.send_replace(());
    }

    async fn until<T>(&self, read: impl Fn(&Phase) -> Option<T>) -> T {
        let mut states = self.state.subscribe();
        loop {
            if let Some(found) = read(&states.borrow_and_update().phase) {
                return found;
            }
            states.changed().await.expect("the supervisor holds the sender");
        }
    }
}
