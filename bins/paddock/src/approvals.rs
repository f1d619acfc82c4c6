//! `paddock approvals`.

use clap::{Args, Subcommand};
use futures_util::TryStreamExt;
use paddock_cli::HubFlags;
use paddock_protocol::calls::{Decision, PendingApproval};
use paddock_protocol::{AgentId, CallId};

use crate::login;
use crate::table::{Format, cell};

#[derive(Args)]
pub(crate) struct Flags {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    hub: HubFlags,
}

#[derive(Subcommand)]
enum Action {
    /// List the calls that wait, oldest first. This is the default
    List,
    /// Let a call run
    Approve(Answer),
    /// End a call without running it
    Deny(Answer),
}

#[derive(Args)]
struct Answer {
    /// The agent's id
    agent: AgentId,
    /// The call's id
    call: CallId,
    /// Why, for the timeline, and after a denial for the agent
    #[arg(long)]
    reason: Option<String>,
}

pub(crate) async fn run(flags: Flags) -> anyhow::Result<()> {
    let client = login::client(flags.hub)?;
    match flags.action.unwrap_or(Action::List) {
        Action::List => {
            let waiting: Vec<_> = client.approvals().try_collect().await?;
            flags.format.list(
                &waiting,
                ["AGENT", "CALL", "ANSWERED BY", "EXPIRES", "TOOL", "REASON", "INPUT"],
                row,
            )?;
        }
        Action::Approve(Answer { agent, call, reason }) => {
            drop(client.agent(agent).approve(&call, &Decision { reason }).await?);
        }
        Action::Deny(Answer { agent, call, reason }) => {
            drop(client.agent(agent).deny(&call, &Decision { reason }).await?);
        }
    }
    Ok(())
}

/// The input is never shortened: whoever approves has to see all that would run.
fn row(PendingApproval { agent_id, call_id, tool, approval }: &PendingApproval) -> [String; 7] {
    let who = if approval.needs_admin { "admin" } else { "owner" };
    [
        cell(agent_id),
        cell(call_id),
        cell(who),
        cell(approval.expires_at),
        cell(tool),
        cell(&approval.message),
        cell(&approval.input),
    ]
}
