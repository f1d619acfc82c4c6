//! Controlling through Cursor's routes alone: list, watch, claim.
//!
//! Events only change the view. One pass then acts on the whole of it. The counts are this process's own, so run one
//! controller for each pool.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use paddock_client::{ClientError, QueueChange, persist};
use paddock_protocol::fleet::{
    Claim, ClaimIdentity, ClaimPair, NewClaim, PendingRequest, Pool, PoolQuery, QueueEvent, RequestFilter,
    Teardown, TeardownReason,
};
use paddock_protocol::identity::NewIdentityToken;
use paddock_protocol::{AgentId, PoolName, WorkerId};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::controller::Context;
use crate::{Handover, Spawner, WorkerCredential};

/// The pause between passes, which keeps within the documented rate limits: 24,000 reads of a worker an hour.
const PASS_INTERVAL: Duration = Duration::from_secs(2);
const INTERVAL_PER_MACHINE: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
const MAX_FAILURE_CHARACTERS: usize = 500;

struct Unleased<S> {
    context: Arc<Context<S>>,
    requests: Vec<PendingRequest>,
    /// The wakes that have been started, which stay in the queue until their worker connects.
    waking: BTreeSet<AgentId>,
    machines: HashMap<WorkerId, Machine>,
    failures: mpsc::UnboundedSender<WorkerId>,
    failed_rounds: u32,
    warm_after: Instant,
}

struct Machine {
    pool: PoolName,
    agent: Option<AgentId>,
    started_at: Instant,
    has_connected: bool,
}

pub(crate) async fn run<S: Spawner>(context: &Arc<Context<S>>) -> Result<(), ClientError> {
    tracing::info!("{} has no leases; watching its queue", context.client.endpoint().as_str());
    let config = &context.config;
    // A service account may have only a few streams open, so several pools share one.
    let pool = config.pools.first().filter(|_| config.pools.len() == 1).cloned();
    let mut watch =
        context.client.watch_requests(RequestFilter { pool, repository: config.repository.clone() });
    let (failures, mut failed) = mpsc::unbounded_channel();
    let mut this = Unleased {
        context: Arc::clone(context),
        requests: Vec::new(),
        waking: BTreeSet::new(),
        machines: HashMap::new(),
        failures,
        failed_rounds: 0,
        warm_after: Instant::now(),
    };
    let mut next_count = Instant::now();
    loop {
        tokio::select! {
            change = watch.next() => this.apply(change?),
            Some(worker) = failed.recv() => this.forget(&worker, TeardownReason::Failed),
            () = sleep_until(next_count), if this.keeps_count() => {
                this.count().await?;
                next_count = Instant::now() + PASS_INTERVAL + INTERVAL_PER_MACHINE * this.machines.len().try_into().unwrap_or(0);
            }
        }
        this.serve_requests().await?;
    }
}

impl<S: Spawner> Unleased<S> {
    fn keeps_count(&self) -> bool {
        let config = &self.context.config;
        config.warm_idle > Some(0) || config.max_workers.is_some() || self.context.spawner.tears_down()
    }

    fn apply(&mut self, change: QueueChange) {
        match change {
            QueueChange::Listed(requests) => self.requests = requests,
            QueueChange::Event(QueueEvent::Created(request) | QueueEvent::ClaimedOffline(request)) => {
                self.requests.retain(|known| known.id != request.id);
                self.requests.push(request);
            }
            QueueChange::Event(QueueEvent::Claimed(id) | QueueEvent::Expired(id)) => {
                self.requests.retain(|known| known.id != id);
            }
            QueueChange::Event(QueueEvent::Heartbeat) => {}
        }
        let pools = &self.context.config.pools;
        self.requests.retain(|request| pools.is_empty() || pools.contains(&request.pool()));
        self.waking.retain(|id| {
            self.requests.iter().any(|request| request.id == *id && request.claimed_worker_id.is_some())
        });
    }

    async fn serve_requests(&mut self) -> Result<(), ClientError> {
        let is_warm = self.context.config.warm_idle > Some(0);
        for request in self.requests.clone() {
            match request.claimed_worker_id.clone() {
                _ if !self.has_room(&request.pool()) => {}
                Some(worker_id) if self.waking.insert(request.id.clone()) => {
                    self.wake(request, worker_id).await?;
                }
                None if !is_warm => {
                    self.requests.retain(|known| known.id != request.id);
                    self.claim(request).await?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn claim(&mut self, request: PendingRequest) -> Result<(), ClientError> {
        let context = &self.context;
        let session_token = context.config.handover == Handover::SessionToken;
        let nonce = paddock_protocol::nonce();
        let identity_token = context
            .config
            .identity_audience
            .clone()
            .map(|audience| NewIdentityToken { audience, nonce: Some(nonce.clone()) });
        let new = NewClaim {
            session_token,
            identity_token,
            ..NewClaim::new(request.id.clone(), WorkerId::random())
        };
        let mut attempts = 0;
        let claimed = context.insist(|| {
            attempts += 1;
            context.client.claim(&new)
        });
        let claimed = match claimed.await {
            // The attempt whose answer was lost may be the one that won. Only then is there a token for this pair.
            Err(error) if error.status() == Some(409) && attempts > 1 => {
                self.token_for(&request, &new.worker_id).await.map_err(|_| error)
            }
            claimed => claimed,
        };
        match claimed {
            Ok(claim) if new.identity_token.is_some() && claim.identity_token.is_none() => {
                persist(|| context.client.release(&request.id)).await.ok();
                // The token may have been in an answer that was lost. The request is claimed again.
                if attempts > 1 {
                    Ok(())
                } else {
                    Err(ClientError::Unsupported(
                        "the server issues no identity tokens; drop --identity-audience",
                    ))
                }
            }
            Ok(mut claim) => {
                let identity = claim.identity_token.take().map(|token| ClaimIdentity { token, nonce });
                self.start(new.worker_id, request.pool(), Some(request), Some(claim), identity)
            }
            Err(error) if matches!(error.status(), Some(404 | 409)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn wake(&mut self, request: PendingRequest, worker: WorkerId) -> Result<(), ClientError> {
        let claim = match self.context.config.handover {
            Handover::SessionToken => match self.token_for(&request, &worker).await {
                Err(error) if error.status() == Some(404) => return Ok(()),
                claim => Some(claim?),
            },
            Handover::JoinToken | Handover::ApiKey => None,
        };
        self.start(worker, request.pool(), Some(request), claim, None)
    }

    async fn token_for(&self, request: &PendingRequest, worker: &WorkerId) -> Result<Claim, ClientError> {
        let pair = ClaimPair { id: request.id.clone(), worker_id: worker.clone() };
        self.context.insist(|| self.context.client.create_session_token(&pair)).await
    }

    fn start(
        &mut self,
        worker: WorkerId,
        pool: PoolName,
        request: Option<PendingRequest>,
        claim: Option<Claim>,
        identity: Option<ClaimIdentity>,
    ) -> Result<(), ClientError> {
        let context = Arc::clone(&self.context);
        let credential = match (context.config.handover, claim) {
            (Handover::SessionToken, Some(Claim { token: Some(token), expires_at, .. })) => {
                WorkerCredential::SessionToken(token.into(), expires_at)
            }
            (Handover::SessionToken, _) => {
                return Err(ClientError::Unsupported(
                    "the server issues no session tokens; drop --session-token",
                ));
            }
            _ => WorkerCredential::Key(context.client.key().clone()),
        };
        let agent = request.as_ref().map(|request| request.id.clone());
        if self.keeps_count() {
            self.machines.insert(
                worker.clone(),
                Machine {
                    pool: pool.clone(),
                    agent: agent.clone(),
                    started_at: Instant::now(),
                    has_connected: false,
                },
            );
        }
        let (launch, failures) =
            (context.launch(worker.clone(), pool, credential, request, identity), self.failures.clone());
        tokio::spawn(async move {
            let is_wake = launch.wake_timeout().is_some();
            let Err(cause) = context.spawn(launch).await else { return };
            // A failed wake is left to its window, after which any worker takes the request.
            if let Some(agent) = agent.filter(|_| !is_wake) {
                let message: String = cause.chars().take(MAX_FAILURE_CHARACTERS).collect();
                persist(|| context.client.fail(&agent, &message)).await.ok();
            }
            if !is_wake {
                failures.send(worker).ok();
            }
        });
        Ok(())
    }

    /// Looks at which machines have come and gone, and tops up the warm supply.
    async fn count(&mut self) -> Result<(), ClientError> {
        let context = Arc::clone(&self.context);
        let mut present = Vec::new();
        for worker in self.machines.keys() {
            present.push((worker.clone(), context.insist(|| context.client.is_connected(worker)).await?));
        }
        // Read second, so that a worker which connects in between is counted twice rather than not at all.
        let query = PoolQuery::default();
        let pools = context.insist(|| context.client.pools(&query)).await?;
        for (worker, is_present) in present {
            self.observe(&worker, is_present, &pools);
        }

        let slug = context.config.repository.as_ref().map(paddock_protocol::RepoUrl::slug);
        let slug_of = |row: &Pool| {
            row.repo_owner
                .as_ref()
                .zip(row.repo_name.as_ref())
                .map(|(owner, name)| format!("{owner}/{name}").to_lowercase())
        };
        for pool in
            context.config.pools.iter().filter(|_| Instant::now() >= self.warm_after).collect::<Vec<_>>()
        {
            let rows =
                pools.iter().filter(|row| row.pool_name == *pool && (slug.is_none() || slug_of(row) == slug));
            let idle =
                rows.map(|row| row.connected_worker_count - row.in_use_worker_count).max().unwrap_or(0);
            let booting = self
                .machines
                .values()
                .filter(|machine| machine.pool == *pool && machine.agent.is_none() && !machine.has_connected);
            for _ in idle + i64::try_from(booting.count()).unwrap_or(0)
                ..context.config.warm_idle.unwrap_or(0).into()
            {
                if self.has_room(pool) {
                    self.start(WorkerId::random(), pool.clone(), None, None, None)?;
                }
            }
        }
        Ok(())
    }

    fn observe(&mut self, worker: &WorkerId, is_present: bool, pools: &[Pool]) {
        let Some(machine) = self.machines.get_mut(worker) else { return };
        if is_present {
            if !std::mem::replace(&mut machine.has_connected, true) {
                tracing::info!(%worker, "a worker has connected");
                self.failed_rounds = 0;
            }
        } else if !machine.has_connected && machine.started_at.elapsed() > self.context.config.spawn_timeout {
            self.forget(worker, TeardownReason::Late);
        } else if machine.has_connected
            && pools.iter().any(|row| row.pool_name == machine.pool && row.worker_ready_timeout_seconds > 0)
        {
            // It may be hibernating, and this API does not say when that ends.
            self.machines.remove(worker);
        } else if machine.has_connected {
            self.forget(worker, TeardownReason::Finished);
        }
    }

    fn forget(&mut self, worker: &WorkerId, reason: TeardownReason) {
        let Some(machine) = self.machines.remove(worker) else { return };
        if !machine.has_connected && Instant::now() >= self.warm_after {
            self.warm_after = Instant::now()
                + (PASS_INTERVAL * 2u32.saturating_pow(self.failed_rounds.min(10))).min(LONGEST_BACKOFF);
            self.failed_rounds += 1;
        }
        if self.context.spawner.tears_down() {
            let (context, machine) = (
                Arc::clone(&self.context),
                Teardown { worker_id: worker.clone(), pool: machine.pool, reason, agent_id: machine.agent },
            );
            self.context.teardowns.spawn(async move { context.tear_down(machine).await });
        }
    }

    fn has_room(&self, pool: &PoolName) -> bool {
        let machines = self.machines.values().filter(|machine| machine.pool == *pool).count();
        self.context.config.max_workers.is_none_or(|max| machines < max as usize)
    }
}
