//! Connected workers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AgentId, Confinement, Label, PoolName, RepoUrl, WorkerId, spelled};

/// A connected worker.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Worker {
    /// Its id.
    pub worker_id: WorkerId,
    /// Its display name.
    pub name: String,
    /// Whether an agent is assigned.
    pub is_in_use: bool,
    /// Whether it takes work.
    pub state: WorkerState,
    /// Why it is spent, and the ways out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_message: Option<String>,
    /// The first repository's owner, or empty.
    pub repo_owner: String,
    /// The first repository's name, or empty.
    pub repo_name: String,
    /// The first repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo_url: Option<RepoUrl>,
    /// Its first root.
    pub workspace_root_path: String,
    /// When its link came up.
    pub connected_at_ms: i64,
    /// The member who runs it, or 0 under a service account.
    pub user_id: i64,
    /// Always 1.
    pub team_id: i64,
    /// The service account that runs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_id: Option<String>,
    /// The assigned agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_bc_id: Option<AgentId>,
    /// Its pool. A personal worker has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolName>,
    /// Everything that a request can ask of it.
    pub labels: Vec<Label>,
    /// What its sandbox enforces.
    pub confinement: Vec<Confinement>,
}

spelled! {
    /// Whether a worker takes work.
    pub enum WorkerState {
        /// Ready for an agent.
        Idle = "idle",
        /// Serving an agent, or cleaning up after one.
        InUse = "in_use",
        /// Finishing its calls before it exits.
        Draining = "draining",
        /// Kept from new agents by an operator.
        Cordoned = "cordoned",
        /// Its roots hold an earlier agent's changes.
        Spent = "spent",
    }
}

/// The query of the worker listing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerQuery {
    /// Default `all`.
    pub status: Option<UseFilter>,
    /// Default `all`.
    pub scope: Option<ScopeFilter>,
    /// Entries a page, from 1 to 100. Default 50.
    pub limit: Option<i64>,
    /// The last page's `nextPageToken`.
    #[serde(alias = "nextPageToken")]
    pub page_token: Option<String>,
    /// Up to 100 ids, separated by commas, to look up in place of a listing.
    pub worker_ids: Option<String>,
}

spelled! {
    /// Which workers to list, by use.
    pub enum UseFilter {
        /// Both kinds.
        All = "all",
        /// Those with an agent.
        InUse = "in_use",
        /// Those without.
        Idle = "idle",
    }
}

spelled! {
    /// Which workers or pools to list, by owner.
    pub enum ScopeFilter {
        /// Both kinds.
        All = "all",
        /// The team's.
        TeamPool = "team_pool",
        /// Members' own.
        Personal = "personal",
    }
}

/// One page of workers, newest first.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerPage {
    /// This page's entries.
    pub workers: Vec<Worker>,
    /// How many there are on all pages.
    pub total_count: i64,
    /// Left out on the last page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_page_token: Option<String>,
    /// With `workerIds`: those that are not connected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_found_worker_ids: Option<Vec<String>>,
    /// With `workerIds`: when the hub looked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_at_ms: Option<i64>,
}

/// One worker, both bare and under `worker`, because clients in use read either.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkerReply {
    /// The worker's fields, at the top level.
    #[serde(flatten)]
    pub bare: Worker,
    /// The same again.
    pub worker: Worker,
}

/// How many workers are connected.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Pool workers.
    pub team_summary: Counts,
    /// The caller's personal workers.
    pub user_summary: UserCounts,
}

/// Connected workers, and how many of them have an agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    /// Connected.
    pub total_connected: i64,
    /// With an agent.
    pub in_use: i64,
}

/// [`Counts`] for one caller.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserCounts {
    /// The caller's personal workers.
    #[serde(flatten)]
    pub own: Counts,
    /// Pool workers that serve the caller's agents.
    pub team_workers_in_use_by_user: i64,
}

spelled! {
    /// What an operator can tell a worker.
    pub enum WorkerAction {
        /// Take no new agent.
        Cordon = "cordon",
        /// Take agents again.
        Uncordon = "uncordon",
        /// Finish running calls, then exit.
        Drain = "drain",
        /// Accept the roots as they are now, and stop being spent.
        Reset = "reset",
    }
}
