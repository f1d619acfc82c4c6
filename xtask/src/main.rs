//! Development tasks: `cargo xtask ci`, `bench` and `chaos`.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check formatting, lints, docs and dependencies, then run the tests
    Ci {
        /// Suites to run as well, separated by commas. `docs/testing.md` lists them
        #[arg(long, default_value = "")]
        suites: String,
    },
    /// Time the release binaries
    Bench {
        /// Only the sections whose names start like these. `docs/performance.md` lists them
        sections: Vec<String>,
    },
    /// Make calls while things break, and check that none ran twice and nothing was lost
    #[command(disable_help_flag = true)]
    Chaos {
        #[arg(allow_hyphen_values = true)]
        flags: Vec<String>,
    },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Ci { suites } => {
            run(cargo("fmt --all --check"))?;
            run(cargo("fmt --check --manifest-path docs/examples/postgres-worker/Cargo.toml"))?;
            run(cargo("clippy --locked --workspace --all-targets --all-features -- -D warnings"))?;
            let mut doc = cargo("doc --locked --workspace --no-deps --all-features");
            doc.env("RUSTDOCFLAGS", "-D warnings");
            run(doc)?;
            // Advisories need a download and change by the day, so they do not gate a commit.
            run(cargo("deny --locked check bans licenses sources")).context("is cargo-deny installed?")?;
            let mut test = cargo("test --locked --workspace --features");
            test.arg(suites);
            run(test)
        }
        Task::Bench { sections } => run_released("bench", sections),
        Task::Chaos { flags } => run_released("chaos", flags),
    }
}

/// Built for the whole workspace, a program lands beside the binaries that it drives.
fn run_released(name: &str, args: Vec<String>) -> anyhow::Result<()> {
    run(cargo("build --release --workspace --bins"))?;
    let mut program = Command::new(std::env::current_exe()?.with_file_name("../release").join(name));
    program.args(args);
    run(program)
}

fn cargo(args: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(args.split(' '));
    cargo
}

fn run(mut command: Command) -> anyhow::Result<()> {
    let status = command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).status();
    ensure!(status.with_context(|| format!("could not run {command:?}"))?.success(), "{command:?} failed");
    Ok(())
}
