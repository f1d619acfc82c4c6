//! Where hooks come from, and how far each place is trusted.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use paddock_protocol::hooks::Hook;

use crate::Sandbox;

/// The places that hooks come from, in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// The machine's file.
    Enterprise,
    /// The hub.
    Team,
    /// `--on-session-start` and `--on-session-end`.
    Flag,
    /// A root's `.cursor/`.
    Project,
    /// The operator's `~/.cursor/`.
    User,
    /// A root's `.claude/`.
    ClaudeProject,
    /// The operator's `~/.claude/`.
    ClaudeUser,
}

impl Origin {
    /// Whether its gates fail closed, and only an admin answers their `ask`.
    pub fn polices(self) -> bool {
        matches!(self, Self::Enterprise | Self::Team)
    }

    /// Whether its hooks run in a sandbox that the agent is not in.
    pub fn is_apart(self) -> bool {
        self.polices() || matches!(self, Self::User | Self::ClaudeUser)
    }
}

/// One file of hooks.
#[derive(Clone)]
pub struct Source {
    /// Its kind.
    pub origin: Origin,
    /// How messages name it.
    pub name: String,
    /// Where its hooks start.
    pub cwd: PathBuf,
    /// What they run in.
    pub sandbox: Arc<dyn Sandbox>,
}

pub(super) struct Loaded {
    pub(super) hook: Hook,
    pub(super) source: Source,
    /// Why it cannot even be started.
    pub(super) fault: Option<String>,
}

impl Loaded {
    pub(super) fn fails_closed(&self) -> bool {
        self.hook.event.is_gate() && (self.hook.fails_closed || self.source.origin.polices())
    }
}

/// Without its command, which may hold a key.
impl fmt::Display for Loaded {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a `{}` hook of {}", self.hook.event, self.source.name)
    }
}
