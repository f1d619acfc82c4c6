//! Git checkouts as a worker sees them. An agent may have written anything into one, so git is run here only on
//! mirrors. For checkouts there are [`scripts`], to be run in a sandbox.
//!
//! ```
//! use paddock_repo::Checkout;
//!
//! let dir = tempfile::tempdir()?;
//! std::fs::create_dir(dir.path().join(".git"))?;
//! std::fs::write(dir.path().join(".git/config"), "[remote \"origin\"]\nurl = git@example.com:acme/shop.git")?;
//! let remote = Checkout::at(dir.path()).and_then(|checkout| checkout.remote());
//! assert_eq!(remote.map(|remote| remote.slug()).as_deref(), Some("acme/shop"));
//! # Ok::<(), std::io::Error>(())
//! ```

mod checkout;
mod git;
mod mirror;
mod refs;
mod reuse;
pub mod scripts;
mod state;
pub mod untrusted;

pub use checkout::Checkout;
pub use git::Git;
pub use mirror::{Mirror, Update};
pub use refs::Start;
pub use state::GitState;
