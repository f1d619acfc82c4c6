//! Artifacts: listing, reading and deleting them.

mod links;
mod litter;
#[cfg(feature = "s3")]
mod s3;
mod storage;
mod uploads;

use std::ops::Range;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use paddock_protocol::AgentId;
use paddock_protocol::agents::{Page, PageQuery};
use paddock_protocol::artifacts::{Artifact, ArtifactPath, Shelf};
use paddock_protocol::audit::Action;
use paddock_store::{AgentRow, ArtifactRow, Deed, Session};

pub use storage::ArtifactStorage;
pub(crate) use uploads::Uploads;

use crate::paging::Paging;
use crate::{Caller, Fault, Hub, HubError, Result};

/// One version of an artifact, which its holder may read. Its bytes are an agent's: never let a browser run them.
pub struct ArtifactFile {
    storage: ArtifactStorage,
    row: ArtifactRow,
}

impl ArtifactFile {
    /// Its path.
    pub fn path(&self) -> &ArtifactPath {
        &self.row.path
    }

    /// Its length.
    pub fn size_bytes(&self) -> u64 {
        self.row.size_bytes
    }

    /// Differs from that of every other version.
    pub fn version(&self) -> &str {
        &self.row.object
    }

    /// All of its bytes, or those of a range that is not empty.
    pub async fn read(&self, range: Option<Range<u64>>) -> Result<BoxStream<'static, Result<Bytes>>> {
        self.storage.read(&self.row.object, range).await
    }
}

impl Caller {
    /// One page of an agent's artifacts, oldest first. Only its owner sees its saved work.
    pub async fn artifacts(&self, agent: &AgentId, query: &PageQuery) -> Result<Page<Artifact>> {
        let paging = Paging::of(&PageQuery { limit: query.limit.or(Some(100)), ..query.clone() })?;
        let mut store = self.read().await?;
        let agent = self.own_agent(&mut store, agent).await?;
        let only = (!self.may_read(&agent, Shelf::SavedWork)).then_some(Shelf::Artifacts);
        let page = paging.page(store.artifacts(&agent.id, only, paging.range()).await?, |row| row.number);
        let settings = store.settings().await?;
        let view = |row: ArtifactRow| Artifact {
            public_url: self.hub.public_link(&row, &settings),
            path: row.path,
            size_bytes: row.size_bytes,
            updated_at: row.updated_at,
        };
        Ok(Page { items: page.items.into_iter().map(view).collect(), next_cursor: page.next_cursor })
    }

    /// An artifact, to read.
    pub async fn open_artifact(&self, agent: &AgentId, path: &ArtifactPath) -> Result<ArtifactFile> {
        self.hub.artifact_file(self.fetch_artifact(agent, path).await?)
    }

    /// Removes an artifact, and ends the links to it.
    pub async fn delete_artifact(&self, agent: &AgentId, path: &ArtifactPath) -> Result<()> {
        let mut change = self.change().await?;
        let (agent, row) = self.own_artifact(&mut change.store, agent, path).await?;
        change.delete(&row).await?;
        change.litter(row.object).await?;
        self.record(&mut change, Deed::new(Action::ArtifactDeleted).to(path).of(&agent)).await?;
        change.commit().await
    }

    /// Finds an artifact that is about to be given out, which for source code is worth an entry in the audit log.
    async fn fetch_artifact(&self, agent: &AgentId, path: &ArtifactPath) -> Result<ArtifactRow> {
        let (agent, row) = self.own_artifact(&mut self.read().await?, agent, path).await?;
        if row.shelf == Shelf::SavedWork {
            let mut change = self.change().await?;
            self.record(&mut change, Deed::new(Action::SavedWorkFetched).to(path).of(&agent)).await?;
            change.commit().await?;
        }
        Ok(row)
    }

    async fn own_artifact(
        &self,
        store: &mut Session,
        agent: &AgentId,
        path: &ArtifactPath,
    ) -> Result<(AgentRow, ArtifactRow)> {
        let agent = self.own_agent(store, agent).await?;
        let row = store.artifact(&agent.id, path).await?.filter(|row| self.may_read(&agent, row.shelf));
        let missing =
            || no_artifact(format!("the agent has no `{path}`; `paddock artifacts list` shows those it has"));
        Ok((agent, row.ok_or_else(missing)?))
    }

    fn may_read(&self, agent: &AgentRow, kept_on: Shelf) -> bool {
        kept_on == Shelf::Artifacts || agent.owner == self.credential.principal
    }
}

impl Hub {
    fn artifact_file(&self, row: ArtifactRow) -> Result<ArtifactFile> {
        Ok(ArtifactFile { storage: self.artifact_storage()?.clone(), row })
    }

    fn artifact_storage(&self) -> Result<&ArtifactStorage> {
        self.0.config.artifacts.as_ref().ok_or_else(|| {
            Fault::Forbidden.error(
                "feature_unavailable",
                "the hub has no storage for artifacts; see `paddock serve --artifacts`",
            )
        })
    }
}

fn no_artifact(message: impl Into<String>) -> HubError {
    Fault::NotFound.error("artifact_not_found", message)
}
