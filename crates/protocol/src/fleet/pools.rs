//! Pools. A row is one name with one repository, or with none for an any-repo pool.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ScopeFilter;
use crate::{PoolName, spelled};

spelled! {
    /// Whose pool it is.
    pub enum PoolScope {
        /// The team's.
        Team = "team",
        /// One member's.
        User = "user",
    }
}

/// A pool row.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    /// Whose it is.
    pub scope: PoolScope,
    /// The team's or the member's id.
    pub owner_id: i64,
    /// Its name.
    pub pool_name: PoolName,
    /// Workers with a link.
    pub connected_worker_count: i64,
    /// Those of them that cannot take an agent now.
    pub in_use_worker_count: i64,
    /// When it was first registered.
    pub first_seen_at_ms: i64,
    /// When it was last registered or had a worker.
    pub last_seen_at_ms: i64,
    /// Whether it has had neither for 30 days.
    pub is_stale: bool,
    /// How long a follow-up waits for its offline worker. At 0 it goes to any worker.
    pub worker_ready_timeout_seconds: u32,
    /// The repository's owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo_owner: Option<String>,
    /// The repository's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo_name: Option<String>,
    /// The repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo_url: Option<String>,
    /// Machines that count towards `--max-workers`: starting, running or stopping. Left out if there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leased_worker_count: Option<i64>,
    /// Why warm workers are not coming up, while that lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spawn_failure: Option<String>,
}

/// The query of the pool listing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolQuery {
    /// Default `all`.
    pub scope: Option<ScopeFilter>,
    /// Default `false`.
    pub include_stale: Option<bool>,
}

/// Every pool row.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PoolList {
    /// The rows, by name.
    pub pools: Vec<Pool>,
}

/// The body of `POST /pools`, which adds a row or updates it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegisterPool {
    /// Whose it is.
    pub scope: PoolScope,
    /// Its name.
    pub pool_name: PoolName,
    /// Give both owner and name, or neither.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo_owner: Option<String>,
    /// The repository's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo_name: Option<String>,
    /// Needs owner and name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo_url: Option<String>,
    /// At most a day. Left out, the stored value is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker_ready_timeout_seconds: Option<u32>,
}

impl RegisterPool {
    /// A team pool, for one repository or for any.
    pub fn team(pool_name: PoolName, repo: Option<&crate::RepoUrl>) -> Self {
        Self {
            scope: PoolScope::Team,
            pool_name,
            repo_owner: repo.map(|repo| repo.owner().to_owned()),
            repo_name: repo.map(|repo| repo.name().to_owned()),
            repo_url: repo.map(ToString::to_string),
            worker_ready_timeout_seconds: None,
        }
    }
}

/// The reply to `POST /pools`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Registered {
    /// Always `true`.
    pub registered: bool,
}

/// The query of `DELETE /pools`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeregisterPool {
    /// Whose it is.
    pub scope: PoolScope,
    /// Its name.
    pub pool_name: PoolName,
    /// Give both owner and name, or neither.
    pub repo_owner: Option<String>,
    /// The repository's name.
    pub repo_name: Option<String>,
}

/// The reply to `DELETE /pools`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Deregistered {
    /// Always `true`.
    pub deregistered: bool,
}
