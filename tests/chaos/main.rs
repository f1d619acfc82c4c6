//! `cargo xtask chaos`.
#![expect(clippy::print_stdout, reason = "a report")]

use std::process::ExitCode;

use clap::Parser;
use paddock_tests::chaos::{Trial, run};

fn main() -> ExitCode {
    let verdict = run(&Trial::parse());
    println!("{}", verdict.summary);
    for violation in verdict.violations.iter().take(20) {
        println!("violation: {violation}");
    }
    println!("violations: {}", verdict.violations.len());
    u8::from(!verdict.violations.is_empty()).into()
}
