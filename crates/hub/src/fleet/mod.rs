//! What controllers and operators do: pools, requests, claims and workers.

mod claims;
mod cursor;
mod leases;
mod pools;
mod requests;
mod workers;

pub(crate) use pools::is_stale;
pub use requests::{QueueWatch, StreamedEvent};
