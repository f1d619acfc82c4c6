//! Finding, running and watching programs.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::{eventually, repository};

/// One of the workspace's binaries, as the source is now.
pub fn binary(name: &str) -> PathBuf {
    static DIR: LazyLock<PathBuf> = LazyLock::new(|| {
        let executable = std::env::current_exe().unwrap();
        let dir = executable.parent().unwrap();
        // The benchmark was built together with them. Cargo builds no other package's binaries for a test.
        let Some(dir) = dir.parent().filter(|_| dir.ends_with("deps")) else { return dir.to_owned() };
        let mut cargo = Command::new(env!("CARGO"));
        // With `--examples` the features are those of `cargo test`, so no library is built again.
        cargo.args(["build", "--quiet", "--workspace", "--bins", "--examples"]).current_dir(repository());
        cargo.args(dir.ends_with("release").then_some("--release"));
        for (name, _) in std::env::vars()
            .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
        cargo.succeed();
        dir.to_owned()
    });
    DIR.join(name)
}

/// A program that a suite needs. Its absence fails the test.
#[track_caller]
pub fn require(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("this test needs `{program}` on PATH; see docs/testing.md"))
}

/// A duration for `sleep` that no other process has among its arguments.
pub fn marker() -> String {
    format!("300.{:09}", rand::random_range(0..1_000_000_000u32))
}

/// The live processes that have `word` in an argument. It works across PID namespaces.
pub fn processes_with(word: &str) -> Vec<Pid> {
    let pids =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let has_word = |pid: &i32| {
        fs::read(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|args| String::from_utf8_lossy(&args).contains(word))
    };
    pids.filter(has_word).map(Pid::from_raw).collect()
}

/// How a program ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub trait Run {
    /// Runs to the end.
    fn run(&mut self) -> Ran;
    /// Runs to the end, which must be a success, and gives the output without its last newline.
    fn succeed(&mut self) -> String;
    /// Starts in the background.
    fn start(&mut self) -> Process;
}

impl Run for Command {
    fn run(&mut self) -> Ran {
        let output = self.output().unwrap_or_else(|error| panic!("could not run {self:?}: {error}"));
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ran { code: code(output.status), stdout, stderr }
    }

    #[track_caller]
    fn succeed(&mut self) -> String {
        let ran = self.run();
        assert_eq!(ran.code, 0, "{} failed:\n{}{}", self.get_program().display(), ran.stdout, ran.stderr);
        ran.stdout.trim_end().to_owned()
    }

    fn start(&mut self) -> Process {
        let log = tempfile::NamedTempFile::new().unwrap();
        let append = || Stdio::from(File::options().append(true).open(log.path()).unwrap());
        let child = self
            .stdout(append())
            .stderr(append())
            .spawn()
            .unwrap_or_else(|error| panic!("could not start {self:?}: {error}"));
        Process { child, log, name: Path::new(self.get_program()).file_name().unwrap().display().to_string() }
    }
}

/// A program in the background. Dropping it kills it, and shows its log if the test is failing.
pub struct Process {
    child: Child,
    log: tempfile::NamedTempFile,
    name: String,
}

impl Process {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// Its output and errors so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    /// Waits for a whole line with `words`, and gives the rest of that line.
    #[track_caller]
    pub fn says(&mut self, words: &str) -> String {
        eventually(&format!("{} says {words:?}", self.name), || {
            let has_exited = !self.is_running();
            let rest =
                self.log().split_once(words).and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            assert!(rest.is_some() || !has_exited, "{} exited without saying {words:?}", self.name);
            rest
        })
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> i32 {
        code(eventually(&format!("{} exits", self.name), || self.child.try_wait().unwrap()))
    }

    pub fn kill(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }

    /// The most memory that it has held, in MiB.
    pub fn peak_mebibytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok());
        kibibytes.unwrap() >> 10
    }
}

impl Drop for Process {
    #[expect(clippy::print_stderr, reason = "the test runner shows it with the failure")]
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- the log of {} ends:\n{}",
                self.name,
                lines[lines.len().saturating_sub(8)..].join("\n")
            );
        }
    }
}

fn code(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap()
}
