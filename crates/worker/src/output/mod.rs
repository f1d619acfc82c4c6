//! What happens to a call's output: it is masked, excerpted and spooled.

mod excerpt;
mod finder;
mod mask;
mod spool;

pub(crate) use excerpt::Excerpt;
pub(crate) use mask::{Secrets, StreamMask};
pub(crate) use spool::{Log, Reader, Spool};
