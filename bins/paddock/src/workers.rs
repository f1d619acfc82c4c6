//! `paddock workers`.

use clap::{Args, Subcommand};
use futures_util::TryStreamExt;
use paddock_cli::{HubFlags, print};
use paddock_protocol::fleet::{Worker, WorkerAction, WorkerQuery};
use paddock_protocol::{Label, WorkerId};

use crate::login;
use crate::table::{Format, cell, joined, print_json, print_rows};

const HEADER: [&str; 7] = ["ID", "NAME", "POOL", "STATE", "AGENT", "CONFINEMENT", "LABELS"];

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
    /// List connected workers, newest first. This is the default
    List,
    /// Show one worker, and if it is spent, why
    #[command(alias = "get")]
    Show { worker: WorkerId },
    /// Give a worker no new agent
    Cordon { worker: WorkerId },
    /// Give a cordoned worker agents again
    Uncordon { worker: WorkerId },
    /// Have a worker finish its running calls and exit
    Drain { worker: WorkerId },
    /// Tell a spent worker that you have cleaned its directories
    Reset { worker: WorkerId },
}

pub(crate) async fn run(flags: Flags) -> anyhow::Result<()> {
    let client = login::client(flags.hub)?;
    let (worker, action) = match flags.action.unwrap_or(Action::List) {
        Action::List => {
            return flags.format.list(
                &client.workers(WorkerQuery::default()).try_collect::<Vec<_>>().await?,
                HEADER,
                row,
            );
        }
        Action::Show { worker } => return show(&client.worker(&worker).await?, flags.format),
        Action::Cordon { worker } => (worker, WorkerAction::Cordon),
        Action::Uncordon { worker } => (worker, WorkerAction::Uncordon),
        Action::Drain { worker } => (worker, WorkerAction::Drain),
        Action::Reset { worker } => (worker, WorkerAction::Reset),
    };
    Ok(client.direct_worker(&worker, action).await?)
}

fn show(worker: &Worker, format: Format) -> anyhow::Result<()> {
    if format.json {
        return print_json(worker);
    }
    print_rows(HEADER, [row(worker)].into_iter())?;
    Ok(worker.state_message.iter().try_for_each(|message| print(format_args!("\n{}", cell(message))))?)
}

fn row(worker: &Worker) -> [String; 7] {
    let labels =
        worker.labels.iter().filter(|label| ![Label::POOL, Label::CONFINEMENT].contains(&label.key()));
    let (agent, confinement) = (joined(&worker.active_bc_id), joined(&worker.confinement));
    [
        cell(&worker.worker_id),
        cell(&worker.name),
        joined(&worker.pool),
        cell(worker.state),
        agent,
        confinement,
        joined(labels),
    ]
}
