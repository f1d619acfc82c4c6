//! `paddock mcp-servers`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use paddock_cli::{HubFlags, print};
use paddock_protocol::AgentId;
use paddock_protocol::mcp::{NewLogin, ServerSummary};

use crate::table::{Format, cell, joined};
use crate::whose::Whose;
use crate::{document, login};

#[derive(Args)]
pub(crate) struct Flags {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    whose: Whose,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    hub: HubFlags,
}

#[derive(Subcommand)]
enum Action {
    /// List servers, without their secrets. This is the default
    List,
    /// Add or replace a server
    Set {
        name: String,
        /// One entry of an mcp.json, or a whole one that has this name; - for standard input
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// Remove a server
    Delete { name: String },
    /// Print the URL at which you sign in to a server
    Login(Target),
    /// Forget your tokens for a server
    Logout(Target),
}

#[derive(Args)]
struct Target {
    name: String,
    /// An agent of yours, if the server comes from its request or its workspace
    #[arg(long, value_name = "ID")]
    agent: Option<AgentId>,
}

pub(crate) async fn run(flags: Flags) -> anyhow::Result<()> {
    let (client, holder) = (login::client(flags.hub)?, flags.whose.holder());
    match flags.action.unwrap_or(Action::List) {
        Action::List => {
            flags.format.list(&client.mcp_servers(holder).await?, ["NAME", "TYPE", "WHERE", "GIVEN"], row)?;
        }
        Action::Set { name, file } => {
            let document = document::read(&file)?;
            client
                .set_mcp_server(holder, &name, document["mcpServers"].get(&name).unwrap_or(&document))
                .await?;
        }
        Action::Delete { name } => client.delete_mcp_server(holder, &name).await?,
        Action::Login(Target { name, agent }) => {
            print(cell(client.begin_login(&name, &NewLogin { agent_id: agent }).await?.url))?;
        }
        Action::Logout(Target { name, agent }) => {
            client.end_login(&name, &NewLogin { agent_id: agent }).await?;
        }
    }
    Ok(())
}

fn row(server: &ServerSummary) -> [String; 4] {
    [
        cell(&server.name),
        cell(server.kind),
        joined(server.command.iter().chain(&server.origin)),
        joined(server.env_names.iter().chain(&server.header_names)),
    ]
}
