//! Deleting the objects that no artifact names.
//!
//! An object is litter from before its first byte until the commit that makes it an artifact, and again from the commit
//! that replaces or deletes that. So no crash leaves one behind, or an artifact without one.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use paddock_store::LitterRow;
use tokio::time::sleep;

use super::ArtifactStorage;
use crate::change::Change;
use crate::{Hub, Result};

const REST: Duration = Duration::from_secs(1);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(30);
const DELETIONS_AT_ONCE: usize = 8;

impl Change {
    pub(super) async fn litter(&mut self, object: String) -> Result<()> {
        Ok(self.store.save(&LitterRow { object, created_at: self.now }).await?)
    }
}

impl Hub {
    pub(crate) async fn collect_litter(self) {
        let Ok(storage) = self.artifact_storage() else { return };
        loop {
            self.0.uploads.give_up_stalled();
            sleep(if self.collect_some(storage).await.is_ok() { REST } else { REST_AFTER_FAILURE }).await;
        }
    }

    async fn collect_some(&self, storage: &ArtifactStorage) -> Result<()> {
        // With the writer's turn, no upload can become an artifact between these two looks.
        let mut change = Change::begin(self).await?;
        let mut litter = change.store.litter().await?;
        litter.retain(|row| !self.0.uploads.is_writing(&row.object));
        // This waits until the commits that made them litter are on disk.
        change.commit().await?;
        if litter.is_empty() {
            return Ok(());
        }
        let delete = async |row: LitterRow| storage.delete(&row.object).await.map(|()| row);
        let deleted: Vec<_> =
            stream::iter(litter).map(delete).buffer_unordered(DELETIONS_AT_ONCE).collect().await;
        let mut change = Change::begin(self).await?;
        for row in deleted.iter().flatten() {
            change.store.delete(row).await?;
        }
        change.commit().await?;
        deleted.into_iter().try_for_each(|row| row.map(drop))
    }
}
