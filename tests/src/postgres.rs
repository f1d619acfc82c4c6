//! A PostgreSQL server of the test's own, on loopback.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;
use nix::unistd::{User, geteuid};
use tempfile::TempDir;

use crate::{Process, Run, eventually, require, until};

pub struct Postgres {
    pub url: String,
    server: Process,
    /// Starts it again.
    command: Command,
    _dir: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        // PostgreSQL refuses to run as root.
        let user = geteuid().is_root().then(|| {
            User::from_name("nobody").unwrap().expect("as root, this suite needs the user `nobody`")
        });
        chown(dir.path(), user.as_ref().map(|user| user.uid.as_raw()), None).unwrap();
        let command = |name: &str| {
            let mut command = Command::new(program(name));
            if let Some(user) = &user {
                command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
            }
            command.current_dir("/").arg("-D").arg(dir.path());
            command
        };
        fs::set_permissions(dir.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
        command("initdb")
            .args(["--no-sync", "--auth=trust", "--username=paddock", "--encoding=UTF8", "--locale=C"])
            .succeed();

        // It cannot pick a port itself, and another test may take the one that was free.
        let (server, port, command) = eventually("PostgreSQL has a port", || {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
            let mut command = command("postgres");
            command.args(["-h", "127.0.0.1", "-k", "", "-F", "-p", &port, "-c", "shared_buffers=16MB"]);
            Some((try_start(&mut command)?, port, command))
        });
        Self {
            url: format!("postgres://paddock:test-password@127.0.0.1:{port}/postgres?sslmode=disable"),
            server,
            command,
            _dir: dir,
        }
    }

    /// Stops it without letting it finish anything, and starts it again.
    pub fn crash_and_restart(&mut self) {
        self.server.signal(Signal::SIGQUIT);
        self.server.exit_code();
        self.server = eventually("PostgreSQL is back", || try_start(&mut self.command));
    }
}

fn try_start(command: &mut Command) -> Option<Process> {
    let mut server = command.start();
    until("PostgreSQL starts or fails", || {
        !server.is_running() || server.log().contains("ready to accept connections")
    });
    server.is_running().then_some(server)
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.server.signal(Signal::SIGQUIT);
        self.server.exit_code();
    }
}

/// Debian keeps the server's programs off PATH.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|version| version.path().join("bin").join(name))
        .filter(|path| path.is_file())
        .max()
        .unwrap_or_else(|| require(name))
}
