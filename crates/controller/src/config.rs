//! What an operator decides.

use std::time::Duration;

use paddock_protocol::{PoolName, RepoUrl};

/// How a controller behaves. The counts apply to each pool by itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The pools to register and serve. Empty means all, and registers none.
    pub pools: Vec<PoolName>,
    /// Serve only requests for this repository.
    pub repository: Option<RepoUrl>,
    /// Keep this many idle workers, in place of starting one for each request. At 0, idle ones are only sent home.
    pub warm_idle: Option<u32>,
    /// The most machines, counting those that are starting or stopping.
    pub max_workers: Option<u32>,
    /// How long a worker may take to connect, and a teardown to finish.
    pub spawn_timeout: Duration,
    /// What workers connect with.
    pub handover: Handover,
    /// Have each launch for a request, but for a wake, come with an identity token for this audience.
    pub identity_audience: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            pools: vec![PoolName::default()],
            repository: None,
            warm_idle: None,
            max_workers: None,
            spawn_timeout: Duration::from_mins(5),
            handover: Handover::JoinToken,
            identity_audience: None,
        }
    }
}

/// What a controller gives its workers to connect with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handover {
    /// A token for that one worker, in the key's place. A server without leases has none, and there it is the key.
    JoinToken,
    /// A token for that one claim, under a name of its own.
    SessionToken,
    /// The controller's own key.
    ApiKey,
}
