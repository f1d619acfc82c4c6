//! Riding out a hub that is briefly away.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::Result;

/// How long a hub may be failing before a request gives up. A wait that the hub asks for does not count.
const PATIENCE: Duration = Duration::from_mins(1);

/// Repeats a request that is safe to repeat, until it works, is refused, or the hub has been away for a minute.
pub async fn persist<T, Attempt: Future<Output = Result<T>>>(
    mut attempt: impl FnMut() -> Attempt,
) -> Result<T> {
    let (mut waits, mut waited) = (paddock_net::backoff(Duration::from_secs(1)), Duration::ZERO);
    loop {
        let began = Instant::now();
        let error = match attempt().await {
            Err(error) if error.is_transient() && waited < PATIENCE => error,
            result => return result,
        };
        let own_wait = waits.next().filter(|_| error.retry_after().is_none()).unwrap_or_default();
        // A request that timed out unanswered counts too, but one that the hub held open had reached it.
        waited += own_wait + if error.is_timeout() { began.elapsed() } else { Duration::ZERO };
        sleep(error.retry_after().unwrap_or(own_wait)).await;
    }
}
