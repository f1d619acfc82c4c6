//! A client for MCP servers of any revision. Workers use it over pipes, and the hub over HTTP.
//!
//! ```no_run
//! use paddock_mcp_client::Connection;
//! use paddock_net::{Outbound, Reach, Route};
//! use paddock_protocol::mcp::Http;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let server = Http { url: "https://example.com/mcp".into(), ..Http::default() };
//! let connection = Connection::over_http(&Outbound::new(&Route::default(), Reach::Public)?, &server, None).await?;
//! println!("{:?}", connection.tools("docs").await?);
//! # Ok(())
//! # }
//! ```

mod connection;
mod error;
#[cfg(feature = "oauth")]
pub mod oauth;

pub use connection::Connection;
pub use error::McpError;
