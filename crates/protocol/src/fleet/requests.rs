//! Agents that wait for a worker, and the stream of changes to them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AgentId, Invalid, Label, PoolName, RepoUrl, WorkerId, json};

/// An agent that waits for a worker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PendingRequest {
    /// The agent.
    pub id: AgentId,
    /// The member who owns it, or 0 under a service account.
    #[serde(default)]
    pub user_id: i64,
    /// That member's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_email: Option<String>,
    /// The service account through which it was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_id: Option<String>,
    /// The first repository's owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo_owner: Option<String>,
    /// The first repository's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo_name: Option<String>,
    /// The first repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo_url: Option<String>,
    /// Every repository, if there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repo_urls: Vec<String>,
    /// What the worker must carry, `pool` and `repo` included.
    #[serde(default)]
    pub labels: Vec<Label>,
    /// When it began to wait.
    pub created_at_ms: i64,
    /// The offline worker that should be woken for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claimed_worker_id: Option<WorkerId>,
    /// How much longer it waits for that worker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake_timeout_ms: Option<i64>,
}

impl PendingRequest {
    /// The pool that it waits in.
    pub fn pool(&self) -> PoolName {
        let label = self.labels.iter().find(|label| label.key() == Label::POOL);
        label.and_then(|label| label.value().parse().ok()).unwrap_or_default()
    }
}

/// Which requests a listing or stream covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RequestFilter {
    /// Only this pool.
    pub pool: Option<PoolName>,
    /// Only requests whose first repository is this one.
    pub repository: Option<RepoUrl>,
}

/// The paging part of a fleet listing's query.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenQuery {
    /// Entries a page, from 1 to 100. Default 50.
    pub limit: Option<i64>,
    /// The last page's `nextPageToken`.
    pub page_token: Option<String>,
}

/// One page of requests, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestPage {
    /// This page's entries.
    pub requests: Vec<PendingRequest>,
    /// Left out on the last page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_page_token: Option<String>,
    /// Where to open the stream so that nothing after this listing is missed.
    pub stream_cursor: String,
}

/// A change to the queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QueueEvent {
    /// A request entered the queue.
    Created(PendingRequest),
    /// A request got a worker.
    Claimed(AgentId),
    /// A follow-up waits for an offline worker.
    ClaimedOffline(PendingRequest),
    /// A request left the queue without a worker.
    Expired(AgentId),
    /// Nothing happened.
    Heartbeat,
}

#[derive(Serialize, Deserialize)]
struct Named {
    id: AgentId,
}

impl QueueEvent {
    /// The `event` and `data` fields of its server-sent event.
    pub fn encode(&self) -> (&'static str, String) {
        let named = |id: &AgentId| json::to_string(&Named { id: id.clone() });
        match self {
            Self::Created(request) => ("created", json::to_string(request)),
            Self::Claimed(id) => ("claimed", named(id)),
            Self::ClaimedOffline(request) => ("claimed_offline", json::to_string(request)),
            Self::Expired(id) => ("expired", named(id)),
            Self::Heartbeat => ("heartbeat", "{}".to_owned()),
        }
    }

    /// Reads those fields back. An event that this version does not know counts as a heartbeat.
    pub fn decode(event: &str, data: &str) -> Result<Self, Invalid> {
        let data = data.as_bytes();
        Ok(match event {
            "created" => Self::Created(json::from_slice(data)?),
            "claimed" => Self::Claimed(json::from_slice::<Named>(data)?.id),
            "claimed_offline" => Self::ClaimedOffline(json::from_slice(data)?),
            "expired" => Self::Expired(json::from_slice::<Named>(data)?.id),
            _ => Self::Heartbeat,
        })
    }
}
