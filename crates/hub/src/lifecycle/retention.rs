//! Forgetting what is old, a little at a time so that calls go on meanwhile.

use std::time::Duration;

use tokio::time::sleep;

use crate::change::Change;
use crate::{Hub, Result};

const LONGEST_REST: Duration = Duration::from_mins(1);
const SHORTEST_REST: Duration = Duration::from_millis(20);

impl Hub {
    pub(super) async fn enforce_retention(self) {
        let retention = self.0.config.retention;
        if retention.is_zero() {
            return;
        }
        loop {
            let forgotten = self.forget_some(retention).await;
            if let Err(error) = &forgotten {
                tracing::error!(error = error as &dyn std::error::Error, "could not remove old records");
            }
            sleep(if matches!(forgotten, Ok(true)) {
                SHORTEST_REST
            } else {
                LONGEST_REST.min(retention / 4)
            })
            .await;
        }
    }

    /// Returns whether there was anything.
    async fn forget_some(&self, retention: Duration) -> Result<bool> {
        let mut change = Change::begin(self).await?;
        let time = change.now - retention;
        let (had_history, agents) =
            (change.store.forget_history(time).await?, change.store.agents_unused_since(time).await?);
        for agent in &agents {
            change.store.erase_agent(agent).await?;
        }
        change.commit().await.map(|()| had_history || !agents.is_empty())
    }
}
