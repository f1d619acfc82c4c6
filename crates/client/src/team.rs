//! The key's identity, members, sub-tokens, settings and the audit log.

use bytes::Bytes;
use futures_util::Stream;
use paddock_net::reqwest::Method;
use paddock_protocol::agents::{Page, PageQuery};
use paddock_protocol::audit::{AuditEntry, AuditFilter};
use paddock_protocol::team::{Me, Member, NewSubToken, Settings, SubToken};
use serde_json::Value;

use crate::client::{PAGE_SIZE, paged};
use crate::{Client, Result};

impl Client {
    /// Whose key this is.
    pub async fn me(&self) -> Result<Me> {
        self.json(self.request(Method::GET, &["v1", "me"])).await
    }

    /// Makes a token that acts as one member for an hour.
    pub async fn create_sub_token(&self, new: &NewSubToken) -> Result<SubToken> {
        self.json(self.request(Method::POST, &["v1", "sub-tokens"]).json(new)).await
    }

    /// The team's members.
    pub async fn members(&self) -> Result<Vec<Member>> {
        Ok(self.json::<Page<_>>(self.request(Method::GET, &["v1", "team", "members"])).await?.items)
    }

    /// The team's settings.
    pub async fn settings(&self) -> Result<Settings> {
        self.json(self.request(Method::GET, &["v1", "team", "settings"])).await
    }

    /// Changes the settings that the object `patch` names. `null` puts one back to its default.
    pub async fn update_settings(&self, patch: &Value) -> Result<Settings> {
        self.json(self.request(Method::PATCH, &["v1", "team", "settings"]).json(patch)).await
    }

    /// The audit log, newest first.
    pub fn audit(&self, filter: &AuditFilter) -> impl Stream<Item = Result<AuditEntry>> {
        paged(move |cursor| {
            let request = self.request(Method::GET, &["v1", "team", "audit"]).query(filter);
            self.json(request.query(&PageQuery { limit: PAGE_SIZE, cursor }))
        })
    }

    /// The audit log as JSON lines, oldest first. If some are missing, the stream ends with an error.
    pub async fn export_audit(
        &self,
        filter: &AuditFilter,
    ) -> Result<impl Stream<Item = Result<Bytes>> + Send + Unpin + use<>> {
        self.bytes(self.open(Method::GET, &["v1", "team", "audit", "export"]).query(filter)).await
    }
}
