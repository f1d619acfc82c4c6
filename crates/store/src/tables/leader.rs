//! Which of a store's replicas runs the hub.

use crate::record::record;
use crate::{Session, StoreError};

record! {
    /// The one row that says so.
    pub struct LeaderRow in "leader" {
        /// Always 1.
        id: i64,
        /// Grows with each new leader.
        term: i64,
        /// Grows for as long as the leader lives.
        beat: i64,
        /// Where other replicas reach it. Nothing once it has resigned.
        address: Option<String>,
        /// What it proves itself with there, as PEM.
        certificate: String,
        /// What they prove themselves with.
        ticket: String,
        /// Names its encryption key.
        key_id: String,
    }
}

impl Session {
    /// The leader, if there has ever been one.
    pub async fn leader(&mut self) -> Result<Option<LeaderRow>, StoreError> {
        self.one("", &[]).await
    }

    /// Shows that the leader of `term` lives, without waiting for the writer's turn. Returns whether it still leads.
    pub async fn beat(&mut self, term: i64) -> Result<bool, StoreError> {
        let sql = "UPDATE leader SET beat = beat + 1 WHERE term = $1 RETURNING term";
        Ok(self.scalar::<i64>(sql, &[&term]).await?.is_some())
    }

    /// Lets the next leader take over at once.
    pub async fn resign(&mut self, term: i64) -> Result<(), StoreError> {
        self.execute("UPDATE leader SET address = NULL WHERE term = $1", &[&term]).await
    }

    pub(crate) async fn term(&mut self) -> Result<Option<i64>, StoreError> {
        self.scalar("SELECT term FROM leader", &[]).await
    }
}
