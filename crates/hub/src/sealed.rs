//! Values that the store holds only encrypted.

use paddock_protocol::{Timestamp, json};
use paddock_store::{Scope, SealedKind, SealedRow, Session};
use secrecy::ExposeSecret;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::change::Change;
use crate::{Fault, Hub, Result};

impl Hub {
    pub(crate) fn unseal<T: DeserializeOwned>(&self, place: &str, ciphertext: &str) -> Result<T> {
        let plain = self.0.config.vault.open(place, ciphertext)?;
        // The parser's error might repeat some of it.
        json::from_slice(plain.expose_secret().as_bytes())
            .map_err(|_| paddock_credentials::VaultError::Unreadable.into())
    }

    pub(crate) async fn sealed<T: DeserializeOwned>(
        &self,
        store: &mut Session,
        scope: &Scope,
        kind: SealedKind,
        name: &str,
    ) -> Result<Option<T>> {
        store.sealed(scope, kind, name).await?.map(|row| self.unseal(&row.id, &row.ciphertext)).transpose()
    }

    pub(crate) async fn all_sealed<T: DeserializeOwned>(
        &self,
        store: &mut Session,
        scope: &Scope,
        kind: SealedKind,
    ) -> Result<Vec<T>> {
        store.all_sealed(scope, kind).await?.iter().map(|row| self.unseal(&row.id, &row.ciphertext)).collect()
    }
}

impl Change {
    pub(crate) async fn seal(
        &mut self,
        scope: Scope,
        kind: SealedKind,
        name: &str,
        value: &(impl Serialize + Sync),
        deadline: Option<Timestamp>,
    ) -> Result<()> {
        let (id, vault) = (scope.id(kind, name), &self.hub.0.config.vault);
        let ciphertext = vault.seal(&id, &json::to_string(value))?;
        let key_id = vault.key_id().to_owned();
        self.hub.0.known_secrets.have_changed(&scope);
        self.save(&SealedRow {
            id,
            scope,
            kind,
            name: name.to_owned(),
            key_id,
            ciphertext,
            updated_at: self.now,
            deadline,
        })
        .await
    }

    /// Returns whether there was such a value.
    pub(crate) async fn discard(&mut self, scope: &Scope, kind: SealedKind, name: &str) -> Result<bool> {
        let Some(row) = self.store.sealed(scope, kind, name).await? else { return Ok(false) };
        self.delete(&row).await.map(|()| true)
    }

    /// A hub with the wrong key would seem to work, and then fail every agent that has a secret.
    pub(crate) async fn check_vault(&mut self) -> Result<()> {
        let (config, hub) = (&self.hub.0.config, self.hub.clone());
        if config.discards_unreadable {
            self.make_durable();
            return Ok(self.store.discard_sealed_otherwise(hub.0.config.vault.key_id()).await?);
        }
        match self.store.count_sealed_otherwise(hub.0.config.vault.key_id()).await? {
            0 => Ok(()),
            count => Err(Fault::Conflict.error(
                "wrong_encryption_key",
                format!("the store holds {count} secret settings that were encrypted with another key; give the hub that key, as `encryption.key` in its --data-dir or in PADDOCK_ENCRYPTION_KEY, or if it is lost, pass --discard-unreadable-secrets"),
            )),
        }
    }
}
