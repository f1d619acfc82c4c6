//! `paddock pools`.

use clap::{Args, Subcommand};
use paddock_cli::HubFlags;
use paddock_protocol::fleet::{DeregisterPool, Pool, PoolQuery, RegisterPool};
use paddock_protocol::{PoolName, RepoUrl};

use crate::login;
use crate::table::{Format, cell, joined};

#[derive(Args)]
pub(crate) struct Flags {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    hub: HubFlags,
}

#[derive(Subcommand)]
enum Action {
    /// List pools. This is the default
    List,
    /// Add a pool, or change its wake timeout
    Create {
        name: PoolName,
        /// The one repository that it serves. Default: any
        #[arg(long, value_name = "URL")]
        repo: Option<RepoUrl>,
        /// How long a follow-up waits for its hibernating worker; at 0 it goes to any worker
        #[arg(long, value_name = "SECONDS")]
        wake_timeout: Option<u32>,
    },
    /// Remove a pool. Its workers and waiting requests are left alone
    Delete {
        name: PoolName,
        /// The repository whose row to remove. Default: the any-repo row
        #[arg(long, value_name = "URL")]
        repo: Option<RepoUrl>,
    },
}

pub(crate) async fn run(flags: Flags) -> anyhow::Result<()> {
    let client = login::client(flags.hub)?;
    match flags.action.unwrap_or(Action::List) {
        Action::List => {
            let pools = client.pools(&PoolQuery { scope: None, include_stale: Some(true) }).await?;
            flags.format.list(
                &pools,
                ["NAME", "REPO", "CONNECTED", "IN USE", "LEASED", "WAKE TIMEOUT", "SPAWN FAILURE"],
                row,
            )
        }
        Action::Create { name, repo, wake_timeout } => Ok(client
            .register_pool(&RegisterPool {
                worker_ready_timeout_seconds: wake_timeout,
                ..RegisterPool::team(name, repo.as_ref())
            })
            .await?),
        Action::Delete { name, repo } => {
            let RegisterPool { scope, pool_name, repo_owner, repo_name, .. } =
                RegisterPool::team(name, repo.as_ref());
            Ok(client.deregister_pool(&DeregisterPool { scope, pool_name, repo_owner, repo_name }).await?)
        }
    }
}

fn row(pool: &Pool) -> [String; 7] {
    [
        cell(&pool.pool_name),
        cell(pool.repo_url.as_deref().unwrap_or("any")),
        cell(pool.connected_worker_count),
        cell(pool.in_use_worker_count),
        cell(pool.leased_worker_count.unwrap_or(0)),
        cell(pool.worker_ready_timeout_seconds),
        joined(&pool.spawn_failure),
    ]
}
