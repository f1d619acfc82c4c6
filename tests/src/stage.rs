//! A directory with a home, a workspace and a place outside both.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{Run, binary, processes_with};

/// What programs need from the real environment: where things are installed, and whom to trust.
const INHERITED: &[&str] = &[
    "PATH",
    "PYENV_ROOT",
    "RUSTUP_TOOLCHAIN",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
];

/// The top of this repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub struct Stage {
    dir: TempDir,
}

impl Default for Stage {
    fn default() -> Self {
        let dir = tempfile::Builder::new()
            .prefix("pdk")
            .permissions(fs::Permissions::from_mode(0o755))
            .tempdir()
            .unwrap();
        let stage = Self { dir };
        stage.write(
            "home/.gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
        );
        for name in ["work", "outside"] {
            fs::create_dir(stage.path(name)).unwrap();
        }
        stage
    }
}

impl Stage {
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// The same as text, to put into a command.
    pub fn at(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A file's text, or nothing if it is not there.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Writes an executable shell script, in which `$STAGE` is the stage and `worker` is the real one.
    pub fn script(&self, name: &str, body: &str) -> String {
        let bin = binary("worker").parent().unwrap().display().to_string();
        let draft = self.write(
            &format!("{name}.draft"),
            format!(
                "#!/bin/sh\nSTAGE={} PATH={bin}:$PATH\necho $$ >>$STAGE/pids\n{body}\n",
                self.dir.path().display()
            ),
        );
        // A file that this process has had open for writing may still be open in a child that is being forked.
        Command::new("install").args(["-m", "755"]).arg(draft).arg(self.path(name)).succeed();
        self.at(name)
    }

    /// A program with the stage's home and little else of the real environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        let rustup = std::env::var_os("RUSTUP_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".rustup")));
        command.envs(rustup.map(|dir| ("RUSTUP_HOME", dir))).env("HOME", self.path("home"));
        command.current_dir(self.path("work")).stdin(Stdio::null());
        command
    }

    pub fn paddock<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        let mut command = self.command(binary("paddock"));
        command.args(args);
        command
    }

    /// Runs a script in the workspace, outside any sandbox.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.command("bash").args(["-ec", script]).succeed()
    }

    /// Makes the workspace a checkout with one commit.
    pub fn init_repo(&self) {
        self.sh("git init -q; echo hello >README; echo '*.log' >.gitignore; git add .; git commit -qm 'First commit'");
    }
}

impl Drop for Stage {
    /// Ends what the stage's own scripts have become, unless their ids have since gone to someone else.
    fn drop(&mut self) {
        let ours = processes_with(self.dir.path().to_str().unwrap());
        for pid in self
            .read("pids")
            .lines()
            .filter_map(|line| line.parse().ok().map(Pid::from_raw))
            .filter(|pid| ours.contains(pid))
        {
            kill(pid, Signal::SIGKILL).ok();
        }
    }
}
