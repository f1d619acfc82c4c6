//! MCP clients' sessions.

use paddock_protocol::agents::NewAgent;
use paddock_protocol::{AgentId, KeyId, PrincipalId, Timestamp};

use super::due;
use crate::record::record;
use crate::{Json, Session, StoreError};

record! {
    /// One client's hold on one agent.
    pub struct SessionRow in "sessions" {
        /// Its id.
        id: String,
        /// The key that opened it.
        key_id: KeyId,
        /// Whom that key acted as.
        principal: PrincipalId,
        /// Its agent, which is made at the first call.
        agent_id: AgentId,
        /// What to make that agent from. An agent that the client brought has none, and outlives the session.
        wanted: Option<Json<NewAgent>>,
        /// Whether the agent has been made.
        has_agent: bool,
        /// A digest of the rules that the client was given, until they have been compared with its seat's.
        told: Option<String>,
        /// When it was last used, to within a day.
        used_at: Timestamp,
        /// When its agent's claim ends, because its client has gone.
        deadline: Option<Timestamp>,
    }
}

impl Session {
    /// One MCP session.
    pub async fn session(&mut self, id: &str) -> Result<Option<SessionRow>, StoreError> {
        self.one("WHERE id = $1", &[&id]).await
    }

    /// Sessions whose deadline has come.
    pub async fn due_sessions(&mut self, now: Timestamp) -> Result<Vec<SessionRow>, StoreError> {
        self.all(&due(), &[&now]).await
    }

    /// Removes the sessions that have not been used since `time`.
    pub async fn forget_sessions(&mut self, time: Timestamp) -> Result<(), StoreError> {
        self.execute("DELETE FROM sessions WHERE used_at < $1", &[&time]).await
    }
}
