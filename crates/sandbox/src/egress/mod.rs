//! The way out of a sandbox whose network is cut off: an HTTP proxy that the host runs.

mod dial;
mod proxy;
mod rule;

pub use dial::Upstream;
pub use proxy::Egress;
pub use rule::{InvalidRule, Rule};
