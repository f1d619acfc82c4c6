//! One sandbox for one seat: confining, starting, watching and ending its processes. Linux only.
//!
//! ```text
//! host          calls `Sandbox::start`, and holds the other end of the `Channel`
//! └ keeper      unconfined; ends everything below when the host lets go or dies
//!   └ init      only with namespaces: process 1, which builds the file tree
//!     └ resident    confined; runs the host's code, given to `enter`
//!       ├ spawner   in a nested domain, where it starts every command
//!       └ commands  children of the resident; they can signal each other, but nothing above
//! ```
//!
//! Keeper and spawner are the host's own executable, so its `main` has to call [`enter`] first.
//! All of Paddock's `unsafe` code is in this crate's `sys` module.
//!
//! ```
//! use paddock_sandbox::{Access, Policy};
//!
//! let mut policy = Policy::system();
//! policy.grant("/srv/app", Access::Write);
//! assert!(policy.allows("/srv/app/notes.txt".as_ref(), Access::Write));
//! assert!(!policy.allows("/usr/bin/git".as_ref(), Access::Write));
//! ```

mod blueprint;
mod cgroup;
mod channel;
mod confine;
pub mod egress;
mod error;
mod host;
mod keeper;
mod policy;
mod process;
#[expect(unsafe_code, reason = "the system calls that no library wraps")]
mod sys;

pub use blueprint::{Blueprint, Tier};
pub use cgroup::{Cgroup, Hits, Limits};
pub use channel::{ChannelReader, ChannelWriter};
pub use error::SandboxError;
pub use host::{Sandbox, Started};
pub use keeper::Resident;
pub use policy::{Access, Policy};
pub use process::{Child, Command, Launcher, Pipe, Terminal, Tree};

/// Takes over if this process was started as part of a sandbox, and otherwise returns at once.
///
/// Call it first in `main`, before any thread exists. `resident` is what runs inside the sandbox.
pub fn enter(resident: impl FnOnce(Resident)) {
    match std::env::args_os().next() {
        Some(name) if name == keeper::NAME => keeper::main(resident),
        Some(name) if name == process::SPAWNER_NAME => process::spawner_main(),
        _ => {}
    }
}
