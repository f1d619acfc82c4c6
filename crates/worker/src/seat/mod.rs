//! One seat: its directories, its sandbox and its calls.

mod cell;
mod network;
mod quarters;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use paddock_protocol::CallId;
use paddock_sandbox::Tier;
use tokio_util::sync::CancellationToken;

pub(crate) use cell::{Cell, Event};
pub(crate) use quarters::Quarters;

use crate::call::Record;
use crate::output::Spool;
use crate::plan::Plan;
use crate::{Result, lock};

/// Every call that a seat has seen. An id in here is never run again.
#[derive(Clone, Default)]
pub(crate) struct Calls(Arc<Mutex<HashMap<CallId, Arc<Record>>>>);

impl Calls {
    pub(crate) fn get(&self, id: &str) -> Option<Arc<Record>> {
        lock(&self.0).get(&id.parse().ok()?).cloned()
    }

    /// The call's record, and whether it is new.
    pub(crate) fn admit(&self, id: CallId) -> (Arc<Record>, bool) {
        let mut calls = lock(&self.0);
        let is_new = !calls.contains_key(&id);
        (Arc::clone(calls.entry(id.clone()).or_insert_with(|| Record::new(id))), is_new)
    }

    pub(crate) fn running(&self) -> Vec<Arc<Record>> {
        lock(&self.0).values().filter(|record| !record.finished.is_cancelled()).cloned().collect()
    }
}

/// A place to run calls in. It is built before anyone has claimed it.
pub(crate) struct Room {
    pub(crate) plan: Arc<Plan>,
    pub(crate) quarters: Quarters,
    pub(crate) spool: Spool,
    /// Empty until the room is assigned.
    calls: Arc<OnceLock<Calls>>,
    tier: Tier,
    cell: tokio::sync::Mutex<Option<Arc<Cell>>>,
    /// Stops the tasks that serve the room, such as those that read what a background job prints.
    pub(crate) closed: CancellationToken,
}

impl Room {
    pub(crate) async fn build(plan: Arc<Plan>, tier: Tier) -> Result<Self> {
        let closed = CancellationToken::new();
        let (quarters, spool_file) = Quarters::furnish(&plan, &closed).await?;
        let room = Self {
            plan,
            quarters,
            spool: Spool::new(spool_file),
            calls: Arc::default(),
            tier,
            cell: None.into(),
            closed,
        };
        match room.cell().await {
            Ok(_) => Ok(room),
            Err(error) => {
                room.close().await;
                Err(error)
            }
        }
    }

    /// Gives the room to a seat: its owner's caches, and its calls for the `process` tool to look at.
    pub(crate) fn assign(&self, owner: i64, calls: Calls) {
        self.quarters.move_in(owner);
        self.calls.set(calls).ok();
    }

    /// The sandbox, and whether it is new. One that has died is built again, on the same files.
    pub(crate) async fn cell(&self) -> Result<(Arc<Cell>, bool)> {
        let mut slot = self.cell.lock().await;
        if let Some(cell) = slot.as_ref().filter(|cell| cell.is_alive()) {
            return Ok((Arc::clone(cell), false));
        }
        if let Some(dead) = slot.take() {
            dead.end().await;
        }
        if self.closed.is_cancelled() {
            return Err(crate::WorkerError::NoSandbox("the seat has ended".into()));
        }
        Ok((
            Arc::clone(
                slot.insert(
                    Cell::start(&self.plan, self.tier, &self.quarters, Arc::clone(&self.calls)).await?,
                ),
            ),
            true,
        ))
    }

    /// Ends every process. The files stay until [`close`](Self::close).
    pub(crate) async fn end_processes(&self) {
        self.closed.cancel();
        if let Some(cell) = self.cell.lock().await.take() {
            cell.end().await;
        }
    }

    /// Ends every process, and removes the home and temp files.
    pub(crate) async fn close(&self) {
        self.end_processes().await;
        self.quarters.vacate().await;
    }
}
