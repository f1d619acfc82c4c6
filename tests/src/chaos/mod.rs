//! Calls with visible side effects, made through the real binaries while things break.
//!
//! The seed fixes which faults come after which call. Timing is the machine's, so a run does not repeat exactly.

mod amnesia;
mod caller;
mod checker;
mod fleet;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use rand::SeedableRng;
use rand::rngs::StdRng;

use self::caller::Caller;
use self::fleet::Fleet;
use crate::marker;

const AGENTS: usize = 6;

/// Make calls while things break, and check that none ran twice and nothing was lost
#[derive(Parser)]
#[command(bin_name = "cargo xtask chaos")]
pub struct Trial {
    #[arg(long)]
    pub seed: u64,
    #[arg(long, default_value_t = 10_000)]
    pub calls: usize,
    #[arg(long, default_value_t = 200)]
    pub faults: usize,
    /// Run this many hubs on PostgreSQL, in place of one on SQLite
    #[arg(long, default_value_t = 0)]
    pub replicas: usize,
    /// Make the hub and the workers forget the calls that they have seen, to see that the checker notices
    #[arg(long, conflicts_with = "replicas")]
    pub without_deduplication: bool,
}

pub struct Verdict {
    pub summary: String,
    pub violations: Vec<String>,
}

pub fn run(trial: &Trial) -> Verdict {
    let (mut fleet, mut random, began) =
        (Fleet::start(trial), StdRng::seed_from_u64(trial.seed), Instant::now());
    let caller = Caller {
        api: fleet.api(),
        effects: fleet.effects(),
        marker: marker(),
        forgetful_store: trial.without_deduplication.then(|| fleet.store()),
    };
    let (taken, struck, mut faults) = (AtomicUsize::new(0), AtomicUsize::new(0), BTreeMap::<_, usize>::new());
    let due = |fault: usize| (fault + 1) * trial.calls / (trial.faults + 1);
    let histories: Vec<_> = thread::scope(|scope| {
        let next_call = || {
            // So that the calls last until the final fault has struck.
            while struck.load(Ordering::SeqCst) < trial.faults
                && taken.load(Ordering::SeqCst) > due(struck.load(Ordering::SeqCst) + 1)
            {
                thread::sleep(Duration::from_millis(2));
            }
            Some(taken.fetch_add(1, Ordering::SeqCst)).filter(|number| *number < trial.calls)
        };
        let caller = &caller;
        let agents: Vec<_> = (0..AGENTS).map(|_| scope.spawn(move || caller.drive(next_call))).collect();
        for fault in 0..trial.faults {
            while taken.load(Ordering::SeqCst) < due(fault)
                && !agents.iter().all(thread::ScopedJoinHandle::is_finished)
            {
                thread::sleep(Duration::from_millis(1));
            }
            *faults.entry(fleet.strike(&mut random)).or_default() += 1;
            struck.fetch_add(1, Ordering::SeqCst);
        }
        agents.into_iter().map(|agent| agent.join().unwrap()).collect()
    });

    let mut violations = checker::check_records(&caller, &histories);
    violations.extend(fleet.wind_down(&caller, &histories));
    violations.extend(checker::check_effects(
        &std::fs::read_to_string(&caller.effects).unwrap_or_default(),
        &histories,
    ));
    let mut statuses = BTreeMap::<_, usize>::new();
    for call in histories.iter().flat_map(|history| &history.calls) {
        *statuses.entry(call.status()).or_default() += 1;
    }
    let (retries, seconds) = (
        histories.iter().flat_map(|history| &history.calls).filter(|call| call.tries > 1).count(),
        began.elapsed().as_secs(),
    );
    Verdict {
        summary: format!(
            "calls: {statuses:?}, of which {retries} were sent again\nfaults: {faults:?}\ntime: {seconds} s"
        ),
        violations,
    }
}
