//! `paddock hooks`.

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use paddock_cli::HubFlags;
use paddock_protocol::config_file::items;

use crate::table::{cell, print_json};
use crate::{document, login};

#[derive(Args)]
pub(crate) struct Flags {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    hub: HubFlags,
}

#[derive(Subcommand)]
enum Action {
    /// Print the team's hooks.json. This is the default
    Get,
    /// Replace it, for claims that begin from now on
    Set {
        /// The new file, or - for standard input
        file: PathBuf,
    },
}

pub(crate) async fn run(flags: Flags) -> anyhow::Result<()> {
    let client = login::client(flags.hub)?;
    let Some(Action::Set { file }) = flags.action else { return print_json(&client.team_hooks().await?) };
    let stored = client.set_team_hooks(&document::read(&file)?).await?;
    for notice in stored.0.get("notices").into_iter().flat_map(items) {
        writeln!(std::io::stderr(), "paddock: {}", cell(notice["message"].as_str().unwrap_or_default()))?;
    }
    Ok(())
}
