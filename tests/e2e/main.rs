//! What users see, through the real binaries. One executable, because linking is slow.
#![expect(clippy::unwrap_used, reason = "in a test's helpers too, a panic is the failure report")]

mod calls;
mod client;
mod commands;
mod controller;
mod cursor_only;
mod custom_tools;
#[cfg(feature = "deploy")]
mod deploy;
mod files;
mod fleet;
mod lifecycle;
mod link;
mod logins;
mod mocks;
#[cfg(feature = "namespaces")]
mod namespaces;
mod output;
#[cfg(feature = "postgres")]
mod postgres;
mod processes;
#[cfg(feature = "python")]
mod python;
mod reuse;
mod routing;
mod sandbox;
mod search;
mod store;
mod team;
#[cfg(feature = "toolchains")]
mod toolchains;
mod worker_flags;

/// The store that a module's hubs use. The `postgres` suite includes some modules again, with another.
const BACKEND: paddock_tests::Backend = paddock_tests::Backend::Sqlite;
