//! Artifacts. Their bytes are objects in other storage, each of which is named by an artifact or by litter.

use paddock_protocol::artifacts::{ArtifactPath, Shelf};
use paddock_protocol::{AgentId, ClaimId, Timestamp};

use super::{DUE_BATCH, Filter, Range};
use crate::column::text_column;
use crate::record::record;
use crate::{Session, StoreError};

text_column!(ArtifactPath, Shelf);

record! {
    /// The newest version of a file.
    pub struct ArtifactRow in "artifacts" {
        /// Its place in the order of first arrival.
        number: i64,
        /// Whose it is.
        agent_id: AgentId,
        /// Unique within the agent.
        path: ArtifactPath,
        /// The path's.
        shelf: Shelf,
        /// Signs the links to it.
        link_secret: String,
        /// The object that holds it. No object is written twice.
        object: String,
        /// Its length.
        size_bytes: u64,
        /// The seat that it came from.
        claim_id: ClaimId,
        /// The upload that it came by, whose last piece may come again.
        upload: i64,
        /// When it was stored.
        updated_at: Timestamp,
    }
}

record! {
    /// An object that is to be deleted, unless it is still being written.
    pub struct LitterRow in "litter" {
        /// Its name.
        object: String,
        /// Since when.
        created_at: Timestamp,
    }
}

impl Session {
    /// One artifact.
    pub async fn artifact(
        &mut self,
        agent: &AgentId,
        path: &ArtifactPath,
    ) -> Result<Option<ArtifactRow>, StoreError> {
        self.one("WHERE agent_id = $1 AND path = $2", &[agent, path]).await
    }

    /// The artifact that a link names.
    pub async fn artifact_numbered(&mut self, number: i64) -> Result<Option<ArtifactRow>, StoreError> {
        self.one("WHERE number = $1", &[&number]).await
    }

    /// One page of an agent's artifacts, on one shelf or all, oldest first.
    pub async fn artifacts(
        &mut self,
        agent: &AgentId,
        only: Option<Shelf>,
        range: Range,
    ) -> Result<Vec<ArtifactRow>, StoreError> {
        let mut filter = Filter::default();
        filter.and_with("agent_id = ?", agent);
        filter.and_any("shelf = ?", only.as_slice());
        self.all(&range.oldest_first(&mut filter), &filter.params).await
    }

    /// How many other artifacts an agent has on the shelf of `path`, and their bytes.
    pub async fn artifacts_besides(
        &mut self,
        agent: &AgentId,
        path: &ArtifactPath,
    ) -> Result<(u64, u64), StoreError> {
        let sql = "SELECT COUNT(*), CAST(COALESCE(SUM(size_bytes), 0) AS BIGINT) FROM artifacts
                   WHERE agent_id = $1 AND shelf = $2 AND path <> $3";
        let Some(mut row) = self.rows(sql, &[agent, &path.shelf(), path]).await?.pop() else {
            return Ok((0, 0));
        };
        Ok((row.take("a count")?, row.take("a sum")?))
    }

    /// Some of the litter, oldest first.
    pub async fn litter(&mut self) -> Result<Vec<LitterRow>, StoreError> {
        self.all(&format!("ORDER BY created_at LIMIT {DUE_BATCH}"), &[]).await
    }

    pub(super) async fn erase_artifacts(&mut self, agent: &AgentId) -> Result<(), StoreError> {
        let sql = "INSERT INTO litter (object, created_at) SELECT object, updated_at FROM artifacts WHERE agent_id = $1";
        self.execute(sql, &[agent]).await?;
        self.execute("DELETE FROM artifacts WHERE agent_id = $1", &[agent]).await
    }
}
