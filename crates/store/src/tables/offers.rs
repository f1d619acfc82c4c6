//! What seats offer: rules and MCP servers' tools.

use paddock_protocol::link::Offer;
use paddock_protocol::{Timestamp, WorkerId};
use serde_json::Value;

use crate::record::record;
use crate::{Json, Session, StoreError};

record! {
    /// What one claim's seat offers, or what a kind of request can expect of its seat.
    pub struct OfferRow in "offers" {
        /// The claim's id, or a digest of the kind of request.
        subject: String,
        /// The only worker whose word is taken.
        worker_id: WorkerId,
        /// The team's hooks as they were when the claim began.
        team_hooks: Option<Json<Value>>,
        /// The last report.
        offer: Option<Json<Offer>>,
        /// Its secret part, encrypted.
        keepsake: Option<String>,
        /// That report's number, or 0 if the worker has been asked since.
        number: i64,
        /// When the worker was last asked.
        asked_at: Timestamp,
        /// When its servers were last all started.
        listed_at: Timestamp,
        /// When it is forgotten. A claim's goes with the claim.
        deadline: Option<Timestamp>,
    }
}

impl Session {
    /// One offer.
    pub async fn offer(&mut self, subject: &str) -> Result<Option<OfferRow>, StoreError> {
        self.one("WHERE subject = $1", &[&subject]).await
    }

    /// Removes one offer.
    pub async fn withdraw_offer(&mut self, subject: &str) -> Result<(), StoreError> {
        self.execute("DELETE FROM offers WHERE subject = $1", &[&subject]).await
    }

    /// Removes the offers whose deadline has come.
    pub async fn forget_offers(&mut self, now: Timestamp) -> Result<(), StoreError> {
        self.execute("DELETE FROM offers WHERE deadline <= $1", &[&now]).await
    }
}
