//! What seats offer beyond the built-in tools: the project's rules, and the tools of their MCP servers.
//!
//! A seat reports its own. For an agent that has none, an idle worker is asked what it would offer, which takes no
//! claim. Failing that, the hub goes by the last such answer, or by the owner's last seat of the same kind.

mod outlook;
mod reports;

use std::time::Duration;

use paddock_credentials::digest;
use paddock_protocol::routing::LabelSet;
use paddock_protocol::{AgentId, PrincipalId};
use paddock_store::{AgentRow, Queue};

use crate::lifecycle::needs;

/// How long what was learned of a kind of request is kept.
const MEMORY: Duration = Duration::from_hours(30 * 24);

/// An agent, or one that might be made.
pub(crate) struct Prospect {
    pub(crate) owner: PrincipalId,
    pub(crate) queue: Queue,
    pub(crate) needs: LabelSet,
    pub(crate) agent: Option<AgentId>,
}

impl Prospect {
    pub(crate) fn of(agent: &AgentRow) -> Self {
        Self {
            owner: agent.owner,
            queue: agent.queue.clone(),
            needs: LabelSet::new(&needs(agent)),
            agent: Some(agent.id.clone()),
        }
    }

    fn preview_subject(&self) -> String {
        format!("preview/{}", self.kind())
    }

    /// An agent can change what its seat reports, so that is shown only to the same owner.
    fn own_subject(&self) -> String {
        format!("seen/{}/{}", self.kind(), self.owner)
    }

    fn kind(&self) -> String {
        digest(&format!("{:?}\n{}", self.queue, self.needs.as_str()))
    }
}
