//! One call on a worker.

mod blame;
mod pipeline;
mod pump;
mod questions;
mod record;

pub(crate) use pipeline::execute;
pub(crate) use questions::answer;
pub(crate) use record::{Output, Record};
