//! Flow control for one stream, which also makes it safe to resume.

use bytes::Bytes;

use super::Data;

/// How far a sender may run ahead of what its receiver has used.
pub const WINDOW: u64 = 4 << 20;

/// A sender's view of one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    sent: u64,
    credited: u64,
}

impl Window {
    /// A stream that begins or resumes at `offset`.
    pub fn at(offset: u64) -> Self {
        Self { sent: offset, credited: offset }
    }

    /// Where the next bytes belong.
    pub fn sent(self) -> u64 {
        self.sent
    }

    /// The first byte that may have to be sent again.
    pub fn credited(self) -> u64 {
        self.credited
    }

    /// Whether another chunk may be sent now.
    pub fn is_open(self) -> bool {
        self.sent - self.credited < WINDOW
    }

    /// Wraps the stream's next bytes.
    pub fn send(&mut self, stream: u64, bytes: Bytes) -> Data {
        let offset = self.sent;
        self.sent += bytes.len() as u64;
        Data { stream, offset, bytes }
    }

    /// Takes a credit. One that is stale, or for bytes never sent, grants nothing extra.
    pub fn credit(&mut self, offset: u64) {
        self.credited = offset.clamp(self.credited, self.sent);
    }
}

/// The part of `data` that a receiver with `received` bytes has not had. `None` if some are missing between.
pub fn unseen(received: u64, data: &Data) -> Option<Bytes> {
    let repeated = usize::try_from(received.checked_sub(data.offset)?).ok()?;
    Some(data.bytes.slice(repeated.min(data.bytes.len())..))
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;

    #[derive(Clone, Debug)]
    enum Step {
        Send(usize),
        Deliver,
        Credit,
        Reconnect,
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            (1..9usize).prop_map(Step::Send),
            Just(Step::Deliver),
            Just(Step::Credit),
            Just(Step::Reconnect)
        ]
    }

    #[test]
    fn a_full_window_opens_only_for_real_credit() {
        let mut window = Window::at(10);
        window.send(0, vec![0; usize::try_from(WINDOW).unwrap()].into());
        window.credit(3);
        assert!(!window.is_open());
        window.credit(u64::MAX);
        assert_eq!(window, Window::at(10 + WINDOW));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn lost_links_leave_no_gap_and_no_repeat(steps in prop::collection::vec(step(), 0..200)) {
            let source: Bytes = (0..=255).cycle().take(2000).collect();
            let (mut window, mut wire, mut received) = (Window::at(0), VecDeque::new(), Vec::new());
            for step in steps {
                match step {
                    Step::Send(length) => {
                        let from = usize::try_from(window.sent()).unwrap();
                        wire.push_back(window.send(0, source.slice(from..from + length)));
                    }
                    Step::Deliver => {
                        if let Some(data) = wire.pop_front() {
                            received.extend(unseen(received.len() as u64, &data).expect("no gap"));
                        }
                    }
                    Step::Credit => window.credit(received.len() as u64),
                    Step::Reconnect => {
                        wire.clear();
                        window = Window::at(window.credited());
                    }
                }
                prop_assert_eq!(&received[..], &source[..received.len()]);
            }
        }
    }
}
