//! Finding any of many secrets in text, without looking at most of its bytes.
//!
//! Every secret is at least so long that it covers one of the places that are sampled, with four bytes. A table says
//! at which offsets of any secret those four bytes occur, and only there is a secret looked for.

use std::ops::Range;

const GRAM: usize = 4;
const TABLE_BITS: u32 = 16;
/// A bit for each slot of a larger table, which stays in the fastest cache and rules out nearly every sample.
const SIEVE_BITS: u32 = 17;
const SIEVE_WORDS: usize = 1 << SIEVE_BITS >> 6;
/// One bit for each offset.
type Offsets = u16;

pub(super) struct Finder {
    /// In order.
    secrets: Vec<String>,
    sieve: Box<[u64; SIEVE_WORDS]>,
    table: Box<[Offsets]>,
    stride: usize,
    longest: usize,
}

impl Finder {
    /// There must be a secret, and none shorter than four bytes.
    pub(super) fn new(mut secrets: Vec<String>) -> Self {
        secrets.sort();
        secrets.dedup();
        let lengths = || secrets.iter().map(String::len);
        let stride = (lengths().min().unwrap_or(GRAM) + 1 - GRAM).min(Offsets::BITS as usize);
        let mut sieve = Box::new([0; SIEVE_WORDS]);
        let mut table = vec![0; 1 << TABLE_BITS].into_boxed_slice();
        for (offset, gram) in
            secrets.iter().flat_map(|secret| secret.as_bytes().windows(GRAM).take(stride).enumerate())
        {
            let (word, bit) = hole(gram);
            sieve[word] |= bit;
            table[slot(gram)] |= 1 << offset;
        }
        Self { longest: lengths().max().unwrap_or(0), sieve, table, stride, secrets }
    }

    pub(super) fn secrets(&self) -> &[String] {
        &self.secrets
    }

    /// From left to right, and of those that start together the longest.
    pub(super) fn find_all(&self, bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let at = |start| Some(start..start + self.longest_at_start_of(&bytes[start..])?);
        std::iter::successors(self.first(bytes, 0, at), move |last| self.first(bytes, last.end, at))
    }

    /// The first place at or after `from` where a secret may begin and run past the end.
    pub(super) fn unfinished(&self, bytes: &[u8], from: usize) -> usize {
        let could_go_on = |start: usize| {
            let next = self.secrets.partition_point(|secret| secret.as_bytes() <= &bytes[start..]);
            self.secrets
                .get(next)
                .is_some_and(|secret| secret.as_bytes().starts_with(&bytes[start..]))
                .then_some(start)
        };
        let from = from.max((bytes.len() + 1).saturating_sub(self.longest));
        let unsampled = from.max(bytes.len().saturating_sub(self.stride + GRAM));
        let sampled = self.first(bytes, from, could_go_on).filter(|start| *start < unsampled);
        sampled.or_else(|| (unsampled..bytes.len()).find_map(could_go_on)).unwrap_or(bytes.len())
    }

    /// The first sample from this one on that gets through the sieve.
    fn sift(&self, bytes: &[u8], mut sample: usize) -> Option<usize> {
        let (sieve, stride) = (&*self.sieve, self.stride);
        let passes = |gram: &[u8]| {
            let (word, bit) = hole(gram);
            sieve[word] & bit != 0
        };
        // Four at a time, with one branch.
        while let Some(block) = bytes.get(sample..sample + 3 * stride + GRAM) {
            if (0..4).fold(false, |any, index| any | passes(&block[index * stride..index * stride + GRAM])) {
                break;
            }
            sample += 4 * stride;
        }
        while !passes(bytes.get(sample..sample + GRAM)?) {
            sample += stride;
        }
        Some(sample)
    }

    fn longest_at_start_of(&self, mut bytes: &[u8]) -> Option<usize> {
        loop {
            let nearest = self.secrets[..self.secrets.partition_point(|secret| secret.as_bytes() <= bytes)]
                .last()?
                .as_bytes();
            if bytes.starts_with(nearest) {
                return Some(nearest.len());
            }
            // Any secret that the bytes do start with is a start of that one too.
            bytes = &bytes[..nearest.iter().zip(bytes).take_while(|(one, other)| one == other).count()];
        }
    }

    /// What `check` first makes of a place, at or after `from`, where the table lets a secret start.
    fn first<T>(&self, bytes: &[u8], from: usize, check: impl Fn(usize) -> Option<T>) -> Option<T> {
        let mut sample = from + self.stride - 1;
        while let Some(found) = self.sift(bytes, sample) {
            sample = found;
            let mut offsets = self.table[slot(&bytes[sample..])];
            while let Some(offset) = offsets.checked_ilog2() {
                if let Some(found) = check(sample - offset as usize) {
                    return Some(found);
                }
                offsets ^= 1 << offset;
            }
            sample += self.stride;
        }
        None
    }
}

fn hash(gram: &[u8], factor: u32, bits: u32) -> usize {
    (u32::from_le_bytes([gram[0], gram[1], gram[2], gram[3]]).wrapping_mul(factor) >> (u32::BITS - bits))
        as usize
}

fn slot(gram: &[u8]) -> usize {
    hash(gram, 0x9e37_79b1, TABLE_BITS)
}

fn hole(gram: &[u8]) -> (usize, u64) {
    let place = hash(gram, 0x85eb_ca6b, SIEVE_BITS);
    (place / 64, 1 << (place % 64))
}

#[cfg(test)]
mod tests {
    use aho_corasick::{AhoCorasick, MatchKind};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 1000, ..Default::default() })]

        #[test]
        fn it_finds_what_a_plain_search_does(secrets in prop::collection::vec("[ab]{6,30}", 1..5), pieces in prop::collection::vec((0..5usize, 0..40usize, "[ab]{0,3}"), 0..8)) {
            let text: String = pieces.iter().flat_map(|(which, length, between)| {
                let secret = &secrets[which % secrets.len()];
                [between, &secret[..secret.len().min(*length)]]
            }).collect();
            let (finder, plain) = (Finder::new(secrets.clone()), AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&secrets).unwrap());
            prop_assert!(finder.find_all(text.as_bytes()).eq(plain.find_iter(&text).map(|found| found.range())));
            let is_unfinished = |start: &usize| secrets.iter().any(|secret| secret.len() > text.len() - start && secret.starts_with(&text[*start..]));
            prop_assert_eq!(finder.unfinished(text.as_bytes(), 0), (0..text.len()).find(is_unfinished).unwrap_or(text.len()));
        }
    }
}
