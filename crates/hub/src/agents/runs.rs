//! Runs: opening, reading and ending them.

use paddock_protocol::agents::{NewRun, Page, PageQuery, Run, RunStatus};
use paddock_protocol::audit::Action;
use paddock_protocol::{AgentId, RunId};
use paddock_store::{Deed, RunRow, Session};
use serde_json::json;

use crate::paging::Paging;
use crate::{Caller, Fault, HubError, Result};

impl Caller {
    /// Opens an idle agent's next run. A call does the same by itself.
    pub async fn create_run(&self, agent: &AgentId, new: &NewRun) -> Result<Run> {
        let mut change = self.change().await?;
        let agent = self.own_agent(&mut change.store, agent).await?;
        if new.prompt.is_some() {
            return Err(no_model());
        }
        if !new.mcp_servers.is_empty() {
            return Err(HubError::invalid(
                "an agent keeps the `mcpServers` that it was made with; make another for other servers",
            ));
        }
        let agent = change.open_run(agent, &new.env_vars).await?;
        let run = change.latest_run(&agent).await?;
        let details = json!({"envVars": new.env_vars.0.keys().collect::<Vec<_>>()});
        self.record(&mut change, Deed::new(Action::RunCreated).to(&run.id).of(&agent).with(details)).await?;
        change.commit().await?;
        Ok(view_run(run))
    }

    /// One run.
    pub async fn run(&self, agent: &AgentId, id: &RunId) -> Result<Run> {
        self.own_run(&mut self.read().await?, agent, id).await.map(view_run)
    }

    /// One page of an agent's runs, newest first.
    pub async fn list_runs(&self, agent: &AgentId, query: &PageQuery) -> Result<Page<Run>> {
        let paging = Paging::of(query)?;
        let mut store = self.read().await?;
        self.own_agent(&mut store, agent).await?;
        let page = paging.page(store.runs(agent, paging.range()).await?, |run| run.number);
        Ok(Page { items: page.items.into_iter().map(view_run).collect(), next_cursor: page.next_cursor })
    }

    /// Ends a run and starts the worker's idle timer. Running calls go on. A run that has ended stays as it is.
    pub async fn finish_run(&self, agent: &AgentId, id: &RunId) -> Result<Run> {
        self.close_run(agent, id, RunStatus::Finished).await
    }

    /// Ends a run in any state, and stops its calls. It can be repeated.
    pub async fn cancel_run(&self, agent: &AgentId, id: &RunId) -> Result<Run> {
        let run = self.close_run(agent, id, RunStatus::Cancelled).await?;
        if run.status == RunStatus::Cancelled {
            return Ok(run);
        }
        Err(Fault::Conflict
            .error("run_not_cancellable", format!("the run has ended already, as {}", run.status)))
    }

    async fn close_run(&self, agent: &AgentId, id: &RunId, status: RunStatus) -> Result<Run> {
        let mut change = self.change().await?;
        if self.own_run(&mut change.store, agent, id).await?.status.is_active() {
            let action =
                if status == RunStatus::Finished { Action::RunFinished } else { Action::RunCancelled };
            let deed = Deed::new(action).to(id).of(&change.agent(agent).await?);
            self.record(&mut change, deed).await?;
            change.end_run(agent, status, None).await?;
        }
        let run = self.own_run(&mut change.store, agent, id).await?;
        change.commit().await?;
        Ok(view_run(run))
    }

    async fn own_run(&self, store: &mut Session, agent: &AgentId, id: &RunId) -> Result<RunRow> {
        self.own_agent(store, agent).await?;
        let run = store.run(agent, id).await?;
        run.ok_or_else(|| Fault::NotFound.error("run_not_found", format!("the agent has no run `{id}`")))
    }
}

pub(super) fn view_run(run: RunRow) -> Run {
    Run {
        duration_ms: (!run.status.is_active()).then_some(run.updated_at.0 - run.created_at.0),
        id: run.id,
        agent_id: run.agent_id,
        status: run.status,
        created_at: run.created_at,
        updated_at: run.updated_at,
        error: run.error.map(|error| error.0),
    }
}

pub(super) fn no_model() -> HubError {
    Fault::Invalid
        .error("invalid_model", "this hub has no model; leave out `prompt`, and drive the agent with calls")
}
