//! Answering a caller whose connection is about to end.

use std::time::Duration;

use paddock_protocol::calls::Call;
use paddock_protocol::{AgentId, CallId};

use crate::{Caller, Result};

impl Caller {
    /// A call's record as it is now, for a caller that can wait no longer for [`call`](Self::call).
    pub async fn call_so_far(&self, agent: &AgentId, id: &CallId) -> Result<Call> {
        // Writers take turns in order, so a `call` that has begun has been stored or refused after this.
        Box::pin(async {
            drop(self.change().await?);
            self.get_call(agent, id, Duration::ZERO).await
        })
        .await
    }
}
