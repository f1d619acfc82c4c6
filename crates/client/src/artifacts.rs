//! An agent's artifacts.

use bytes::Bytes;
use futures_util::Stream;
use paddock_net::reqwest::Method;
use paddock_protocol::artifacts::{Artifact, ArtifactLink, ArtifactPath};

use crate::{AgentClient, Result};

impl AgentClient {
    /// Its artifacts, oldest first.
    pub fn artifacts(&self) -> impl Stream<Item = Result<Artifact>> {
        self.client.list(self.path(&["artifacts"]))
    }

    /// An artifact's bytes. If some are missing, the stream ends with an error.
    pub async fn read_artifact(
        &self,
        path: &ArtifactPath,
    ) -> Result<impl Stream<Item = Result<Bytes>> + Send + Unpin + use<>> {
        let request = self.client.open(Method::GET, &self.path(&["artifacts", "content"]));
        self.client.bytes(request.query(&[("path", path)])).await
    }

    /// A link to an artifact that needs no key, and works for 15 minutes.
    pub async fn artifact_link(&self, path: &ArtifactPath) -> Result<ArtifactLink> {
        self.client.json(self.request(Method::GET, &["artifacts", "download"]).query(&[("path", path)])).await
    }

    /// Removes an artifact, and ends the links to it.
    pub async fn delete_artifact(&self, path: &ArtifactPath) -> Result<()> {
        self.client
            .send(self.request(Method::DELETE, &["artifacts"]).query(&[("path", path)]))
            .await
            .map(drop)
    }
}
