//! Cleaning up after an agent. It may have planted hooks and filters, so git and commands run in a fresh sandbox.

use std::sync::Arc;

use paddock_protocol::tools::{Shell, ShellResult, ToolInput};
use paddock_protocol::{CallId, json};
use paddock_repo::scripts::{RESTORE_CHECKOUT, SAVE_WORK};
use paddock_sandbox::Tier;
use paddock_tools::resident::Gates;

use super::ledger::Visit;
use crate::artifacts::offer_saved_work;
use crate::link::Uplink;
use crate::plan::Plan;
use crate::seat::{Room, Script};
use crate::{Reuse, blocking, call, rescue};

const TIMEOUT_MS: u64 = 30 * 60 * 1000;
const SHOWN_ERROR_CHARACTERS: usize = 500;

/// Gives nothing if the worker has no way to reset.
pub(super) async fn run(
    plan: &Arc<Plan>,
    tier: Tier,
    visit: &Visit,
    uplink: &Arc<Uplink>,
) -> Option<Result<(), String>> {
    let reset = match &plan.config.reuse {
        Reuse::IfUnchanged | Reuse::Always => return None,
        Reuse::AfterCommand(command) => in_sandbox(plan, tier, Shell::new(command)).await,
        Reuse::AfterGitReset => reset_checkouts(plan, tier, visit, uplink).await,
    };
    Some(reset.inspect(|()| tracing::info!("the roots were reset after {}", visit.agent)))
}

async fn reset_checkouts(
    plan: &Arc<Plan>,
    tier: Tier,
    visit: &Visit,
    uplink: &Arc<Uplink>,
) -> Result<(), String> {
    for root in &plan.config.roots {
        let saved = visit.checkouts.iter().find(|(saved, _)| saved == root);
        let (_, state) =
            saved.ok_or_else(|| format!("`{}` was no checkout when the agent came", root.display()))?;
        // A root that was made again since holds nothing of the visit.
        let Some(began) = visit.began_in(root) else { continue };
        let script = Script { input: &state.tips(), ..Script::new(SAVE_WORK, &[]) };
        let saved = rescue::save(Arc::clone(plan), tier, &visit.agent, root, script).await?;
        if let Some(notice) = rescue::notice(root, &saved, &plan.config.name) {
            uplink.add_epilogue(&visit.claim, notice).await;
        }
        offer_saved_work(plan, uplink, &visit.claim, saved).await;
        let (state, repository) = (state.clone(), root.join(".git"));
        blocking(move || state.restore(&repository))
            .await
            .map_err(|error| format!("could not restore `.git`: {error}"))?;
        let restore = Shell {
            cwd: Some(root.display().to_string()),
            env: [("UNTOUCHED_UNTIL".into(), began.just_before())].into(),
            ..Shell::new(RESTORE_CHECKOUT)
        };
        in_sandbox(plan, tier, restore).await?;
    }
    Ok(())
}

/// Runs a command in a seat of its own.
async fn in_sandbox(plan: &Arc<Plan>, tier: Tier, shell: Shell) -> Result<(), String> {
    let room = Room::build(Arc::clone(plan), tier).await.map_err(|error| error.in_full())?;
    let record = call::Record::new(CallId::random());
    let outcome = call::execute(
        &room,
        &record,
        Shell::NAME,
        json::to_string(&Shell { timeout_ms: Some(TIMEOUT_MS), ..shell }),
        Gates::default(),
    )
    .await;
    room.close().await;
    match outcome.result.and_then(|result| json::from_value::<ShellResult>(&result).ok()) {
        Some(result) if result.exit.exit_code == 0 => Ok(()),
        Some(ShellResult { exit, output }) => {
            let stderr = output.stderr.trim();
            let shown = stderr
                .char_indices()
                .rev()
                .nth(SHOWN_ERROR_CHARACTERS)
                .map_or(stderr, |(at, _)| &stderr[at..]);
            let notices: String = outcome.notices.iter().flat_map(|notice| ["; ", &notice.message]).collect();
            Err(format!("it exited with {}: {shown}{notices}", exit.exit_code))
        }
        None => Err(outcome.error.map(|error| error.message).unwrap_or_default()),
    }
}
