//! `paddock backup`.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use paddock_cli::{Usage, print};
use paddock_store::StoreError;

use crate::store_flags::StoreFlags;

const DATABASE: &str = "hub.db";
const KEY: &str = "encryption.key";

#[derive(Args)]
pub(crate) struct Flags {
    /// A new directory. To restore, start a hub with it, or a copy of it, as its --data-dir
    #[arg(value_name = "DIR")]
    to: PathBuf,
    /// Leave the encryption key out, to keep it elsewhere
    #[arg(long)]
    without_key: bool,
    #[command(flatten)]
    store: StoreFlags,
}

pub(crate) async fn run(Flags { to, without_key, store }: Flags) -> anyhow::Result<()> {
    let from = store.sqlite_dir()?.ok_or(StoreError::NotCopyable)?;
    if !from.join(DATABASE).is_file() {
        return Err(Usage::new(format!(
            "there is no hub's store in `{}`; pass its --data-dir",
            from.display()
        ))
        .into());
    }
    DirBuilder::new()
        .mode(0o700)
        .create(&to)
        .with_context(|| format!("could not make `{}`; name a new directory", to.display()))?;
    let copy = async {
        // Under its real name only once it is whole.
        let draft = to.join("unfinished.db");
        store.open().await?.copy_to(&draft).await?;
        // After the store, because the key is made when the first secret is stored.
        let has_key = !without_key && from.join(KEY).exists();
        if has_key {
            fs::copy(from.join(KEY), to.join(KEY)).and_then(|_| File::open(to.join(KEY))?.sync_all())?;
        }
        fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
        File::open(&draft)?.sync_all()?;
        fs::rename(draft, to.join(DATABASE))?;
        File::open(&to)?.sync_all()?;
        anyhow::Ok(has_key)
    };
    let has_key =
        copy.await.inspect_err(|_| drop(fs::remove_dir_all(&to))).context("could not make the backup")?;
    let key = if has_key {
        "with the encryption key, so guard it"
    } else {
        "without an encryption key; any secrets in it open only with the hub's"
    };
    Ok(print(format_args!("`{}` holds the store, {key}.", to.display()))?)
}
