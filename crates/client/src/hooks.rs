//! Hooks and approvals.

use futures_util::Stream;
use paddock_net::reqwest::Method;
use paddock_protocol::CallId;
use paddock_protocol::calls::{Call, Decision, PendingApproval};
use paddock_protocol::hooks::{Event, Fired, TeamHooks};
use serde_json::Value;

use crate::{AgentClient, Client, Result};

impl Client {
    /// The team's `hooks.json`.
    pub async fn team_hooks(&self) -> Result<TeamHooks> {
        self.json(self.request(Method::GET, &["v1", "team", "hooks"])).await
    }

    /// Replaces it. The reply adds `notices` on whatever workers will not run.
    pub async fn set_team_hooks(&self, document: &Value) -> Result<TeamHooks> {
        self.json(self.request(Method::PUT, &["v1", "team", "hooks"]).json(document)).await
    }

    /// The calls that wait for an approval, oldest first.
    pub fn approvals(&self) -> impl Stream<Item = Result<PendingApproval>> {
        self.list(vec!["v1", "approvals"])
    }
}

impl AgentClient {
    /// Lets a call run.
    pub async fn approve(&self, id: &CallId, decision: &Decision) -> Result<Call> {
        self.client.json(self.request(Method::POST, &["calls", id.as_str(), "approve"]).json(decision)).await
    }

    /// Ends a call without running it.
    pub async fn deny(&self, id: &CallId, decision: &Decision) -> Result<Call> {
        self.client.json(self.request(Method::POST, &["calls", id.as_str(), "deny"]).json(decision)).await
    }

    /// Runs the hooks for an event of the conversation. `input` has the event's own fields.
    pub async fn fire_hooks(&self, event: Event, input: &Value) -> Result<Fired> {
        self.client
            .json(self.client.open(Method::POST, &self.path(&["hooks", event.as_str()])).json(input))
            .await
    }
}
