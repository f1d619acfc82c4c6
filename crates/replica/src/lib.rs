//! Several hubs on one store. One leads, and the others pass their connections on to it.
//!
//! The store's writers take turns anyway, so a second active hub would add no speed. With one, a change of leader is
//! just a restart of the hub, which running calls do not notice.
//!
//! ```no_run
//! # async fn example(store: paddock_store::Store) -> Result<(), paddock_replica::ReplicaError> {
//! let replica = paddock_replica::Replica::new(store, "10.0.0.7:7421".into(), "the key's id".into());
//! let term = replica.follow().await?;
//! // Run a hub on `term.store()` meanwhile.
//! term.until_deposed().await;
//! # Ok(())
//! # }
//! ```

mod channel;
mod election;

pub use channel::Guest;
pub use election::{Replica, ReplicaError, Term};
