//! Where the hub's store is.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use paddock_cli::Usage;
use paddock_hub::Vault;
use paddock_store::Store;
use secrecy::{ExposeSecret, SecretString};

pub(crate) const DATABASE: &str = "hub.db";
pub(crate) const KEY: &str = "encryption.key";

#[derive(Args)]
#[command(next_help_heading = "Store")]
pub(crate) struct StoreFlags {
    /// Where the hub keeps its SQLite database and its encryption key. Default: ~/.local/share/paddock/hub
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A postgres:// URL to use in place of SQLite
    #[arg(long, global = true, env = "PADDOCK_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<SecretString>,
}

impl StoreFlags {
    pub(crate) async fn open(&self) -> anyhow::Result<Store> {
        match self.url() {
            Some(url) if url.starts_with("postgres") => Ok(Store::postgres(url).await?),
            Some(_) => {
                Err(Usage::new("--database-url must start with postgres://; for SQLite, pass --data-dir")
                    .into())
            }
            None => open_sqlite(&self.dir()?).await,
        }
    }

    pub(crate) fn url(&self) -> Option<&str> {
        self.database_url.as_ref().map(ExposeSecret::expose_secret).filter(|url| !url.is_empty())
    }

    pub(crate) fn dir(&self) -> Result<PathBuf, Usage> {
        self.data_dir.clone().map_or_else(|| default_dir("hub"), Ok)
    }

    /// The key in `PADDOCK_ENCRYPTION_KEY`, or else the one in the data directory.
    pub(crate) fn vault(&self) -> anyhow::Result<Vault> {
        match (std::env::var("PADDOCK_ENCRYPTION_KEY").ok().filter(|key| !key.is_empty()), self.dir().ok()) {
            (Some(key), _) => Ok(Vault::with_key(&key.into())
                .map_err(|error| Usage::new(format!("PADDOCK_ENCRYPTION_KEY: {error}")))?),
            (None, Some(dir)) => vault_in(&dir),
            (None, None) => Ok(Vault::default()),
        }
    }
}

pub(crate) fn vault_in(dir: &Path) -> anyhow::Result<Vault> {
    Ok(Vault::at(dir.join(KEY))?)
}

pub(crate) fn default_dir(name: &str) -> Result<PathBuf, Usage> {
    Ok(paddock_cli::data_home().ok_or_else(|| Usage::new("HOME is not set; pass --data-dir"))?.join(name))
}

/// The store holds calls' results, so only this user may read it.
pub(crate) async fn open_sqlite(dir: &Path) -> anyhow::Result<Store> {
    let path = dir.join(DATABASE);
    let create = || std::fs::File::options().append(true).create(true).mode(0o600).open(&path);
    let made = DirBuilder::new().recursive(true).mode(0o700).create(dir).and_then(|()| create());
    drop(made.with_context(|| {
        format!("could not keep a database in `{}`; pass a writable --data-dir", dir.display())
    })?);
    Ok(Store::sqlite(&path).await?)
}
