//! Taking and showing timings.

use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Those of the table that is being printed.
static COLUMNS: Mutex<String> = Mutex::new(String::new());

pub(crate) fn show_heading(name: &str) {
    println!("\n## {name}");
    COLUMNS.lock().unwrap().clear();
}

/// Prints a row, under a new header if its columns are not those of the last.
pub(crate) fn show_row(columns: &[&str], cells: &[String]) {
    let (header, mut last) = (columns.join(" | "), COLUMNS.lock().unwrap());
    if header != *last {
        println!("\n| {header} |\n|---|{}", "--:|".repeat(columns.len() - 1));
        *last = header;
    }
    println!("| {} |", cells.join(" | "));
}

/// Three significant digits, or all of those before the point.
pub(crate) fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0].into_iter().filter(|bound| value < *bound).count();
    format!("{value:.decimals$}")
}

#[derive(Default)]
pub(crate) struct Samples(Vec<Duration>);

impl Samples {
    pub(crate) fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let result = work();
        self.0.push(began.elapsed());
        result
    }

    pub(crate) fn add(&mut self, sample: Duration) {
        self.0.push(sample);
    }

    pub(crate) fn milliseconds(&self, percentile: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort();
        sorted[(sorted.len() * percentile / 100).min(sorted.len() - 1)].as_secs_f64() * 1000.0
    }

    /// Prints a row of the table.
    pub(crate) fn show(&self, work: &str, floor_name: &str, floor: &Self) {
        let (ours, floor) = (self.milliseconds(50), floor.milliseconds(50));
        let [ours, slowest, ratio, floor] = [ours, self.milliseconds(99), ours / floor, floor].map(figure);
        show_row(
            &["Work", "p50 ms", "p99 ms", "Floor", "p50 ms", "Ratio"],
            &[work.to_owned(), ours, slowest, floor_name.to_owned(), floor, ratio],
        );
    }
}

/// How to space the runs of a comparison.
#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    pub(crate) rounds: usize,
    pub(crate) in_a_row: usize,
    pub(crate) pause: Duration,
}

impl Schedule {
    pub(crate) const fn alternating(rounds: usize) -> Self {
        Self { rounds, in_a_row: 1, pause: Duration::ZERO }
    }

    /// Times all in turns, so that a change in the machine's load hits each. The first round only warms up.
    pub(crate) fn race<const N: usize>(self, mut works: [&mut dyn FnMut(); N]) -> [Samples; N] {
        let mut samples = [(); N].map(|()| Samples::default());
        for round in 0..=self.rounds {
            for (samples, work) in samples.iter_mut().zip(&mut works) {
                for _ in 0..self.in_a_row {
                    std::thread::sleep(self.pause);
                    if round == 0 { work() } else { samples.time(&mut *work) }
                }
            }
        }
        samples
    }

    pub(crate) fn compare(
        self,
        work: &str,
        mut ours: impl FnMut(),
        floor_name: &str,
        mut floor: impl FnMut(),
    ) {
        let [ours, floor] = self.race([&mut ours, &mut floor]);
        ours.show(work, floor_name, &floor);
    }
}

pub(crate) const BACK_TO_BACK: Schedule = Schedule { rounds: 10, in_a_row: 100, pause: Duration::ZERO };
/// As an agent calls: whatever is prepared between calls has had time.
pub(crate) const SPACED: Schedule = Schedule { rounds: 10, in_a_row: 30, pause: Duration::from_millis(5) };
