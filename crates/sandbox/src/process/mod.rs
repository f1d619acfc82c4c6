//! Starting commands from the resident, and ending all that they start.

mod child;
mod launcher;
mod pipe;
mod spawner;
pub(crate) mod table;
mod tree;

pub use child::Child;
pub use launcher::{Command, Launcher};
pub use pipe::{Pipe, Terminal};
pub(crate) use spawner::{CommandDomain, NAME as SPAWNER_NAME, main as spawner_main};
pub use tree::Tree;
