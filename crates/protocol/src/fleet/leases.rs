//! Leases: Paddock's addition that lets any number of controllers keep exact counts.
//!
//! A controller says what it wants, and the hub answers with the machines to start and to tear down. Each start
//! holds a lease from that moment on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PendingRequest;
use crate::identity::IdentityToken;
use crate::{AgentId, PoolName, RepoUrl, Timestamp, TraceParent, WorkerId, spelled};

/// The body of `POST /reconcile`. The counts apply to each pool by itself.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wishes {
    /// The pools to serve. Empty means all.
    #[serde(default)]
    pub pools: Vec<PoolName>,
    /// Only requests whose first repository is this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<RepoUrl>,
    /// Idle workers to keep; any more are sent home. Above 0, no worker is started for a particular request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warm_idle: Option<u32>,
    /// The most leases, counting machines that are starting or stopping.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_workers: Option<u32>,
    /// How long a worker may take to connect, from 1 to 86400.
    pub spawn_timeout_seconds: u32,
    /// Whether the controller tears machines down. If so, a lease lasts until it says that it has.
    #[serde(default)]
    pub tears_down: bool,
    /// Have a worker that is started for a request come with an identity token for this audience.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_audience: Option<String>,
    /// How long to wait for something to do, up to 60.
    #[serde(default)]
    pub wait_seconds: u32,
}

/// What one controller is to do. No other is given the same.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Orders {
    /// Workers to start.
    pub spawn: Vec<SpawnOrder>,
    /// Machines to tear down.
    pub teardown: Vec<Teardown>,
}

/// A worker to start.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpawnOrder {
    /// The id that it must use.
    pub worker_id: WorkerId,
    /// Its pool.
    pub pool: PoolName,
    /// Connects that worker, and does little else, for as long as the lease lasts.
    pub token: String,
    /// When the token stops working at the latest.
    pub expires_at: Timestamp,
    /// The request that it is for. A warm worker has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<PendingRequest>,
    /// If one was wished for. A wake has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<ClaimIdentity>,
    /// The W3C trace context of its request, if that is traced.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub traceparent: Option<TraceParent>,
}

/// An identity token for a new claim.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ClaimIdentity {
    /// The token.
    #[serde(flatten)]
    pub token: IdentityToken,
    /// The nonce in it.
    pub nonce: String,
}

impl std::fmt::Debug for ClaimIdentity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ClaimIdentity").finish_non_exhaustive()
    }
}

/// A machine that is no longer needed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Teardown {
    /// Its worker's id.
    pub worker_id: WorkerId,
    /// Its pool.
    pub pool: PoolName,
    /// Why.
    pub reason: TeardownReason,
    /// The agent that it served or was started for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<AgentId>,
}

spelled! {
    /// Why a machine is no longer needed.
    pub enum TeardownReason {
        /// Its worker has done its work.
        Finished = "finished",
        /// Its worker did not connect while it was wanted.
        Late = "late",
        /// Starting it failed.
        Failed = "failed",
        /// Its worker went away without a word.
        Lost = "lost",
    }
}

/// The body of `POST /leases/{workerId}/report`: how a spawn hook ended.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SpawnReport {
    /// Whether the start has failed for certain.
    pub failed: bool,
    /// What the hook said, which is shown if its worker does not come.
    pub message: String,
}
