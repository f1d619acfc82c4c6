//! The `shell` tool.

mod bash;
mod exports;
mod jobs;
mod plain;
mod shells;
mod state;

use std::future::pending;
use std::time::Duration;

use paddock_protocol::tools::{Shell, ShellExit, Stdin};
use paddock_sandbox::Pipe;
use tokio::time::sleep;

pub(crate) use jobs::{Jobs, ProcessTool};
pub(crate) use shells::Shells;

use self::bash::Input;
use crate::call::failed;
use crate::{Call, Result, Tool};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(2);
/// How long processes get between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct ShellTool;

impl Tool for ShellTool {
    type Input = Shell;
    const HANDLES_CANCEL: bool = true;

    async fn run(&self, shell: Shell, call: &Call) -> Result<ShellExit> {
        let shells = &call.seat().shells;
        let start = shells.state_for(call, &shell)?;
        let input = match &shell.stdin {
            _ if shell.pty => Input::Terminal,
            None | Some(Stdin::Open(false)) => Input::Empty,
            Some(_) => Input::Pipe,
        };
        let (mut bash, mut streams) = shells.take(&start, input).await?;
        call.seat().jobs.add(call.id(), &shell.command, bash.process.tree());
        if let Some(Stdin::Text(text)) = shell.stdin
            && let Some(stdin) = streams.stdin.take()
        {
            let stdin = Pipe::writer(stdin).map_err(failed("open the command's input"))?;
            tokio::spawn(async move {
                stdin.write_all(text.as_bytes()).await.ok();
                stdin.end_input().await;
            });
        }

        let limit = match shell.timeout_ms {
            None => (!shell.background).then_some(DEFAULT_TIMEOUT),
            Some(milliseconds) => (milliseconds > 0).then(|| Duration::from_millis(milliseconds)),
        };
        let run = async {
            bash.begin(plain::shortcut(&shell.command, &start).as_ref().unwrap_or(&shell.command)).await;
            call.attach(streams).await?;
            shells.replace_spare();
            bash.process.wait().await.map_err(failed("wait for the command"))
        };
        let timed_out = tokio::select! {
            biased;
            exit_code = run => {
                let end = bash.final_state(&start);
                let cwd = if shell.background { end.cwd } else { shells.carry_over(call, &start, end) };
                return Ok(ShellExit { exit_code: exit_code?, timed_out: false, cwd: cwd.to_string_lossy().into_owned() });
            }
            () = call.cancelled() => false,
            () = async { match limit { Some(limit) => sleep(limit).await, None => pending().await } } => true,
        };
        let exit_code = bash.process.end(GRACE).await.map_err(failed("end the command"))?;
        Ok(ShellExit { exit_code, timed_out, cwd: start.cwd.to_string_lossy().into_owned() })
    }
}
