//! The keys that sign identity tokens, and their rotation.
//!
//! The next key is published before it is used, so that those who cache the keys know it by then.

use std::time::Duration;

use paddock_credentials::{SigningKey, VaultError};
use paddock_protocol::Timestamp;
use paddock_protocol::audit::Action;
use paddock_protocol::identity::{KeySet, PublicKey, Rotation};
use paddock_store::{Deed, Scope, SealedKind, Session};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::change::Change;
use crate::hub::now;
use crate::{Caller, Hub, HubError, Result};

const NAME: &str = "identity";
/// Longer than any token lasts, with room for clocks that differ.
const RETIREMENT: Duration = Duration::from_mins(15);
/// A value with a deadline never stops a hub that has another encryption key from starting. These are simply made again.
const LIFETIME: Duration = Duration::from_hours(100 * 365 * 24);

#[derive(Serialize, Deserialize)]
struct Keyring {
    current: Key,
    next: Key,
    retired: Vec<(PublicKey, Timestamp)>,
}

#[derive(Serialize, Deserialize)]
struct Key {
    private: String,
    public: PublicKey,
}

impl Hub {
    /// The keys that its identity tokens are verified with.
    pub async fn identity_keys(&self) -> Result<KeySet> {
        Ok(self.keyring().await?.published())
    }

    /// Call it before a [`Change`] begins, as it may need one of its own.
    pub(crate) async fn signing_key(&self) -> Result<SigningKey> {
        open(&self.keyring().await?.current.private)
    }

    async fn keyring(&self) -> Result<Keyring> {
        if let Some(keyring) = self.stored_keyring(&mut self.0.store.read().await?).await? {
            return Ok(keyring);
        }
        let _turn = self.0.making_keys.lock().await;
        if let Some(keyring) = self.stored_keyring(&mut self.0.store.read().await?).await? {
            return Ok(keyring);
        }
        tracing::info!("making the keys that sign identity tokens");
        let keyring = Keyring::new().await?;
        Change::begin(self).await?.keep_keyring(keyring).await
    }

    async fn stored_keyring(&self, store: &mut Session) -> Result<Option<Keyring>> {
        let row = store.sealed(&Scope::team(), SealedKind::Keyring, NAME).await?;
        row.filter(|row| row.key_id == self.0.config.vault.key_id())
            .map(|row| self.unseal(&row.id, &row.ciphertext))
            .transpose()
    }
}

impl Change {
    async fn keep_keyring(mut self, keyring: Keyring) -> Result<Keyring> {
        self.seal(Scope::team(), SealedKind::Keyring, NAME, &keyring, Some(self.now + LIFETIME)).await?;
        self.commit().await.map(|()| keyring)
    }
}

impl Caller {
    /// Starts to sign with the next key.
    pub async fn rotate_identity_keys(&self, rotation: &Rotation) -> Result<KeySet> {
        self.require_admin()?;
        let _turn = self.hub.0.making_keys.lock().await;
        let earlier = self.hub.stored_keyring(&mut self.read().await?).await?;
        let keyring = match earlier.filter(|_| !rotation.revoke) {
            Some(Keyring { current, next, mut retired }) => {
                retired.retain(|(_, until)| *until > now());
                retired.push((current.public, now() + RETIREMENT));
                Keyring { current: next, next: Key::new().await?, retired }
            }
            None => Keyring::new().await?,
        };
        let mut change = self.change().await?;
        let deed = Deed::new(Action::IdentityKeysRotated).with(json!({"revoke": rotation.revoke}));
        self.record(&mut change, deed).await?;
        Ok(change.keep_keyring(keyring).await?.published())
    }
}

impl Keyring {
    async fn new() -> Result<Self> {
        let (current, next) = futures_util::future::try_join(Key::new(), Key::new()).await?;
        Ok(Self { current, next, retired: Vec::new() })
    }

    fn published(self) -> KeySet {
        let retired = self.retired.into_iter().filter(|(_, until)| *until > now()).map(|(key, _)| key);
        KeySet { keys: [self.current.public, self.next.public].into_iter().chain(retired).collect() }
    }
}

impl Key {
    async fn new() -> Result<Self> {
        let private =
            tokio::task::spawn_blocking(SigningKey::generate).await.map_err(|_| HubError::stopping())?;
        Ok(Self { public: open(&private)?.public(), private })
    }
}

fn open(private: &str) -> Result<SigningKey> {
    Ok(SigningKey::from_stored(private).map_err(|_| VaultError::Unreadable)?)
}
