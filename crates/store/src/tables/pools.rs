//! Pools, and the tools that their workers offer.

use paddock_protocol::tools::ToolSpec;
use paddock_protocol::{PoolName, PrincipalId, Timestamp};
use serde::{Deserialize, Serialize};

use super::Queue;
use crate::record::record;
use crate::{Json, Session, StoreError};

record! {
    /// One pool name with one repository, or with any.
    pub struct PoolRow in "pools" {
        /// Its number.
        number: i64,
        /// The member whose pool it is. A team pool has none.
        owner: Option<PrincipalId>,
        /// Its name.
        name: PoolName,
        /// Its repository's `owner/name` in lower case, or empty for any.
        slug: String,
        /// Its repository as it was registered.
        repo: Option<Json<PoolRepo>>,
        /// How long a follow-up waits for its offline worker.
        ready_timeout_seconds: u32,
        /// When it was first registered.
        first_seen_at: Timestamp,
        /// When it was last registered or had a worker.
        last_seen_at: Timestamp,
        /// A deleted row keeps its settings, in case it is registered again.
        is_deleted: bool,
    }
}

/// The repository of a [`PoolRow`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolRepo {
    /// Its owner.
    pub owner: String,
    /// Its name.
    pub name: String,
    /// Its URL.
    pub url: String,
}

record! {
    /// The tools beyond the built-in ones that a queue's newest worker offered.
    pub struct ToolsRow in "queue_tools" {
        /// The queue.
        queue: Queue,
        /// The tools.
        tools: Json<Vec<ToolSpec>>,
    }
}

impl Session {
    /// Every row that is not deleted.
    pub async fn pools(&mut self) -> Result<Vec<PoolRow>, StoreError> {
        self.all("WHERE is_deleted = 0 ORDER BY name, slug", &[]).await
    }

    /// The name of every team pool. A deleted one may still have requests and machines.
    pub async fn team_pool_names(&mut self) -> Result<Vec<PoolName>, StoreError> {
        let rows = self.rows("SELECT DISTINCT name FROM pools WHERE owner IS NULL", &[]).await?;
        rows.into_iter().map(|mut row| row.take("pools.name")).collect()
    }

    /// The rows of one team pool that are not deleted.
    pub async fn team_pool(&mut self, name: &PoolName) -> Result<Vec<PoolRow>, StoreError> {
        self.all("WHERE name = $1 AND owner IS NULL AND is_deleted = 0 ORDER BY slug", &[name]).await
    }

    /// One row, deleted or not.
    pub async fn pool(
        &mut self,
        owner: Option<PrincipalId>,
        name: &PoolName,
        slug: &str,
    ) -> Result<Option<PoolRow>, StoreError> {
        self.one("WHERE name = $1 AND slug = $2 AND owner IS NOT DISTINCT FROM $3", &[name, &slug, &owner])
            .await
    }

    /// The tools beyond the built-in ones that `queue` offers.
    pub async fn extra_tools(&mut self, queue: &Queue) -> Result<Vec<ToolSpec>, StoreError> {
        Ok(self
            .one::<ToolsRow>("WHERE queue = $1", &[queue])
            .await?
            .map(|row| row.tools.0)
            .unwrap_or_default())
    }
}
