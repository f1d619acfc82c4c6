//! What can go wrong in the store.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// A store operation failed. Its transaction changed nothing, unless this is [`Sync`](Self::Sync).
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The database file could not be opened.
    #[error("could not open the database `{}`", path.display())]
    Open {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The database server could not be reached.
    #[error("could not connect to PostgreSQL; check --database-url and that the server is up")]
    Connect(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// A statement failed.
    #[error("a database statement failed")]
    Statement(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// A commit could not be forced to disk.
    #[error("could not sync the database to disk; check the disk, then restart the hub")]
    Sync(#[source] Arc<io::Error>),
    /// A stored value does not fit its type.
    #[error("the store holds an unreadable value in `{0}`")]
    Unreadable(&'static str),
    /// Another hub has the store.
    #[error("another hub is running on this store; stop it, or pass another --data-dir or --database-url")]
    InUse,
    /// A later version of Paddock has migrated the store.
    #[error("the store has format {found}, but this version reads only up to {known}; upgrade Paddock")]
    TooNew {
        /// The store's format.
        found: i64,
        /// The newest that this version knows.
        known: usize,
    },
}

impl StoreError {
    pub(crate) fn statement(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Statement(Box::new(cause))
    }
}
