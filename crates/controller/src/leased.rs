//! Controlling through leases. The hub keeps every count, so this keeps none, and a restart loses nothing.

use std::sync::Arc;

use paddock_client::{ClientError, persist};
use paddock_protocol::fleet::{SpawnOrder, SpawnReport, Teardown, Wishes};

use crate::controller::Context;
use crate::{Handover, Launch, Spawner, WorkerCredential};

/// Short enough for proxies that cut quiet connections.
const WAIT_SECONDS: u32 = 20;

pub(crate) async fn run<S: Spawner>(context: &Arc<Context<S>>) -> Result<(), ClientError> {
    let config = &context.config;
    let mut wishes = Wishes {
        pools: config.pools.clone(),
        repository: config.repository.clone(),
        warm_idle: config.warm_idle,
        max_workers: config.max_workers,
        spawn_timeout_seconds: config.spawn_timeout.as_secs().clamp(1, 86_400).try_into().unwrap_or(1),
        tears_down: context.spawner.tears_down(),
        identity_audience: config.identity_audience.clone(),
        // The first answer comes at once, and shows that the controller is ready.
        wait_seconds: 0,
    };
    loop {
        let orders = context.insist(|| context.client.reconcile(&wishes)).await?;
        if std::mem::replace(&mut wishes.wait_seconds, WAIT_SECONDS) == 0 {
            tracing::info!("controlling workers for {}", context.client.endpoint().as_str());
        }
        for order in orders.spawn {
            tokio::spawn(spawn(Arc::clone(context), order));
        }
        for machine in orders.teardown {
            context.teardowns.spawn(tear_down(Arc::clone(context), machine));
        }
    }
}

async fn spawn<S: Spawner>(context: Arc<Context<S>>, order: SpawnOrder) {
    let credential = match context.config.handover {
        Handover::JoinToken => WorkerCredential::Key(order.token.into()),
        Handover::SessionToken => WorkerCredential::SessionToken(order.token.into(), Some(order.expires_at)),
        Handover::ApiKey => WorkerCredential::Key(context.client.key().clone()),
    };
    let launch =
        context.launch(order.worker_id.clone(), order.pool, credential, order.request, order.identity);
    let report = match context.spawn(Launch { trace: order.traceparent, ..launch }).await {
        Ok(message) if message.is_empty() => return,
        Ok(message) => SpawnReport { failed: false, message },
        Err(message) => SpawnReport { failed: true, message },
    };
    // If this is lost, the lease runs out by itself.
    persist(|| context.client.report_spawn(&order.worker_id, &report)).await.ok();
}

async fn tear_down<S: Spawner>(context: Arc<Context<S>>, machine: Teardown) {
    let worker = machine.worker_id.clone();
    context.tear_down(machine).await;
    // If this is lost, the teardown is handed out again.
    persist(|| context.client.end_lease(&worker)).await.ok();
}
