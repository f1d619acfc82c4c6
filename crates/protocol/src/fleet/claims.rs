//! Claims, and the tokens that go with them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::identity::{IdentityToken, NewIdentityToken};
use crate::{AgentId, Timestamp, WorkerId};

/// The body of `POST /claim`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewClaim {
    /// The waiting agent.
    pub id: AgentId,
    /// The id under which its worker will connect.
    pub worker_id: WorkerId,
    /// Also issue a token that connects that worker for this claim only.
    #[serde(default)]
    pub session_token: bool,
    /// Also issue a token that says whose claim this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_token: Option<NewIdentityToken>,
}

impl NewClaim {
    /// A claim with no token.
    pub fn new(id: AgentId, worker_id: WorkerId) -> Self {
        Self { id, worker_id, session_token: false, identity_token: None }
    }
}

/// An agent and the worker id that it is bound to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimPair {
    /// The agent.
    pub id: AgentId,
    /// Its worker.
    pub worker_id: WorkerId,
}

/// A claim, with its token if one was asked for.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// The agent.
    pub id: AgentId,
    /// Its worker.
    pub worker_id: WorkerId,
    /// Connects that worker until the claim ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// When the token stops working at the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// Says whose claim this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_token: Option<IdentityToken>,
}

/// The body of `POST /claims/{id}/fail`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FailClaim {
    /// Why no worker will come, in 1 to 500 characters.
    pub message: String,
}
