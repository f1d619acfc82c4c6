//! Workers: connected, briefly away, or gone.

use paddock_protocol::ClaimId;
use paddock_protocol::fleet::Counts;
use paddock_protocol::link::{Ability, Profile, Readiness};
use paddock_protocol::routing::LabelSet;
use paddock_protocol::{InstanceId, PrincipalId, Timestamp, WorkerId, spelled};

use super::{Filter, Queue, Range, due};
use crate::column::text_column;
use crate::record::record;
use crate::{Json, Session, StoreError};

/// SQL for "the worker has this line among its labels".
const HAS_LABEL: &str = "REPLACE('\n' || labels, '\n' || ?, '') <> '\n' || labels";
const HAS_NO_REPO: &str = "REPLACE('\n' || labels, '\nrepo=', '') = '\n' || labels";
const HAS_CLAIM: &str = "EXISTS (SELECT 1 FROM claims WHERE claims.worker_id = workers.id)";

record! {
    /// A worker id, and the last instance that held it.
    pub struct WorkerRow in "workers" {
        /// The id.
        id: WorkerId,
        /// Grows with each connection, so it also tells a link from the one that replaced it.
        number: i64,
        /// Whose credential connected it.
        principal: PrincipalId,
        /// Where it takes requests from.
        queue: Queue,
        /// The process.
        instance: InstanceId,
        /// How many instances have held the id.
        epoch: i64,
        /// Whether it has a link.
        presence: Presence,
        /// Whether it can take an agent.
        readiness: Readiness,
        /// Whether an operator keeps agents from it.
        is_cordoned: bool,
        /// Why it is spent, or why it is gone.
        message: String,
        /// Its workspace's id.
        workspace: String,
        /// All that a request can ask of it.
        labels: LabelSet,
        /// What it said about itself.
        profile: Json<Profile>,
        /// Whether it leaves when its claim ends, as one with a lease or a token does.
        is_single_use: bool,
        /// When its link came up.
        connected_at: Timestamp,
        /// When it is lost if away, sent home if spent, or forgotten if gone.
        deadline: Option<Timestamp>,
    }
}

spelled! {
    /// Whether a worker has a link.
    pub enum Presence {
        /// It has.
        Connected = "connected",
        /// It may come back within the grace.
        Away = "away",
        /// It said goodbye, or was sent home.
        Left = "left",
        /// It stayed away too long, and is refused if it returns.
        Lost = "lost",
    }
}
text_column!(Presence);

impl WorkerRow {
    /// Whether it is a pool worker that has this switched on.
    pub fn can(&self, ability: Ability) -> bool {
        self.queue.pool().is_some() && self.profile.abilities.contains(&ability)
    }

    /// The id of the files that it gives a claim. Clones last as long as their claim.
    pub fn workspace_for(&self, claim: &ClaimId) -> String {
        if self.can(Ability::Clone) { claim.to_string() } else { self.workspace.clone() }
    }

    /// Whether its instance is still trusted to hold seats.
    pub fn is_live(&self) -> bool {
        matches!(self.presence, Presence::Connected | Presence::Away)
    }

    /// Whether a request may be seated on it now.
    pub fn is_available(&self) -> bool {
        self.presence == Presence::Connected && self.readiness == Readiness::Ready && !self.is_cordoned
    }
}

/// Which connected workers to list or count.
#[derive(Clone, Debug, Default)]
pub struct WorkerFilter {
    /// Only these queues. Empty means all.
    pub queues: Vec<Queue>,
    /// Only pool workers, or only personal ones.
    pub in_pool: Option<bool>,
    /// Only those with an agent, or only those without.
    pub in_use: Option<bool>,
    /// Only those that can take an agent now.
    pub available: bool,
    /// Only those that no controller holds a lease for.
    pub unleased: bool,
    /// Only those that carry one of these label lines. Empty means all.
    pub any_label: Vec<String>,
    /// Only those that carry this one as well.
    pub label: Option<LabelSet>,
}

impl WorkerFilter {
    fn sql(&self) -> Filter<'_> {
        let mut filter = Filter::default();
        filter.and("presence = 'connected'");
        filter.and_any("queue = ?", &self.queues);
        filter.and_any(HAS_LABEL, &self.any_label);
        filter.and_any(HAS_LABEL, self.label.as_slice());
        if let Some(in_pool) = self.in_pool {
            filter.and(if in_pool { "queue LIKE 'pool:%'" } else { "queue LIKE 'user:%'" });
        }
        if let Some(in_use) = self.in_use {
            filter.and(&format!("{} {HAS_CLAIM}", if in_use { "" } else { "NOT" }));
        }
        if self.unleased {
            filter.and("NOT EXISTS (SELECT 1 FROM leases WHERE leases.worker_id = workers.id)");
        }
        if self.available {
            filter.and_with("readiness = ? AND is_cordoned = 0", &Readiness::Ready);
        }
        filter
    }
}

/// The live workers of a queue that have the same labels and state.
#[derive(Clone, Debug)]
pub struct WorkerGroup {
    /// Their labels.
    pub labels: LabelSet,
    /// Their readiness.
    pub readiness: Readiness,
    /// How many there are.
    pub count: i64,
    /// One of them.
    pub example: WorkerId,
}

impl Session {
    /// One worker.
    pub async fn worker(&mut self, id: &WorkerId) -> Result<Option<WorkerRow>, StoreError> {
        self.one("WHERE id = $1", &[id]).await
    }

    /// The number for the next connection.
    pub async fn next_worker_number(&mut self) -> Result<i64, StoreError> {
        Ok(self.scalar::<Option<i64>>("SELECT MAX(number) FROM workers", &[]).await?.flatten().unwrap_or(0)
            + 1)
    }

    /// One page of connected workers, newest first.
    pub async fn workers(
        &mut self,
        which: &WorkerFilter,
        range: Range,
    ) -> Result<Vec<WorkerRow>, StoreError> {
        let mut filter = which.sql();
        self.all(&range.newest_first(&mut filter), &filter.params).await
    }

    /// How many connected workers pass the filter, and how many of those have an agent.
    pub async fn count_workers(&mut self, which: &WorkerFilter) -> Result<Counts, StoreError> {
        let filter = which.sql();
        let sql =
            format!("SELECT COUNT(*), COUNT(*) FILTER (WHERE {HAS_CLAIM}) FROM workers {}", filter.clause());
        let Some(mut row) = self.rows(&sql, &filter.params).await?.pop() else {
            return Ok(Counts::default());
        };
        Ok(Counts { total_connected: row.take("count")?, in_use: row.take("count")? })
    }

    /// The available worker of `queue` that has been connected longest and meets `needs`.
    pub async fn worker_for(
        &mut self,
        queue: &Queue,
        needs: &LabelSet,
    ) -> Result<Option<WorkerRow>, StoreError> {
        let which = WorkerFilter { queues: vec![queue.clone()], available: true, ..WorkerFilter::default() };
        let lines: Vec<_> = needs.lines().collect();
        let mut filter = which.sql();
        for line in &lines {
            let or_any_repo = if line.starts_with("repo=") { HAS_NO_REPO } else { "FALSE" };
            filter.and_with(&format!("({HAS_LABEL} OR {or_any_repo})"), line);
        }
        self.one(&filter.page("number", &1), &filter.params).await
    }

    /// A queue's connected workers, grouped.
    pub async fn worker_groups(&mut self, queue: &Queue) -> Result<Vec<WorkerGroup>, StoreError> {
        let sql = "SELECT labels, readiness, COUNT(*), MIN(id) FROM workers
                   WHERE queue = $1 AND presence = 'connected' GROUP BY labels, readiness";
        let rows = self.rows(sql, &[queue]).await?.into_iter();
        rows.map(|mut row| {
            Ok(WorkerGroup {
                labels: row.take("workers.labels")?,
                readiness: row.take("workers.readiness")?,
                count: row.take("count")?,
                example: row.take("workers.id")?,
            })
        })
        .collect()
    }

    /// Gives every live worker until `deadline` to connect, because a hub that starts has no links.
    pub async fn await_all_workers(&mut self, deadline: Timestamp) -> Result<(), StoreError> {
        let sql =
            "UPDATE workers SET presence = 'away', deadline = $1 WHERE presence IN ('connected', 'away')";
        self.execute(sql, &[&deadline]).await
    }

    /// Workers whose deadline has come.
    pub async fn due_workers(&mut self, now: Timestamp) -> Result<Vec<WorkerRow>, StoreError> {
        self.all(&due(), &[&now]).await
    }
}
