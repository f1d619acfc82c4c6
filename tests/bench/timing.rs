//! Taking and showing timings.

use std::time::{Duration, Instant};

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
        println!(
            "| {work} | {ours:.2} | {:.2} | {floor_name} | {floor:.2} | {:.2} |",
            self.milliseconds(99),
            ours / floor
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

    /// Times both in turns, so that a change in the machine's load hits both. The first round only warms up.
    pub(crate) fn compare(
        self,
        work: &str,
        mut ours: impl FnMut(),
        floor_name: &str,
        mut floor: impl FnMut(),
    ) {
        let mut samples = [Samples::default(), Samples::default()];
        for round in 0..=self.rounds {
            for (samples, work) in samples.iter_mut().zip([&mut ours as &mut dyn FnMut(), &mut floor]) {
                for _ in 0..self.in_a_row {
                    std::thread::sleep(self.pause);
                    if round == 0 { work() } else { samples.time(&mut *work) }
                }
            }
        }
        samples[0].show(work, floor_name, &samples[1]);
    }
}
