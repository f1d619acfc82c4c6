//! Who leads. Each replica times the leader's silence by its own clock, so clocks need not agree.
//!
//! Safety does not rest on that timing: every transaction of a leader checks that its term is still the newest.

use std::time::Duration;

use paddock_store::{Durability, LeaderRow, Store, StoreError};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::channel::Credentials;

const BEAT: Duration = Duration::from_millis(500);
const LOOK: Duration = Duration::from_millis(100);
/// A leader that has not been heard from for this long is replaced.
const LAPSE: Duration = Duration::from_secs(3);

/// One hub process among those of a store.
pub struct Replica {
    store: Store,
    address: String,
    key_id: String,
    pub(crate) credentials: Credentials,
    /// The other replica that was last seen to lead.
    pub(crate) leader: watch::Sender<Option<LeaderRow>>,
}

/// A replica cannot join.
#[derive(Debug, thiserror::Error)]
#[error(
    "another replica is running, and replicas need one encryption key; give each the same PADDOCK_ENCRYPTION_KEY"
)]
pub struct ReplicaError;

/// A replica's time as the leader.
pub struct Term {
    store: Store,
    number: i64,
}

impl Replica {
    /// Others reach it at `address`. `key_id` names its encryption key, and is empty if it has none.
    pub fn new(store: Store, address: String, key_id: String) -> Self {
        Self {
            store,
            address,
            key_id,
            credentials: Credentials::generate(),
            leader: watch::Sender::new(None),
        }
    }

    /// Watches the leader until it is this replica's turn.
    pub async fn follow(&self) -> Result<Term, ReplicaError> {
        let (mut last, mut heard_at) = (None::<LeaderRow>, Instant::now());
        loop {
            let looked_at = Instant::now();
            let looked = async { self.store.read().await?.leader().await }.await;
            // A leader cannot be heard from while the store is away, or slow.
            if looked.is_err() || looked_at.elapsed() > BEAT {
                heard_at = Instant::now();
            }
            if let Ok(row) = looked {
                if row != last {
                    let is_alive =
                        row.as_ref().zip(last.as_ref()).is_some_and(|(now, before)| now.beat > before.beat);
                    if is_alive
                        && (self.key_id.is_empty()
                            || row.as_ref().is_some_and(|row| row.key_id != self.key_id))
                    {
                        return Err(ReplicaError);
                    }
                    self.leader.send_replace(row.clone());
                    (last, heard_at) = (row, Instant::now());
                }
                let is_vacant =
                    last.as_ref().is_none_or(|row| row.address.is_none()) || heard_at.elapsed() > LAPSE;
                if is_vacant && let Ok(Some(term)) = self.take_over(last.as_ref()).await {
                    self.leader.send_replace(None);
                    return Ok(term);
                }
            }
            sleep(LOOK).await;
        }
    }

    async fn take_over(&self, from: Option<&LeaderRow>) -> Result<Option<Term>, StoreError> {
        let mut write = self.store.begin().await?;
        if write.leader().await?.as_ref() != from {
            return Ok(None);
        }
        let number = from.map_or(1, |row| row.term + 1);
        let Credentials { certificate, ticket, .. } = self.credentials.clone();
        let (address, key_id) = (Some(self.address.clone()), self.key_id.clone());
        write.save(&LeaderRow { id: 1, term: number, beat: 0, address, certificate, ticket, key_id }).await?;
        write.commit(Durability::Disk).await?.synced().await?;
        tracing::info!("this replica leads, in term {number}");
        Ok(Some(Term { store: self.store.clone(), number }))
    }
}

impl Term {
    /// The store, which takes this leader's writes only while it leads.
    pub fn store(&self) -> Store {
        self.store.fenced(self.number)
    }

    /// Keeps the lead until another replica has taken it. A store that is away takes it from nobody.
    pub async fn until_deposed(&self) {
        while !matches!(async { self.store.read().await?.beat(self.number).await }.await, Ok(false)) {
            sleep(BEAT).await;
        }
        tracing::warn!("another replica has taken the lead");
    }

    /// Lets another take over at once.
    pub async fn resign(self) {
        timeout(LAPSE, async { self.store.read().await?.resign(self.number).await }).await.ok();
    }
}
