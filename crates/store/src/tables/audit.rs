//! The audit log. Rows are only added at its end and dropped from its start.
//!
//! Every call adds one, so no index covers those of calls. A search reads the log a stretch at a time.

use std::ops::RangeInclusive;

use paddock_protocol::audit::{Action, AuditFilter};
use paddock_protocol::{AgentId, KeyId, PoolName, PrincipalId, Timestamp, WorkerId};
use serde_json::{Value, json};

use super::{AgentRow, DUE_BATCH, Filter};
use crate::column::text_column;
use crate::record::record;
use crate::{Json, Session, StoreError};

text_column!(Action);

record! {
    /// An entry. One with no principal and no operator is the hub's own.
    pub struct AuditRow in "audit" {
        /// Its place in the order of commits.
        number: i64,
        /// When it was done.
        created_at: Timestamp,
        /// For whom.
        principal: Option<PrincipalId>,
        /// With which key.
        key_id: Option<KeyId>,
        /// By whom, if on the store itself.
        operator: Option<String>,
        /// What was done.
        action: Action,
        /// To what.
        target: Option<String>,
        /// The agent that it concerns.
        agent_id: Option<AgentId>,
        /// The pool that it concerns.
        pool: Option<PoolName>,
        /// The worker that it concerns.
        worker_id: Option<WorkerId>,
        /// An object with the rest.
        details: Json<Value>,
    }
}

/// Who does something.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Actor {
    /// A member or service account, and the key that it used.
    Principal(PrincipalId, Option<KeyId>),
    /// Someone who works on the store itself, by their login.
    Operator(String),
    /// The hub, by itself.
    Hub,
}

/// Something that is being done. It must hold no secret.
#[derive(Clone, Debug)]
pub struct Deed {
    action: Action,
    target: Option<String>,
    agent_id: Option<AgentId>,
    pool: Option<PoolName>,
    worker_id: Option<WorkerId>,
    details: Value,
}

impl Deed {
    /// One that says nothing more.
    pub fn new(action: Action) -> Self {
        Self { action, target: None, agent_id: None, pool: None, worker_id: None, details: json!({}) }
    }

    /// Names what it is done to.
    pub fn to(self, target: impl std::fmt::Display) -> Self {
        Self { target: Some(target.to_string()), ..self }
    }

    /// Names an agent, and its pool.
    pub fn of(self, agent: &AgentRow) -> Self {
        Self { agent_id: Some(agent.id.clone()), ..self }.in_pool(agent.queue.pool())
    }

    /// Names a pool.
    pub fn in_pool<'a>(self, pool: impl Into<Option<&'a PoolName>>) -> Self {
        Self { pool: pool.into().cloned(), ..self }
    }

    /// Names a worker.
    pub fn on<'a>(self, worker: impl Into<Option<&'a WorkerId>>) -> Self {
        Self { worker_id: worker.into().cloned(), ..self }
    }

    /// Adds an object of details. Those that are `null` or `[]` are left out.
    pub fn with(self, mut details: Value) -> Self {
        if let Some(details) = details.as_object_mut() {
            details.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
        }
        Self { details, ..self }
    }
}

/// One search of the log.
#[derive(Clone, Debug)]
pub struct AuditSearch {
    /// What was asked for.
    pub filter: AuditFilter,
    /// The actions that it names. Empty means all.
    pub actions: Vec<Action>,
    /// Whether it goes back in time.
    pub is_newest_first: bool,
}

impl AuditSearch {
    /// Whether it can skip the entries of calls without reading them.
    fn skips_calls(&self) -> bool {
        !self.actions.is_empty() && !self.actions.contains(&Action::CallMade)
    }
}

impl Session {
    /// Adds an entry, which stands or falls with the transaction.
    pub async fn audit(&mut self, actor: &Actor, deed: Deed, now: Timestamp) -> Result<(), StoreError> {
        let (principal, key, operator) = match actor {
            Actor::Principal(principal, key) => (Some(*principal), key.clone(), None),
            Actor::Operator(login) => (None, None, Some(login.clone())),
            Actor::Hub => (None, None, None),
        };
        let Deed { action, target, agent_id, pool, worker_id, details } = deed;
        self.execute(
            "INSERT INTO audit (number, created_at, principal, key_id, operator, action, target, agent_id, pool, worker_id, details)
             VALUES (COALESCE((SELECT MAX(number) FROM audit), 0) + 1, $1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
            &[&now, &principal, &key, &operator, &action, &target, &agent_id, &pool, &worker_id, &Json(details)],
        )
        .await
    }

    /// The numbers that are in use.
    pub async fn audit_numbers(&mut self) -> Result<RangeInclusive<i64>, StoreError> {
        let first = self.scalar::<Option<i64>>("SELECT MIN(number) FROM audit", &[]).await?.flatten();
        Ok(first.unwrap_or(1)..=self.last_number::<AuditRow>().await?)
    }

    /// The first `limit` entries that a search finds in one stretch of the log.
    pub async fn search_audit(
        &mut self,
        search: &AuditSearch,
        stretch: RangeInclusive<i64>,
        limit: i64,
    ) -> Result<Vec<AuditRow>, StoreError> {
        const NAMED: &str = "SELECT id FROM principals WHERE LOWER(name) = LOWER(?)";
        let (wanted, mut filter) = (&search.filter, Filter::default());
        filter.and_with("number >= ?", stretch.start());
        filter.and_with("number <= ?", stretch.end());
        if search.skips_calls() {
            filter.and("action <> 'call.made'");
        }
        filter.and_any("action = ?", &search.actions);
        filter.and_any("agent_id = ?", wanted.agent_id.as_slice());
        filter.and_any("worker_id = ?", wanted.worker_id.as_slice());
        filter.and_any("pool = ?", wanted.pool.as_slice());
        filter.and_any("target = ?", wanted.target.as_slice());
        filter.and_any("created_at >= ?", wanted.since.as_slice());
        filter.and_any("created_at < ?", wanted.until.as_slice());
        filter.and_any(
            &format!(
                "operator = ? OR key_id = ? OR principal IN ({NAMED})
                 OR key_id IN (SELECT id FROM api_keys WHERE name = ? OR principal IN ({NAMED}))"
            ),
            wanted.actor.as_slice(),
        );
        let order = if search.is_newest_first { "number DESC" } else { "number" };
        self.all(&filter.page(order, &limit), &filter.params).await
    }

    /// Drops some of the entries from before `time`. Returns whether there were any.
    ///
    /// The newest stays, so that no number is given out twice.
    pub async fn forget_audit(&mut self, time: Timestamp) -> Result<bool, StoreError> {
        let sql = format!(
            "DELETE FROM audit WHERE created_at < $1 AND number < (SELECT MAX(number) FROM audit)
             AND number IN (SELECT number FROM audit ORDER BY number LIMIT {DUE_BATCH}) RETURNING number"
        );
        Ok(!self.rows(&sql, &[&time]).await?.is_empty())
    }
}
