//! MCP servers that are stored on the hub.

use paddock_net::reqwest::Method;
use paddock_protocol::agents::Page;
use paddock_protocol::mcp::{Login, NewLogin, ServerSummary};
use paddock_protocol::team::Holder;
use serde_json::Value;

use crate::{Client, Result};

impl Client {
    /// The servers, without anything that may be a secret.
    pub async fn mcp_servers(&self, holder: Holder) -> Result<Vec<ServerSummary>> {
        Ok(self
            .json::<Page<_>>(self.request(Method::GET, &["v1", holder.as_str(), "mcp-servers"]))
            .await?
            .items)
    }

    /// Adds or replaces a server, given as one entry of an `mcp.json`.
    pub async fn set_mcp_server(&self, holder: Holder, name: &str, entry: &Value) -> Result<ServerSummary> {
        self.json(self.request(Method::PUT, &["v1", holder.as_str(), "mcp-servers", name]).json(entry)).await
    }

    /// Removes a server.
    pub async fn delete_mcp_server(&self, holder: Holder, name: &str) -> Result<()> {
        self.send(self.request(Method::DELETE, &["v1", holder.as_str(), "mcp-servers", name])).await.map(drop)
    }

    /// Begins to sign in to a server. A browser finishes it.
    pub async fn begin_login(&self, name: &str, new: &NewLogin) -> Result<Login> {
        self.json(self.request(Method::POST, &["v1", "me", "mcp-servers", name, "login"]).json(new)).await
    }

    /// Forgets the tokens that came of it.
    pub async fn end_login(&self, name: &str, new: &NewLogin) -> Result<()> {
        self.send(self.request(Method::DELETE, &["v1", "me", "mcp-servers", name, "login"]).query(new))
            .await
            .map(drop)
    }
}
