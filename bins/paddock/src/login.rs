//! The key that a running `paddock dev` leaves for this user's other `paddock` commands.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use paddock_cli::HubFlags;
use paddock_client::Client;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, PartialEq)]
struct Login {
    endpoint: String,
    key: String,
}

/// Removes the login when dropped, unless a later `paddock dev` has replaced it.
pub(crate) struct Kept(Login);

/// A client by the flags, or failing a key there, by the login if it is for the same hub.
pub(crate) fn client(mut flags: HubFlags) -> anyhow::Result<Client> {
    let is_for_hub = |login: &Login| {
        flags.named_endpoint().is_none_or(|named| named.trim_end_matches('/') == login.endpoint)
    };
    if let Some(login) = read().filter(|login| flags.key().is_err() && is_for_hub(login)) {
        (flags.endpoint, flags.api_key) = (Some(login.endpoint), Some(login.key.into()));
    }
    flags.client()
}

pub(crate) fn keep(client: &Client) -> anyhow::Result<Kept> {
    let login = Login {
        endpoint: client.endpoint().as_str().to_owned(),
        key: client.key().expose_secret().to_owned(),
    };
    let write = || -> anyhow::Result<()> {
        let dir = paddock_cli::data_home().context("HOME is not set")?;
        fs::create_dir_all(&dir)?;
        // A temporary file is private from the start.
        let mut draft = tempfile::NamedTempFile::new_in(&dir)?;
        draft.write_all(&serde_json::to_vec(&login)?)?;
        Ok(draft.persist(path().unwrap_or_default()).map(drop)?)
    };
    write().context("could not keep the key for other `paddock` commands; check that HOME is writable")?;
    Ok(Kept(login))
}

impl Drop for Kept {
    fn drop(&mut self) {
        path().filter(|_| read().as_ref() == Some(&self.0)).map(fs::remove_file);
    }
}

fn read() -> Option<Login> {
    serde_json::from_slice(&fs::read(path()?).ok()?).ok()
}

fn path() -> Option<PathBuf> {
    Some(paddock_cli::data_home()?.join("dev-login.json"))
}
