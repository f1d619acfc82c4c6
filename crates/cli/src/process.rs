//! Setting up the process: its arguments, its log, its signals, and its duties as process 1.

use std::env;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Command, exit};

use clap::Parser;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};

const SECRET_FLAGS: [&str; 3] = ["--api-key", "--auth-token", "--database-url"];

/// Like [`try_parse_args`], but exits if the arguments are wrong.
pub fn parse_args<T: Parser>() -> T {
    try_parse_args().unwrap_or_else(|error| error.exit())
}

/// Parses the arguments, and hides this process's secrets from other processes of the same user.
///
/// As process 1 of a container it runs the real work as a child, and only reaps orphans and passes signals on.
pub fn try_parse_args<T: Parser>() -> Result<T, clap::Error> {
    let args: Vec<OsString> = env::args_os().collect();
    #[cfg(target_os = "linux")]
    {
        hide_secret_arguments(&args).ok();
        nix::sys::prctl::set_dumpable(false).ok();
    }
    let parsed = T::try_parse_from(&args)?;
    if std::process::id() == 1
        && let Ok(child) = Command::new("/proc/self/exe").args(&args[1..]).spawn()
    {
        be_init(Pid::from_raw(child.id().cast_signed()));
    }
    Ok(parsed)
}

/// Keeps glibc from giving large buffers back to the kernel as soon as they are freed.
///
/// Streams and large results would pay for fresh pages each time, which more than doubles their cost. glibc keeps up
/// to twice the largest block that it has seen freed; see `M_MMAP_THRESHOLD` in mallopt(3).
pub fn reuse_freed_memory() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(8 << 20)));
}

/// Completes at the first SIGINT, SIGTERM or SIGHUP, with that signal's number. A second SIGINT or SIGTERM exits at once.
///
/// Signals are caught from this call on, not from the first poll.
pub fn stop_signal() -> io::Result<impl Future<Output = u8> + Send + use<>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Under `nohup`, a hang-up is to be ignored.
    let mut hang_up = (!is_ignored(Signal::SIGHUP)).then(|| signal(SignalKind::hangup())).transpose()?;
    Ok(async move {
        let number = tokio::select! {
            _ = interrupt.recv() => 2,
            _ = terminate.recv() => 15,
            Some(()) = async { hang_up.as_mut()?.recv().await } => 1,
        };
        tokio::spawn(async move {
            // A process group that is signalled may get the same signal again from a wrapper.
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            if let (Ok(mut interrupt), Ok(mut terminate)) =
                (signal(SignalKind::interrupt()), signal(SignalKind::terminate()))
            {
                exit(tokio::select! { _ = interrupt.recv() => 130, _ = terminate.recv() => 143 });
            }
        });
        number
    })
}

/// Where Paddock keeps its data unless told otherwise.
pub fn data_home() -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(absolute("XDG_DATA_HOME").or_else(|| Some(absolute("HOME")?.join(".local/share")))?.join("paddock"))
}

fn is_ignored(signal: Signal) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask >> (signal as u32 - 1) & 1 == 1)
}

/// Anyone can read a process's arguments, so a secret among them is overwritten where the kernel shows them from.
#[cfg(target_os = "linux")]
fn hide_secret_arguments(args: &[OsString]) -> io::Result<()> {
    use std::os::unix::fs::FileExt;
    const ARGUMENTS_START_FIELD: usize = 45;

    let (mut offset, mut follows_flag) = (0, false);
    // What follows `--` is a command's own.
    for arg in args.iter().take_while(|arg| *arg != "--") {
        let inline = SECRET_FLAGS
            .iter()
            .find(|flag| arg.as_encoded_bytes().starts_with(format!("{flag}=").as_bytes()));
        if let Some(kept) = inline.map(|flag| flag.len() + 1).or(follows_flag.then_some(0)) {
            let about_self = std::fs::read_to_string("/proc/self/stat")?;
            let field = about_self
                .rsplit(')')
                .next()
                .and_then(|fields| fields.split_whitespace().nth(ARGUMENTS_START_FIELD));
            let start: u64 = field.and_then(|field| field.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
            let memory = std::fs::File::options().write(true).open("/proc/self/mem")?;
            memory.write_all_at(&vec![b'x'; arg.len() - kept], start + (offset + kept) as u64)?;
        }
        follows_flag = SECRET_FLAGS.iter().any(|flag| arg == flag);
        offset += arg.len() + 1;
    }
    Ok(())
}

fn be_init(child: Pid) -> ! {
    let signals = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]);
    signals.thread_block().ok();
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, code)) if pid == child => exit(code),
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == child => exit(128 + signal as i32),
            Ok(WaitStatus::StillAlive) => {
                if let Ok(signal @ (Signal::SIGHUP | Signal::SIGINT | Signal::SIGTERM)) = signals.wait() {
                    kill(child, signal).ok();
                }
            }
            Err(nix::errno::Errno::ECHILD) => exit(1),
            _ => {}
        }
    }
}
