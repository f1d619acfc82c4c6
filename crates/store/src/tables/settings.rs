//! The team's settings: one row.

use paddock_protocol::team::Settings;

use crate::{Json, Session, StoreError};

impl Session {
    /// The settings, or their defaults.
    pub async fn settings(&mut self) -> Result<Settings, StoreError> {
        Ok(self.scalar::<Json<Settings>>("SELECT document FROM settings", &[]).await?.unwrap_or_default().0)
    }

    /// Replaces the settings.
    pub async fn save_settings(&mut self, settings: &Settings) -> Result<(), StoreError> {
        let sql =
            "INSERT INTO settings (id, document) VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET document = $1";
        self.execute(sql, &[&Json(settings)]).await
    }
}
