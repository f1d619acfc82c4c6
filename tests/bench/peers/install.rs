//! The peers, at pinned versions, installed once into cargo's target directory.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use paddock_tests::{Run, binary, require};

/// The native program, without npm's launcher.
pub(super) fn codex() -> PathBuf {
    let dir = once("codex-0.177.4", |dir| {
        let flags = ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"];
        Command::new(require("npm")).args(flags).arg(dir).arg("@openai/codex@0.177.4").succeed();
    });
    let (npm_arch, arch) =
        (if cfg!(target_arch = "x86_64") { "x64" } else { "arm64" }, std::env::consts::ARCH);
    dir.join(format!(
        "node_modules/@openai/codex-linux-{npm_arch}/vendor/{arch}-unknown-linux-musl/bin/codex"
    ))
}

pub(super) fn swe_rex() -> PathBuf {
    let dir = once("swe-rex-1.4.0", |dir| {
        Command::new(require("python3")).args(["-m", "venv"]).arg(dir).succeed();
        Command::new(dir.join("bin/pip"))
            .args(["install", "--only-binary=:all:", "swe-rex==1.4.0"])
            .succeed();
    });
    dir.join("bin/swerex-remote")
}

pub(super) fn temporal() -> PathBuf {
    from_conda("temporalio-cli=1.7.0").join("temporal")
}

/// The directory with the `bwrap` that Codex builds its sandbox with.
pub(super) fn bubblewrap() -> PathBuf {
    from_conda("bubblewrap=0.11.1")
}

pub(crate) fn ripgrep() -> PathBuf {
    from_conda("ripgrep=15.2.0").join("rg")
}

fn from_conda(package: &str) -> PathBuf {
    let dir = once(&package.replace('=', "-"), |dir| {
        let flags = ["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"];
        Command::new(require("micromamba")).args(flags).arg(dir).arg(package).succeed();
    });
    dir.join("bin")
}

fn once(name: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let peers = binary("worker").ancestors().nth(2).unwrap().join("peers");
    let (dir, stamp) = (peers.join(name), peers.join(format!("{name}.done")));
    if !stamp.exists() {
        fs::remove_dir_all(&dir).ok();
        fs::create_dir_all(&peers).unwrap();
        install(&dir);
        fs::write(stamp, "").unwrap();
    }
    dir
}
