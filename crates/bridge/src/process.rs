//! Running a program in a sandbox to its end.

use std::future::pending;
use std::time::Duration;

use paddock_protocol::tools::errands::Program;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::time::timeout;

use crate::sandbox::Tail;
use crate::{Process, Sandbox};

/// Enough for a reply that repeats the largest input.
const MAX_OUTPUT_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 16 << 10;

pub(crate) struct Ended {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: Tail,
}

/// The output of a program that has succeeded, or else what it has complained of.
pub async fn output_of(
    sandbox: &dyn Sandbox,
    program: Program,
    input: &[u8],
    limit: Duration,
) -> Result<String, String> {
    let Ended { code, stdout, stderr } = run(sandbox, program, input, limit).await?;
    match stderr.text() {
        _ if code == 0 => Ok(stdout),
        said if said.is_empty() => Err(format!("it exited with {code}")),
        said => Err(said.replace('\n', "; ")),
    }
}

/// The error says why it gave no exit code.
pub(crate) async fn run(
    sandbox: &dyn Sandbox,
    program: Program,
    input: &[u8],
    limit: Duration,
) -> Result<Ended, String> {
    let log = Tail::default();
    let converse = async {
        let Process { mut stdin, mut stdout, mut stderr, mut exit } = sandbox.start(program).await?;
        let feed = async move {
            // A hook need not read its input.
            stdin.write_all(input).await.ok();
            drop(stdin);
            pending::<()>().await;
        };
        let mut output = Vec::new();
        let mut keep = |bytes: &[u8]| {
            output.extend_from_slice(&bytes[..bytes.len().min(MAX_OUTPUT_BYTES - output.len())]);
        };
        let code = tokio::select! {
            code = &mut exit => code?,
            _ = async { tokio::join!(feed, collect(&mut stdout, &mut keep), collect(&mut stderr, |bytes| log.push(bytes))) } => exit.await?,
        };
        let is_held_open = [drain(stdout, keep), drain(stderr, |bytes| log.push(bytes))];
        // What the hook has left running must not be killed by a closed pipe, nor blocked by a full one.
        for pipe in is_held_open.into_iter().flatten() {
            tokio::spawn(Tail::default().follow(pipe));
        }
        Ok(Ended { code, stdout: String::from_utf8_lossy(&output).into_owned(), stderr: log.clone() })
    };
    timeout(limit, converse)
        .await
        .unwrap_or_else(|_| Err(log.after(&format!("it timed out after {} s", limit.as_secs_f64()))))
}

async fn collect(pipe: &mut pipe::Receiver, mut keep: impl FnMut(&[u8])) {
    let mut buffer = Vec::with_capacity(READ_BYTES);
    while let Ok(1..) = pipe.read_buf(&mut buffer).await {
        keep(&buffer);
        buffer.clear();
    }
}

/// Takes what is in the pipe now, whether or not the runtime has noticed it. Gives the pipe back if it is still open.
fn drain(pipe: pipe::Receiver, mut keep: impl FnMut(&[u8])) -> Option<pipe::Receiver> {
    let (mut file, mut buffer) = (std::fs::File::from(pipe.into_nonblocking_fd().ok()?), [0; READ_BYTES]);
    // A pipe holds at most 1 MiB, so anything more is from a survivor.
    for _ in 0..(1 << 20) / READ_BYTES {
        match std::io::Read::read(&mut file, &mut buffer) {
            Ok(0) => return None,
            Ok(count) => keep(&buffer[..count]),
            Err(_) => break,
        }
    }
    pipe::Receiver::from_file_unchecked(file).ok()
}
