//! Git checkouts as a worker sees them. An agent may have written anything into one, so nothing here runs git.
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
mod state;
pub mod untrusted;

pub use checkout::Checkout;
pub use state::GitState;

/// A bash script, for a sandbox, that writes all work in the checkout in the current directory to the bundle `$BUNDLE`.
///
/// It reads the commits that need not be saved from standard input, as [`GitState::tips`] gives them.
pub const SAVE_WORK: &str = include_str!("save-work.bash");

/// A bash script, for a sandbox, that makes the checkout in the current directory hold nothing but its refs' history.
///
/// Files and directories outside git stay if nothing in them has changed after `UNTOUCHED_UNTIL`, in Unix seconds.
pub const RESTORE_CHECKOUT: &str = include_str!("restore-checkout.bash");
