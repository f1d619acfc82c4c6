//! A controller: it has a [`Spawner`] start workers when a pool needs them, and tear their machines down.
//!
//! Against a Paddock hub every start holds a lease, so any number of controllers keep exact counts. Against a
//! server that has only Cursor's routes it lists, watches and claims, and counts by itself.
//!
//! ```no_run
//! use paddock_controller::{Client, Config, Controller, Launch, SpawnError, Spawner};
//!
//! struct Announcer;
//!
//! impl Spawner for Announcer {
//!     async fn spawn(&self, launch: Launch) -> Result<String, SpawnError> {
//!         println!("start worker {} in pool {}", launch.worker_id, launch.pool);
//!         Ok(String::new())
//!     }
//! }
//!
//! # async fn example(key: String) -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::connect("http://127.0.0.1:7420", key)?;
//! Controller::new(client, Config::default(), Announcer).run(std::future::pending()).await?;
//! # Ok(())
//! # }
//! ```

mod config;
mod controller;
mod hook;
mod leased;
mod spawner;
mod unleased;

pub use config::{Config, Handover};
pub use controller::Controller;
pub use hook::{HookError, Hooks};
pub use paddock_client::{Client, ClientError};
pub use paddock_protocol::fleet::{Teardown, TeardownReason};
pub use spawner::{Launch, SpawnError, Spawner, WorkerCredential};
