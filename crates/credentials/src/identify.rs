//! From a presented secret to whom it stands for.

use paddock_protocol::team::Role;
use paddock_protocol::{PrincipalId, Timestamp};
use paddock_store::{KeyRow, Purpose, Session, StoreError};
use secrecy::{ExposeSecret, SecretString};

use crate::secret::digest;

/// A key or token that works.
#[derive(Clone, Debug)]
pub struct Credential {
    /// The key, or the key that made the token. Its limits on pools and repositories apply to both.
    pub key: KeyRow,
    /// What it may do. Never more than its key.
    pub role: Role,
    /// Whom it acts as.
    pub principal: PrincipalId,
    /// What it is for, if it is a token.
    pub purpose: Option<Purpose>,
}

/// Why a secret was not accepted.
#[derive(Debug, thiserror::Error)]
pub enum IdentifyError {
    /// Nothing has this secret.
    #[error("this hub does not know the key; make one with `paddock keys create` on the hub's machine")]
    Unknown,
    /// The key was revoked.
    #[error("the key was revoked; make a new one with `paddock keys create`")]
    Revoked,
    /// The token has expired.
    #[error("the token has expired; ask for a new one")]
    Expired,
    /// What the token was for is over.
    #[error("the claim or lease that this token was for has ended")]
    ClaimEnded,
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Looks a secret up. Nothing is cached, so a revocation holds from the next request on.
pub async fn identify(
    session: &mut Session,
    secret: &SecretString,
    now: Timestamp,
) -> Result<Credential, IdentifyError> {
    let digest = digest(secret.expose_secret());
    let credential = match session.key_by_digest(&digest).await? {
        Some(key) => Credential { role: key.role, principal: key.principal, key, purpose: None },
        None => identify_token(session, &digest, now).await?,
    };
    if credential.key.revoked_at.is_some() { Err(IdentifyError::Revoked) } else { Ok(credential) }
}

async fn identify_token(
    session: &mut Session,
    digest: &str,
    now: Timestamp,
) -> Result<Credential, IdentifyError> {
    let token = session.token(digest).await?.ok_or(IdentifyError::Unknown)?;
    if token.expires_at <= now {
        return Err(IdentifyError::Expired);
    }
    let key = session.key(&token.key_id).await?.ok_or(IdentifyError::Unknown)?;
    let (role, principal) = match &*token.purpose {
        Purpose::Member(member) => (Role::User, *member),
        Purpose::Claim { claim, .. } => {
            session.claim(claim).await?.ok_or(IdentifyError::ClaimEnded)?;
            (Role::Worker, key.principal)
        }
        Purpose::Lease { worker, lease } => {
            let held = session.lease(worker).await?.filter(|held| held.id == *lease && held.state.is_live());
            (Role::Worker, held.ok_or(IdentifyError::ClaimEnded)?.principal)
        }
    };
    Ok(Credential { key, role, principal, purpose: Some(token.purpose.0) })
}
