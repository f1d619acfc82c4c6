//! What an embedder implements.

use std::time::Duration;

use paddock_protocol::fleet::{ClaimIdentity, PendingRequest, Teardown};
use paddock_protocol::{PoolName, RepoUrl, Timestamp, TraceParent, WorkerId, json};
use secrecy::{ExposeSecret, SecretString};

/// Starts machines that run workers.
pub trait Spawner: Send + Sync + 'static {
    /// Starts one worker. It may return once that is under way, or only when the worker exits.
    ///
    /// The text that it returns, or its error, is shown to the agent if the worker never connects.
    fn spawn(&self, launch: Launch) -> impl Future<Output = Result<String, SpawnError>> + Send;

    /// Whether [`teardown`](Self::teardown) should be called.
    fn tears_down(&self) -> bool {
        false
    }

    /// Removes a machine. It may be asked again for the same one, and for one that was never made.
    fn teardown(&self, _machine: Teardown) -> impl Future<Output = Result<(), SpawnError>> + Send {
        async { Ok(()) }
    }
}

/// Why a machine could not be started or torn down.
pub type SpawnError = Box<dyn std::error::Error + Send + Sync>;

/// One worker to start.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// The id that it must use.
    pub worker_id: WorkerId,
    /// Its pool.
    pub pool: PoolName,
    /// The hub's URL.
    pub endpoint: String,
    /// What it connects with.
    pub credential: WorkerCredential,
    /// The request that it is for. A warm worker has none.
    pub request: Option<PendingRequest>,
    /// The repository that the controller is limited to.
    pub repository: Option<RepoUrl>,
    /// Says whose request this is, if the controller has an identity audience.
    pub identity: Option<ClaimIdentity>,
    /// The span of this start, if it is traced.
    pub trace: Option<TraceParent>,
}

/// What a worker connects with.
#[derive(Clone, Debug)]
pub enum WorkerCredential {
    /// A join token, or the key itself.
    Key(SecretString),
    /// A session token, and when it expires.
    SessionToken(SecretString, Option<Timestamp>),
}

impl WorkerCredential {
    /// The secret, of whichever kind.
    pub fn secret(&self) -> &SecretString {
        let (Self::Key(secret) | Self::SessionToken(secret, _)) = self;
        secret
    }
}

impl Launch {
    /// Every variable that [`variables`](Self::variables) can set.
    pub(crate) const VARIABLES: &[&str] = &[
        "CURSOR_API_KEY",
        "CURSOR_AUTH_TOKEN",
        "CURSOR_AUTH_TOKEN_EXPIRES_AT",
        "CURSOR_BC_ID",
        "CURSOR_IDENTITY_NONCE",
        "CURSOR_IDENTITY_TOKEN",
        "CURSOR_IDENTITY_TOKEN_EXPIRES_AT",
        "CURSOR_REPO_NAME",
        "CURSOR_REPO_OWNER",
        "CURSOR_REPO_URL",
        "CURSOR_REPO_URLS",
        "CURSOR_REQUEST_ID",
        "CURSOR_USER_EMAIL",
        "CURSOR_USER_ID",
        "CURSOR_WAKE",
        "CURSOR_WAKE_TIMEOUT_MS",
        "PADDOCK_LABELS",
        TraceParent::VARIABLE,
    ];

    /// If this wakes a hibernating worker, how long its agent still waits for it.
    pub fn wake_timeout(&self) -> Option<Duration> {
        let request = self.request.as_ref().filter(|request| request.claimed_worker_id.is_some())?;
        Some(Duration::from_millis(request.wake_timeout_ms.unwrap_or(0).try_into().unwrap_or(0)))
    }

    /// The environment of a spawn hook. A `worker` that inherits it needs only `--pool`.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let short_id: String = self.worker_id.as_str().chars().take(8).collect();
        let mut variables = vec![
            ("CURSOR_AGENT_WORKER_ID", Some(self.worker_id.to_string())),
            ("CURSOR_POOL", Some(self.pool.to_string())),
            ("CURSOR_WORKER_NAME", Some(format!("{}-{short_id}", self.pool))),
            ("CURSOR_API_URL", Some(self.endpoint.clone())),
            ("CURSOR_API_ENDPOINT", Some(self.endpoint.clone())),
            (TraceParent::VARIABLE, self.trace.map(String::from)),
            ("CURSOR_WAKE", self.wake_timeout().map(|_| "1".to_owned())),
            ("CURSOR_WAKE_TIMEOUT_MS", self.wake_timeout().map(|left| left.as_millis().to_string())),
        ];
        if let Some(ClaimIdentity { token, nonce }) = self.identity.clone() {
            variables.extend([
                ("CURSOR_IDENTITY_TOKEN", Some(token.token)),
                ("CURSOR_IDENTITY_TOKEN_EXPIRES_AT", Some(token.expires_at.to_string())),
                ("CURSOR_IDENTITY_NONCE", Some(nonce)),
            ]);
        }
        let secret = Some(self.credential.secret().expose_secret().to_owned());
        match &self.credential {
            WorkerCredential::Key(_) => variables.push(("CURSOR_API_KEY", secret)),
            WorkerCredential::SessionToken(_, expiry) => {
                variables.extend([
                    ("CURSOR_AUTH_TOKEN", secret),
                    ("CURSOR_AUTH_TOKEN_EXPIRES_AT", expiry.map(|at| at.to_string())),
                ]);
            }
        }
        variables.extend(match (&self.request, &self.repository) {
            (Some(request), _) => vec![
                ("CURSOR_REQUEST_ID", Some(request.id.to_string())),
                ("CURSOR_BC_ID", Some(request.id.to_string())),
                ("CURSOR_USER_ID", Some(request.user_id.to_string())),
                ("CURSOR_USER_EMAIL", request.user_email.clone()),
                ("CURSOR_REPO_URL", request.repo_url.clone()),
                ("CURSOR_REPO_OWNER", request.repo_owner.clone()),
                ("CURSOR_REPO_NAME", request.repo_name.clone()),
                (
                    "CURSOR_REPO_URLS",
                    (!request.repo_urls.is_empty()).then(|| json::to_string(&request.repo_urls)),
                ),
                ("PADDOCK_LABELS", Some(json::to_string(&request.labels))),
            ],
            (None, repo) => vec![
                ("CURSOR_REPO_URL", repo.as_ref().map(ToString::to_string)),
                ("CURSOR_REPO_OWNER", repo.as_ref().map(|repo| repo.owner().to_owned())),
                ("CURSOR_REPO_NAME", repo.as_ref().map(|repo| repo.name().to_owned())),
            ],
        });
        variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}
