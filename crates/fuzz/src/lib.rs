//! Feeds a parser damaged copies of good input, arbitrary bytes and long runs. It must neither panic nor crawl.
//!
//! ```
//! paddock_fuzz::text(&["12", "-7"], |text| text.parse::<i8>());
//! ```

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const CASES: usize = 3000;
/// One case in this many has a piece repeated to [`LONG_BYTES`], which shows deep recursion and runaway searches.
const LONG_EVERY: usize = 100;
const LONG_BYTES: usize = 64 << 10;
/// For one input. It is long because a loaded machine is slow.
const PATIENCE: Duration = Duration::from_secs(20);

const TROUBLE: &[&str] = &[
    "\0",
    "\n",
    "\r\n",
    "\t",
    " ",
    "\"",
    "'",
    "\\",
    "/",
    "..",
    ":",
    "=",
    "@",
    "#",
    "%",
    "-",
    ",",
    "*",
    "$",
    "[",
    "]",
    "{",
    "}",
    "é",
    "İ",
    "\u{feff}",
    "\u{1f40e}",
    "null",
    "-1",
    "1e999",
    "9223372036854775807",
    "-9223372036854775808",
];

/// Runs `parse` on input that is made from `samples`. The same samples give the same input.
pub fn bytes<T>(samples: &[impl AsRef<[u8]>], parse: impl Fn(&[u8]) -> T + Send + 'static) {
    let mut random = StdRng::seed_from_u64(1);
    let ((ask, inputs), (answer, answers)) = (channel::<Vec<u8>>(), channel());
    thread::spawn(move || {
        inputs
            .into_iter()
            .try_for_each(|input| answer.send(catch_unwind(AssertUnwindSafe(|| drop(parse(&input)))).is_ok()))
    });
    for case in 0..CASES {
        let mut input = samples[case % samples.len()].as_ref().to_vec();
        for _ in 0..random.random_range(0..5) {
            damage(&mut input, &mut random);
        }
        if random.random_range(0..LONG_EVERY) == 0 {
            let range = piece(&input, &mut random);
            let run = input[range.clone()].repeat(LONG_BYTES / range.len().max(1));
            input.splice(range, run);
        }
        let shown = input[..input.len().min(300)].escape_ascii().to_string();
        ask.send(input).expect("the parser's thread lives as long as this");
        match answers.recv_timeout(PATIENCE) {
            Ok(true) => {}
            Err(RecvTimeoutError::Timeout) => panic!("the parser does not finish with case {case}: {shown}"),
            _ => panic!("the parser panics on case {case}: {shown}"),
        }
    }
}

/// The same for a parser of text.
pub fn text<T>(samples: &[&str], parse: impl Fn(&str) -> T + Send + 'static) {
    bytes(samples, move |input| parse(&String::from_utf8_lossy(input)));
}

fn damage(input: &mut Vec<u8>, random: &mut StdRng) {
    let mut range = piece(input, random);
    let with = match random.random_range(0..10) {
        0 => return input.truncate(range.start),
        1 => Vec::new(),
        2 => input[piece(input, random)].to_vec(),
        3 => range.clone().map(|_| random.random()).collect(),
        4 => {
            range.end = input.len();
            (0..random.random_range(0..64)).map(|_| random.random()).collect()
        }
        kind => {
            range.end = if kind < 8 { range.start } else { range.end };
            TROUBLE.choose(random).map(|text| text.as_bytes().to_vec()).unwrap_or_default()
        }
    };
    input.splice(range, with);
}

fn piece(input: &[u8], random: &mut StdRng) -> std::ops::Range<usize> {
    let start = random.random_range(0..=input.len());
    start..input.len().min(start + random.random_range(1..=8))
}

#[cfg(test)]
mod tests {
    #[test]
    #[should_panic(expected = "the parser panics")]
    fn a_parser_that_cuts_through_a_character_is_caught() {
        super::text(&["key=value"], |text| text[..text.len().min(3)].len());
    }
}
