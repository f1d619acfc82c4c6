//! What Paddock's three binaries share: flags, exit codes and process set-up.
//!
//! ```
//! use paddock_cli::{Exit, Usage};
//!
//! let error = anyhow::Error::new(Usage::new("--this and --that exclude each other"));
//! assert_eq!(Exit::of(&error), Exit::Usage);
//! ```

mod exit;
mod hub_flags;
#[cfg(feature = "worker")]
mod labels_file;
mod process;
#[cfg(feature = "worker")]
mod seat_flags;
mod telemetry;

pub use exit::{Exit, Usage, print, report};
pub use hub_flags::HubFlags;
pub use paddock_telemetry::{export_spans, flush as flush_telemetry};
pub use process::{data_home, parse_args, reuse_freed_memory, stop_signal, try_parse_args};
#[cfg(feature = "worker")]
pub use seat_flags::SeatFlags;
pub use telemetry::{log, observe, traced};
