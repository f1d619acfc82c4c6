//! Secrets that are stored on the hub.

use paddock_net::reqwest::Method;
use paddock_protocol::agents::Page;
use paddock_protocol::secrets::{NewSecret, SecretSummary};
use paddock_protocol::team::Holder;

use crate::{Client, Result};

impl Client {
    /// The secrets, without their values.
    pub async fn secrets(&self, holder: Holder) -> Result<Vec<SecretSummary>> {
        Ok(self.json::<Page<_>>(self.request(Method::GET, &["v1", holder.as_str(), "secrets"])).await?.items)
    }

    /// Adds or replaces a secret.
    pub async fn set_secret(&self, holder: Holder, name: &str, new: &NewSecret) -> Result<SecretSummary> {
        self.json(self.request(Method::PUT, &["v1", holder.as_str(), "secrets", name]).json(new)).await
    }

    /// Removes a secret.
    pub async fn delete_secret(&self, holder: Holder, name: &str) -> Result<()> {
        self.send(self.request(Method::DELETE, &["v1", holder.as_str(), "secrets", name])).await.map(drop)
    }
}
