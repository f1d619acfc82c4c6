//! Short runs of `cargo xtask chaos`.

use paddock_tests::chaos::{Trial, run};

const SHORT: Trial = Trial { seed: 1, calls: 600, faults: 15, replicas: 0, without_deduplication: false };

#[test]
fn no_call_runs_twice_and_nothing_is_lost() {
    let verdict = run(&SHORT);
    assert!(verdict.violations.is_empty(), "{:#?}\n{}", verdict.violations, verdict.summary);
}

#[cfg(feature = "postgres")]
#[test]
fn nor_on_three_replicas() {
    let verdict = run(&Trial { replicas: 3, ..SHORT });
    assert!(verdict.violations.is_empty(), "{:#?}\n{}", verdict.violations, verdict.summary);
}

#[test]
fn the_checker_notices_when_hub_and_workers_do_not_deduplicate() {
    let verdict = run(&Trial { without_deduplication: true, ..SHORT });
    assert!(verdict.violations.iter().any(|violation| violation.ends_with("times")), "{}", verdict.summary);
}
