//! The team's settings and hooks: one row each.

use paddock_protocol::team::Settings;
use serde_json::Value;

use crate::{Json, Session, StoreError};

impl Session {
    /// The settings, or their defaults.
    pub async fn settings(&mut self) -> Result<Settings, StoreError> {
        Ok(self
            .scalar::<Json<Settings>>("SELECT document FROM settings WHERE id = 1", &[])
            .await?
            .unwrap_or_default()
            .0)
    }

    /// Replaces the settings.
    pub async fn save_settings(&mut self, settings: &Settings) -> Result<(), StoreError> {
        let sql =
            "INSERT INTO settings (id, document) VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET document = $1";
        self.execute(sql, &[&Json(settings)]).await
    }

    /// The team's `hooks.json`, if it has one.
    pub async fn team_hooks(&mut self) -> Result<Option<Value>, StoreError> {
        Ok(self
            .scalar::<Json<Value>>("SELECT document FROM settings WHERE id = 2", &[])
            .await?
            .map(|hooks| hooks.0))
    }

    /// Replaces it.
    pub async fn save_team_hooks(&mut self, hooks: Value) -> Result<(), StoreError> {
        let sql =
            "INSERT INTO settings (id, document) VALUES (2, $1) ON CONFLICT (id) DO UPDATE SET document = $1";
        self.execute(sql, &[&Json(hooks)]).await
    }
}
