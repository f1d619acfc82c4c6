//! The fleet API: the bodies under `/v0/private-workers`.

mod claims;
mod leases;
mod pools;
mod requests;
mod workers;

pub use claims::*;
pub use leases::*;
pub use pools::*;
pub use requests::*;
pub use workers::*;

/// Where the fleet routes start.
pub const BASE: &str = "/v0/private-workers";
