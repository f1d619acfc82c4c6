//! The hub's shared state, and its start and stop.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use paddock_protocol::fleet::RegisterPool;
use paddock_protocol::{PoolName, Timestamp};
use paddock_store::{QueueEventRow, Store};
use secrecy::SecretString;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::change::{Backlog, Change};
use crate::relay::{CallWatchers, Peers};
use crate::{Caller, Result};

/// How a hub behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Where callers reach the hub, for the links in its replies.
    pub public_url: String,
    /// A worker that is away for longer is lost.
    pub worker_grace: Duration,
    /// A request that finds no worker for this long expires.
    pub request_lifetime: Duration,
    /// A claim whose worker has not connected after this long fails.
    pub claim_timeout: Duration,
}

impl Config {
    /// The defaults.
    pub fn new(public_url: &str) -> Self {
        Self {
            public_url: public_url.trim_end_matches('/').to_owned(),
            worker_grace: Duration::from_mins(1),
            request_lifetime: Duration::from_hours(24),
            claim_timeout: Duration::from_mins(10),
        }
    }
}

/// A running hub. Clones share it.
#[derive(Clone)]
pub struct Hub(pub(crate) Arc<Shared>);

/// The store is the truth. The rest only says who is connected and who is waiting.
pub(crate) struct Shared {
    pub(crate) store: Store,
    pub(crate) config: Config,
    pub(crate) peers: Peers,
    pub(crate) watchers: CallWatchers,
    pub(crate) backlog: Mutex<Backlog>,
    /// The number of the newest queue event that is on disk.
    pub(crate) newest_event: watch::Sender<i64>,
    /// Wakes controllers that wait for something to do.
    pub(crate) fleet_changes: watch::Sender<()>,
    pub(crate) stopping: CancellationToken,
}

impl Hub {
    /// Starts a hub on `store`. It keeps its timers running until [`stop`](Self::stop).
    pub async fn start(store: Store, config: Config) -> Result<Self> {
        let newest_event = store.read().await?.last_number::<QueueEventRow>().await?;
        let hub = Self(Arc::new(Shared {
            store,
            config,
            peers: Peers::default(),
            watchers: CallWatchers::default(),
            backlog: Mutex::default(),
            newest_event: watch::Sender::new(newest_event),
            fleet_changes: watch::Sender::default(),
            stopping: CancellationToken::new(),
        }));

        let mut change = Change::begin(&hub).await?;
        change.store.await_all_workers(change.now + hub.0.config.worker_grace).await?;
        if change.store.pool(None, &PoolName::default(), "").await?.is_none() {
            change.register_pool(None, RegisterPool::team(PoolName::default(), None)).await?;
        }
        change.commit().await?;

        tokio::spawn(hub.clone().keep_deadlines());
        Ok(hub)
    }

    /// Finds out whose secret this is.
    pub async fn authenticate(&self, secret: &SecretString) -> Result<Caller> {
        let credential =
            paddock_credentials::identify(&mut self.0.store.read().await?, secret, now()).await?;
        Ok(Caller { hub: self.clone(), credential })
    }

    /// Checks that the store answers.
    pub async fn check(&self) -> Result<()> {
        Ok(self.0.store.read().await?.settings().await.map(drop)?)
    }

    /// Ends every wait, stream and link. Running calls go on, and the next hub on this store picks them up.
    pub fn stop(&self) {
        self.0.stopping.cancel();
    }
}

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
