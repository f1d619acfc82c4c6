//! Identity tokens: short-lived JWTs that say which agent is asking.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Invalid, Timestamp, spelled};

/// The longest audience, and the longest nonce.
pub const MAX_TEXT_BYTES: usize = 512;

/// What a token is asked for with.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NewIdentityToken {
    /// Whom it is for: 1 to 512 printable ASCII characters, with no space.
    pub audience: String,
    /// Comes back in the token. Up to 512 printable ASCII characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nonce: Option<String>,
}

impl NewIdentityToken {
    /// Checks both fields.
    pub fn check(&self) -> Result<(), Invalid> {
        check_audience(&self.audience)?;
        match &self.nonce {
            Some(nonce)
                if nonce.len() > MAX_TEXT_BYTES || !nonce.bytes().all(|byte| matches!(byte, b' '..=b'~')) =>
            {
                Err(Invalid::new("nonce", nonce, "use up to 512 printable ASCII characters"))
            }
            _ => Ok(()),
        }
    }
}

/// Checks that a token can be for `audience`.
pub fn check_audience(audience: &str) -> Result<(), Invalid> {
    if (1..=MAX_TEXT_BYTES).contains(&audience.len()) && audience.bytes().all(|byte| byte.is_ascii_graphic())
    {
        return Ok(());
    }
    Err(Invalid::new("audience", audience, "use 1 to 512 printable ASCII characters, with no space"))
}

/// A signed token.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IdentityToken {
    /// The JWT.
    pub token: String,
    /// Five minutes after it was made.
    pub expires_at: Timestamp,
}

spelled! {
    /// A claim that can stand in a token's `sub`, in place of the agent's owner.
    pub enum SubjectClaim {
        /// The team.
        TeamId = "team_id",
        /// A hub has none.
        OrganizationId = "organization_id",
        /// A pool's agent has none.
        EnvironmentId = "environment_id",
    }
}

/// The public keys that tokens are verified with: a JWK set.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KeySet {
    /// The one in use first, then the next, then those whose tokens may still be live.
    pub keys: Vec<PublicKey>,
}

/// An RSA key as a JWK.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PublicKey {
    /// Names it in tokens' headers.
    pub kid: String,
    /// `RSA`.
    pub kty: String,
    /// `RS256`.
    pub alg: String,
    /// `sig`.
    pub r#use: String,
    /// The modulus.
    pub n: String,
    /// The exponent.
    pub e: String,
}

/// The body of `POST /v1/team/identity-keys/rotate`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rotation {
    /// Withdraw every key at once, and with them the tokens that they have signed.
    pub revoke: bool,
}
