//! Starting a worker as different users, on kernels that seem to lack things.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::unistd::geteuid;

use crate::{Hub, Process, Ran, Run, binary};

/// Has no entry in the password database, like the user of a restricted Pod.
const ORDINARY_USER: u32 = 54_321;

/// One kind of machine that a worker may find itself on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Setting {
    /// The system calls that fail there, as `fixture without` names them.
    pub without: Option<&'static str>,
    /// Whether root hands over to an ordinary user.
    pub drops_root: bool,
}

impl Setting {
    /// As on stock Ubuntu 24.04 and in a restricted Pod.
    pub const BASE: Self = Self { without: Some("namespaces"), drops_root: false };

    /// The best tier and the base, each as this user and, if that is root, as an ordinary one.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::users().flat_map(|user| [user, Self { without: Self::BASE.without, ..user }])
    }

    /// This user and, if that is root, an ordinary one.
    pub fn users() -> impl Iterator<Item = Self> {
        [false, true]
            .into_iter()
            .filter(|drops_root| !drops_root || geteuid().is_root())
            .map(|drops_root| Self { without: None, drops_root })
    }
}

pub struct WorkerCommand<'a> {
    hub: &'a Hub,
    setting: Setting,
    args: Vec<OsString>,
    env: Vec<(String, OsString)>,
    pool: Option<String>,
    root: PathBuf,
}

impl<'a> WorkerCommand<'a> {
    pub(crate) fn new(hub: &'a Hub) -> Self {
        Self {
            hub,
            setting: Setting::default(),
            args: Vec::new(),
            env: Vec::new(),
            pool: Some("default".into()),
            root: hub.path("work"),
        }
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// `None` makes a personal worker.
    pub fn pool(self, pool: Option<&str>) -> Self {
        Self { pool: pool.map(str::to_owned), ..self }
    }

    /// Serves another directory of the stage, which is made if need be.
    pub fn root(self, name: &str) -> Self {
        fs::create_dir_all(self.hub.path(name)).unwrap();
        Self { root: self.hub.path(name), ..self }
    }

    #[expect(clippy::print_stderr, reason = "the test runner shows it with a failure")]
    pub fn setting(self, setting: Setting) -> Self {
        eprintln!("with {setting:?}");
        Self { setting, ..self }
    }

    /// Starts it, and waits until it has connected.
    #[track_caller]
    pub fn start(self) -> Process {
        let mut worker = self.command("start").start();
        worker.says("connected to");
        worker
    }

    /// Runs `start`, which is expected to end by itself.
    pub fn run(self) -> Ran {
        self.command("start").run()
    }

    pub fn command(self, action: &str) -> Command {
        let Self { hub, setting, .. } = self;
        let program = |name| if setting.drops_root { hub.reachable_binary(name) } else { binary(name) };
        let mut command = hub.client(program(if setting.without.is_some() { "fixture" } else { "worker" }));
        if let Some(without) = setting.without {
            command.args(["without", without]).arg(program("worker"));
        }
        if setting.drops_root {
            let owner = format!("{ORDINARY_USER}:{ORDINARY_USER}");
            let own = fs::read_dir(hub.path(""))
                .unwrap()
                .map(|entry| entry.unwrap().path())
                .filter(|path| !path.ends_with("hub") && !path.ends_with("bin"));
            Command::new("chown").args(["-hR", &owner]).args(own).succeed();
            command
                .uid(ORDINARY_USER)
                .gid(ORDINARY_USER)
                .env("PATH", "/usr/local/bin:/usr/bin:/bin")
                .env_remove("RUSTUP_HOME");
        }
        command.args(self.pool.iter().flat_map(|pool| ["--pool", pool])).arg("--worker-dir").arg(self.root);
        command.args(self.args).envs(self.env).arg(action);
        command
    }
}

impl Hub {
    /// One of the workspace's binaries, at a path in the stage that any user can reach.
    pub fn reachable_binary(&self, name: &str) -> PathBuf {
        let path = self.path("bin").join(name);
        fs::create_dir_all(self.path("bin")).unwrap();
        if !path.exists() && fs::hard_link(binary(name), &path).is_err() {
            Command::new("cp").arg(binary(name)).arg(&path).succeed();
        }
        path
    }
}
