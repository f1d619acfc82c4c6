//! Leases: one for each machine that a controller has been told to start and that is not yet torn down.

use paddock_protocol::fleet::TeardownReason;
use paddock_protocol::{AgentId, LeaseId, PoolName, PrincipalId, Timestamp, WorkerId, spelled};

use super::due;
use crate::column::text_column;
use crate::record::record;
use crate::{Session, StoreError};

record! {
    /// One machine.
    pub struct LeaseRow in "leases" {
        /// Its worker's id.
        worker_id: WorkerId,
        /// Ties tokens to this lease, and not to a later one for the same worker id.
        id: LeaseId,
        /// Its pool.
        pool: PoolName,
        /// The repository that its controller serves, as `owner/name` in lower case, or empty.
        slug: String,
        /// Whose controller started it.
        principal: PrincipalId,
        /// Where it is in its life.
        state: LeaseState,
        /// The agent that it has or had. A warm worker has none until it is used.
        agent_id: Option<AgentId>,
        /// Whether a controller has to tear it down.
        needs_teardown: bool,
        /// Why it is no longer needed.
        reason: Option<TeardownReason>,
        /// What its spawn hook said.
        message: String,
        /// When its worker is late, or its teardown is given to another controller.
        deadline: Option<Timestamp>,
    }
}

spelled! {
    /// Where a lease is in its life.
    pub enum LeaseState {
        /// Its worker has not connected yet.
        Starting = "starting",
        /// Its worker is live.
        Running = "running",
        /// Its worker has gone, but its claim waits for a wake.
        Sleeping = "sleeping",
        /// It waits for a controller to tear it down.
        Finished = "finished",
        /// A controller is tearing it down.
        Stopping = "stopping",
    }
}
text_column!(LeaseState, TeardownReason);

impl LeaseState {
    /// Whether its machine may still serve.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::Sleeping)
    }
}

record! {
    /// What a pool's controllers have asked for, and how starting warm workers is going.
    pub struct ControlRow in "controls" {
        /// The pool.
        pool: PoolName,
        /// The newest cap.
        max_workers: Option<u32>,
        /// When that is forgotten, unless a controller asks again.
        max_workers_until: Timestamp,
        /// Rounds of failed starts since the last good one.
        failures: u32,
        /// The last one's cause.
        failure: Option<String>,
        /// No warm worker is started before this.
        retry_at: Timestamp,
    }
}

/// A pool's leases, counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LeaseCounts {
    /// Machines that are starting or running.
    pub active: i64,
    /// Machines that wait for their teardown or are in it.
    pub stopping: i64,
    /// Those of `active` that have not connected.
    pub starting: i64,
}

impl Session {
    /// One lease.
    pub async fn lease(&mut self, worker: &WorkerId) -> Result<Option<LeaseRow>, StoreError> {
        self.one("WHERE worker_id = $1", &[worker]).await
    }

    /// Counts a pool's leases.
    pub async fn count_leases(&mut self, pool: &PoolName) -> Result<LeaseCounts, StoreError> {
        let mut counts = LeaseCounts::default();
        for mut row in
            self.rows("SELECT state, COUNT(*) FROM leases WHERE pool = $1 GROUP BY state", &[pool]).await?
        {
            match (row.take("leases.state")?, row.take::<i64>("count")?) {
                (LeaseState::Starting, count) => {
                    (counts.starting, counts.active) = (count, counts.active + count);
                }
                (LeaseState::Running, count) => counts.active += count,
                (LeaseState::Finished | LeaseState::Stopping, count) => counts.stopping += count,
                (LeaseState::Sleeping, _) => {}
            }
        }
        Ok(counts)
    }

    /// A pool's leases that have never had an agent.
    pub async fn unused_leases(&mut self, pool: &PoolName, slug: &str) -> Result<Vec<LeaseRow>, StoreError> {
        self.all("WHERE pool = $1 AND slug = $2 AND agent_id IS NULL", &[pool, &slug]).await
    }

    /// Up to `limit` of a principal's leases in a pool that wait for a teardown.
    pub async fn finished_leases(
        &mut self,
        pool: &PoolName,
        principal: PrincipalId,
        limit: i64,
    ) -> Result<Vec<LeaseRow>, StoreError> {
        self.all(
            "WHERE pool = $1 AND state = 'finished' AND principal = $2 LIMIT $3",
            &[pool, &principal, &limit],
        )
        .await
    }

    /// Leases whose deadline has come.
    pub async fn due_leases(&mut self, now: Timestamp) -> Result<Vec<LeaseRow>, StoreError> {
        self.all(&due(), &[&now]).await
    }

    /// What a pool's controllers have asked for, or a row that says nothing.
    pub async fn control(&mut self, pool: &PoolName) -> Result<ControlRow, StoreError> {
        let never = Timestamp(0);
        let blank = || ControlRow {
            pool: pool.clone(),
            max_workers: None,
            max_workers_until: never,
            failures: 0,
            failure: None,
            retry_at: never,
        };
        Ok(self.one("WHERE pool = $1", &[pool]).await?.unwrap_or_else(blank))
    }
}
