//! What each principal has in flight: bounding it, and cutting it off when its key is revoked.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use paddock_protocol::{KeyId, PrincipalId};
use paddock_store::Session;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::hub::lock;
use crate::{Caller, Fault, Hub, Result};

const MAX_OPEN_REQUESTS: usize = 10_000;
const MAX_BODY_BYTES: u64 = 128 << 20;
const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(10).expect("it is not zero");

pub(crate) struct Traffic {
    rate: Option<DefaultKeyedRateLimiter<PrincipalId>>,
    loads: Mutex<HashMap<PrincipalId, Load>>,
    /// A key is in use while something else holds its token.
    keys: Mutex<HashMap<KeyId, Arc<CancellationToken>>>,
}

#[derive(Default)]
struct Load {
    requests: usize,
    bytes: u64,
}

/// One request's share of its principal's limits, until it is dropped.
pub struct Permit {
    hub: Hub,
    principal: PrincipalId,
    bytes: AtomicU64,
    revocation: Arc<CancellationToken>,
}

impl Caller {
    /// Admits a request whose body, of at most `bytes`, is held in memory.
    pub fn admit_request(&self, bytes: u64) -> Result<Permit> {
        let (traffic, principal) = (&self.hub.0.traffic, self.credential.principal);
        let refuse = |what: String| {
            Err(Fault::TooOften.error("rate_limited", format!("this key's owner {what}; try again in 2 s")))
        };
        if traffic.rate.as_ref().is_some_and(|rate| rate.check_key(&principal).is_err()) {
            return refuse(format!(
                "is over the hub's --rate-limit of {} requests a second",
                self.hub.0.config.rate_limit
            ));
        }
        let mut loads = lock(&traffic.loads);
        let load = loads.entry(principal).or_default();
        if load.requests >= MAX_OPEN_REQUESTS || load.bytes + bytes > MAX_BODY_BYTES {
            return refuse(format!(
                "has {MAX_OPEN_REQUESTS} requests open, or {} MiB of their bodies",
                MAX_BODY_BYTES >> 20
            ));
        }
        (load.requests, load.bytes) = (load.requests + 1, load.bytes + bytes);
        Ok(Permit {
            hub: self.hub.clone(),
            principal,
            bytes: bytes.into(),
            revocation: traffic.revocation_of(&self.credential.key.id),
        })
    }
}

impl Permit {
    /// Gives back what a body of unknown length has turned out not to need.
    pub fn shrink_to(&self, bytes: u64) {
        let spare = self.bytes.fetch_min(bytes, Ordering::Relaxed).saturating_sub(bytes);
        lock(&self.hub.0.traffic.loads).entry(self.principal).and_modify(|load| load.bytes -= spare);
    }

    /// Completes within about a second of its key being revoked.
    pub fn revoked(&self) -> WaitForCancellationFutureOwned {
        CancellationToken::clone(&self.revocation).cancelled_owned()
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(load) = lock(&self.hub.0.traffic.loads).get_mut(&self.principal) {
            (load.requests, load.bytes) = (load.requests - 1, load.bytes - *self.bytes.get_mut());
        }
    }
}

impl Traffic {
    pub(crate) fn new(a_second: u32) -> Self {
        let quota = NonZeroU32::new(a_second)
            .map(|count| Quota::per_second(count).allow_burst(count.saturating_mul(BURST_SECONDS)));
        Self { rate: quota.map(RateLimiter::keyed), loads: Mutex::default(), keys: Mutex::default() }
    }

    pub(crate) fn revocation_of(&self, key: &KeyId) -> Arc<CancellationToken> {
        Arc::clone(lock(&self.keys).entry(key.clone()).or_default())
    }

    /// Keys are revoked by another process, so the store has to be asked.
    pub(crate) async fn cut_off_revoked(&self, store: &mut Session) -> Result<()> {
        let in_use: Vec<_> = {
            let mut keys = lock(&self.keys);
            keys.retain(|_, token| Arc::strong_count(token) > 1);
            keys.clone().into_iter().collect()
        };
        for (key, token) in in_use {
            if store.key(&key).await?.is_none_or(|key| key.revoked_at.is_some()) {
                token.cancel();
            }
        }
        Ok(())
    }
}
