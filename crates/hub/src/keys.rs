//! Keys. An admin lists, makes and revokes all of them; anyone else lists and revokes their own.

use paddock_credentials::{KeyError, NewKey, Owner};
use paddock_protocol::agents::Page;
use paddock_protocol::team::{Holder, Role};
use paddock_protocol::{KeyId, PoolName, RepoUrl, Timestamp};
use paddock_store::KeyRow;
use secrecy::SecretString;

use crate::hub::now;
use crate::overview::name_of;
use crate::{Caller, Fault, HubError, Result};

const PAGE: u8 = 50;
const MAX_NAME_BYTES: usize = 256;
const MAX_LIMITS: usize = 100;

/// A key, without its secret.
#[derive(Clone, Debug)]
pub struct KeySummary {
    /// Its id.
    pub id: KeyId,
    /// Its label.
    pub name: String,
    /// Whom it acts as.
    pub owner: String,
    /// What it may do.
    pub role: Role,
    /// The only pools that it reaches. Empty means all.
    pub pools: Vec<PoolName>,
    /// The only repositories that it reaches. Empty means all.
    pub repos: Vec<RepoUrl>,
    /// When it was made.
    pub created_at: Timestamp,
    /// Whether it has stopped working.
    pub is_revoked: bool,
    /// Whether it is the caller's credential.
    pub is_current: bool,
}

impl Caller {
    /// One page of keys, newest first. The cursor is the id of the last key of the page before.
    pub async fn keys(&self, past: Option<&KeyId>) -> Result<Page<KeySummary>> {
        self.require_unlimited()?;
        let mut store = self.read().await?;
        let mut rows = store.key_page(self.only_owner(), past, i64::from(PAGE) + 1).await?;
        let has_more = rows.len() > PAGE.into();
        rows.truncate(PAGE.into());
        let next_cursor = rows.last().filter(|_| has_more).map(|last| last.id.to_string());
        let mut items = Vec::new();
        for key in rows {
            items.push(KeySummary {
                owner: name_of(&mut store, key.principal).await?,
                is_current: key.id == self.credential.key.id,
                is_revoked: key.revoked_at.is_some(),
                id: key.id,
                name: key.name,
                role: key.role,
                pools: key.pools.0,
                repos: key.repos.0,
                created_at: key.created_at,
            });
        }
        Ok(Page { items, next_cursor })
    }

    /// Makes a key, and returns its secret. A member cannot: the new key would outlive the one that made it.
    pub async fn create_key(&self, new: NewKey) -> Result<SecretString> {
        self.require_admin()?;
        self.require_unlimited()?;
        let owner = new.owner.as_ref().map(|(Owner::Member(name) | Owner::ServiceAccount(name))| name);
        let is_bad = |name: &String| name.len() > MAX_NAME_BYTES || name.contains(char::is_control);
        if new.name.iter().chain(owner).any(is_bad) {
            return Err(HubError::invalid(format!(
                "a key's name and its owner's take at most {MAX_NAME_BYTES} bytes, without control characters"
            )));
        }
        if new.pools.len().max(new.repos.len()) > MAX_LIMITS {
            return Err(HubError::invalid(format!(
                "a key names at most {MAX_LIMITS} pools and repositories"
            )));
        }
        Ok(paddock_credentials::create_key(&self.hub.0.store, new, &self.actor(), now()).await?.1)
    }

    /// Stops a key from working, with its tokens and sessions.
    pub async fn revoke_key(&self, id: &KeyId) -> Result<()> {
        self.require_unlimited()?;
        let key = self.read().await?.key(id).await?;
        let is_own = |key: &KeyRow| self.only_owner().is_none_or(|owner| owner == key.principal);
        key.filter(is_own).ok_or_else(|| KeyError::NotFound(id.clone()))?;
        Ok(paddock_credentials::revoke_key(&self.hub.0.store, id, &self.actor(), now()).await?)
    }

    fn require_unlimited(&self) -> Result<()> {
        self.scope(Holder::Me).map(drop)
    }
}

impl From<KeyError> for HubError {
    fn from(error: KeyError) -> Self {
        match error {
            KeyError::Store(cause) => cause.into(),
            KeyError::NotFound(_) => Fault::NotFound.error("key_not_found", error.to_string()),
            KeyError::NotAnEmail(_) => Self::invalid(error.to_string()),
        }
    }
}
