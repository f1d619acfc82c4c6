//! The host's handle on a sandbox.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;

use crate::error::{During, Result};
use crate::keeper::{self, Report};
use crate::{Blueprint, ChannelReader, ChannelWriter, SandboxError, channel};

const START_TIMEOUT: Duration = Duration::from_secs(20);
/// The most that the sandbox's own processes may add to the host's log.
const MAX_LOG_BYTES: u64 = 1 << 20;

/// A running sandbox. Dropping it, or the host's death, ends every process in it.
pub struct Sandbox {
    keeper: Child,
    lifeline: (ChannelReader, ChannelWriter),
}

/// A sandbox whose confinement is in place.
pub struct Started {
    /// The sandbox.
    pub sandbox: Sandbox,
    /// What its resident sends.
    pub from_resident: ChannelReader,
    /// Where to send to its resident.
    pub to_resident: ChannelWriter,
    /// A listener for each of the blueprint's gates, in order.
    pub gates: Vec<TcpListener>,
}

impl Sandbox {
    /// Builds a sandbox. Success means that every part of the blueprint is really enforced.
    pub async fn start(blueprint: &Blueprint) -> Result<Started> {
        let (lifeline, keeper_end) = UnixStream::pair().during("make a socket")?;
        let (to_resident, resident_end) = UnixStream::pair().during("make a socket")?;
        let mut keeper = Command::new("/proc/self/exe")
            .arg0(keeper::NAME)
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(keeper_end))
            .stdout(OwnedFd::from(resident_end))
            .stderr(Stdio::piped())
            .spawn()
            .during("start the keeper")?;
        tokio::spawn(log(keeper.stderr.take()));
        let mut sandbox = Self { keeper, lifeline: channel::open(lifeline).during("open the lifeline")? };
        match sandbox.build(blueprint).await {
            Ok(gates) => {
                let (from_resident, to_resident) = channel::open(to_resident).during("open the channel")?;
                Ok(Started { sandbox, from_resident, to_resident, gates })
            }
            Err(error) => {
                sandbox.end().await;
                Err(error)
            }
        }
    }

    /// Ends every process in the sandbox, and returns once they are gone.
    pub async fn end(mut self) {
        drop(self.lifeline);
        match timeout(START_TIMEOUT, self.keeper.wait()).await {
            Ok(Ok(status)) if status.code().is_some() => {}
            outcome => tracing::warn!(?outcome, "a sandbox's keeper did not end cleanly"),
        }
    }

    async fn build(&mut self, blueprint: &Blueprint) -> Result<Vec<TcpListener>> {
        let exchange = async {
            self.lifeline.1.send(blueprint, &[]).await?;
            self.lifeline.0.receive::<Report>().await
        };
        let silent = "hear from the keeper; does `main` call `enter` first?";
        let (report, gates) = timeout(START_TIMEOUT, exchange).await.during(silent)?.during(silent)?;
        report.map_err(|(action, cause)| SandboxError::new(action, cause))?;
        let adopt = |gate: OwnedFd| {
            let gate = std::net::TcpListener::from(gate);
            gate.set_nonblocking(true)?;
            TcpListener::from_std(gate)
        };
        gates.into_iter().map(adopt).collect::<Result<_, _>>().during("take over the sandbox's ports")
    }
}

async fn log(stderr: Option<ChildStderr>) {
    let Some(stderr) = stderr else { return };
    let mut lines = BufReader::new(stderr.take(MAX_LOG_BYTES)).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        tracing::warn!("in a sandbox: {}", line.escape_debug());
    }
    tokio::io::copy(&mut lines.into_inner().into_inner().into_inner(), &mut tokio::io::sink()).await.ok();
}
