//! How many workers each queue has in each state. Both queries read only an index.

use paddock_protocol::link::Readiness;
use paddock_protocol::spelled;

use super::{Presence, Queue};
use crate::{Session, StoreError};

spelled! {
    /// What a worker counts as. Each is in one state.
    pub enum Standing {
        /// A controller is starting it.
        Starting = "starting",
        /// It can take an agent.
        Idle = "idle",
        /// It has an agent, or is cleaning up after one.
        Busy = "busy",
        /// It would be idle, but an operator keeps agents from it.
        Cordoned = "cordoned",
        /// Its roots or its disk keep it from taking an agent.
        Spent = "spent",
        /// It is on its way out.
        Draining = "draining",
        /// It has lost its link, and may come back.
        Away = "away",
    }
}

impl Standing {
    /// Every one.
    pub const ALL: [Self; 7] =
        [Self::Starting, Self::Idle, Self::Busy, Self::Cordoned, Self::Spent, Self::Draining, Self::Away];
}

impl Session {
    /// Counts of workers. A queue and a state may come together more than once.
    pub async fn census(&mut self) -> Result<Vec<(Queue, Standing, i64)>, StoreError> {
        let mut counts = Vec::new();
        let sql = "SELECT queue, presence, readiness, is_cordoned, COUNT(*) FROM workers
                   WHERE presence IN ('connected', 'away') GROUP BY queue, presence, readiness, is_cordoned";
        for mut row in self.rows(sql, &[]).await? {
            let queue = row.take("workers.queue")?;
            let state = (
                row.take("workers.presence")?,
                row.take("workers.readiness")?,
                row.take("workers.is_cordoned")?,
            );
            let standing = match state {
                (Presence::Away, ..) => Standing::Away,
                (_, Readiness::Ready, false) => Standing::Idle,
                (_, Readiness::Ready, true) => Standing::Cordoned,
                (_, Readiness::Busy, _) => Standing::Busy,
                (_, Readiness::Spent, _) => Standing::Spent,
                (_, Readiness::Draining, _) => Standing::Draining,
            };
            counts.push((queue, standing, row.take("count")?));
        }
        let sql = "SELECT pool, COUNT(*) FROM leases WHERE state = 'starting' GROUP BY pool";
        for mut row in self.rows(sql, &[]).await? {
            counts.push((Queue::Pool(row.take("leases.pool")?), Standing::Starting, row.take("count")?));
        }
        Ok(counts)
    }
}
