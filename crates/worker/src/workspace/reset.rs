//! Cleaning up after an agent. It may have planted hooks and filters, so git and commands run in a fresh sandbox.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use paddock_protocol::tools::{Shell, ShellResult, Stdin, ToolInput};
use paddock_protocol::{CallId, json};
use paddock_repo::{GitState, RESTORE_CHECKOUT, SAVE_WORK, untrusted};
use paddock_sandbox::Tier;
use paddock_tools::resident::Gates;

use super::ledger::Visit;
use crate::plan::Plan;
use crate::seat::Room;
use crate::{Reuse, blocking, call};

const TIMEOUT_MS: u64 = 30 * 60 * 1000;
const SHOWN_ERROR_CHARACTERS: usize = 500;

/// Gives nothing if the worker has no way to reset.
pub(super) async fn run(plan: &Arc<Plan>, tier: Tier, visit: &Visit) -> Option<Result<(), String>> {
    let reset = match &plan.config.reuse {
        Reuse::IfUnchanged | Reuse::Always => return None,
        Reuse::AfterCommand(command) => in_sandbox(plan, tier, Shell::new(command), |_| Ok(())).await,
        Reuse::AfterGitReset => reset_checkouts(plan, tier, visit).await,
    };
    Some(reset.inspect(|()| tracing::info!("the roots were reset after {}", visit.agent)))
}

async fn reset_checkouts(plan: &Arc<Plan>, tier: Tier, visit: &Visit) -> Result<(), String> {
    for root in &plan.config.roots {
        let saved = visit.checkouts.iter().find(|(saved, _)| saved == root);
        let (_, state) =
            saved.ok_or_else(|| format!("`{}` was no checkout when the agent came", root.display()))?;
        // A root that was made again since holds nothing of the visit.
        let Some(began) = visit.began_in(root) else { continue };
        save_work(plan, tier, &visit.agent, root, state).await?;
        let (state, repository) = (state.clone(), root.join(".git"));
        blocking(move || state.restore(&repository))
            .await
            .map_err(|error| format!("could not restore `.git`: {error}"))?;
        let restore = Shell {
            cwd: Some(root.display().to_string()),
            env: [("UNTOUCHED_UNTIL".into(), began.just_before())].into(),
            ..Shell::new(RESTORE_CHECKOUT)
        };
        in_sandbox(plan, tier, restore, |_| Ok(())).await?;
    }
    Ok(())
}

async fn save_work(
    plan: &Arc<Plan>,
    tier: Tier,
    agent: &str,
    root: &Path,
    state: &GitState,
) -> Result<(), String> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    let bundles = plan.config.data_dir.join("bundles");
    let bundle = bundles.join(format!(
        "{}-{}-{now}.bundle",
        agent.replace('/', ""),
        root.file_name().unwrap_or_default().display()
    ));
    let script = format!("BUNDLE=$HOME/work.bundle\n{SAVE_WORK}");
    let shell = Shell {
        cwd: Some(root.display().to_string()),
        stdin: Some(Stdin::Text(state.tips())),
        ..Shell::new(script)
    };
    let keep = |home: &Path| {
        fs::create_dir_all(&bundles)?;
        let mut copy = File::create_new(&bundle)?;
        io::copy(&mut untrusted::open(&home.join("work.bundle"))?, &mut copy)?;
        copy.sync_all()
    };
    in_sandbox(plan, tier, shell, keep).await?;
    tracing::info!("the work of {agent} is saved in `{}`", bundle.display());
    Ok(())
}

/// Runs a command in a seat of its own. If it succeeds, `collect` is given that seat's home.
async fn in_sandbox(
    plan: &Arc<Plan>,
    tier: Tier,
    shell: Shell,
    collect: impl FnOnce(&Path) -> io::Result<()>,
) -> Result<(), String> {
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
    room.end_processes().await;

    let done = match outcome.result.and_then(|result| json::from_value::<ShellResult>(&result).ok()) {
        Some(result) if result.exit.exit_code == 0 => {
            collect(&room.quarters.home()).map_err(|error| format!("could not keep the bundle: {error}"))
        }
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
    };
    room.close().await;
    done
}
