//! Label sets as sortable text, so that a database index can match requests to workers.
//!
//! A request's labels are stored as one [`LabelSet`]. To find the requests that a worker can serve, the
//! hub walks that index in order, and [`LabelSet::next_subset_after`] lets it jump over every stretch
//! that cannot match. The cost depends on the worker's labels, not on the length of the queue.

use std::collections::BTreeSet;

use crate::Label;

/// Labels in canonical form: sorted, each followed by a newline, repository names in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LabelSet(String);

impl LabelSet {
    /// The canonical form of `labels`.
    pub fn new<'a>(labels: impl IntoIterator<Item = &'a Label>) -> Self {
        let lines: BTreeSet<_> = labels.into_iter().map(line).collect();
        Self(lines.into_iter().collect())
    }

    /// Takes back text that [`as_str`](Self::as_str) gave out.
    pub fn from_stored(text: String) -> Self {
        Self(text)
    }

    /// The text to store. Compare it bytewise.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Each label with its newline, in order.
    pub fn lines(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.split_inclusive('\n')
    }

    /// Whether any label names a repository.
    pub fn has_repo(&self) -> bool {
        self.lines().any(is_repo)
    }

    /// The set without its repositories.
    pub fn without_repos(&self) -> Self {
        Self(self.lines().filter(|line| !is_repo(line)).collect())
    }

    /// Whether a worker with these labels meets one need. A worker with no repository takes any.
    pub fn meets(&self, need: &Label) -> bool {
        self.has_line(&line(need)) || (need.key() == Label::REPO && !self.has_repo())
    }

    /// Whether every label of `other` is in this set.
    pub fn contains(&self, other: &Self) -> bool {
        other.lines().all(|line| self.has_line(line))
    }

    /// The first subset of this set that sorts after `other`.
    pub fn next_subset_after(&self, other: &Self) -> Option<Self> {
        let theirs: Vec<_> = other.lines().collect();
        let shared = theirs.iter().take_while(|line| self.has_line(line)).count();
        // Keep as many of their leading labels as possible, then add the least of ours that sorts later.
        (0..=shared).rev().find_map(|kept| {
            let floor = theirs.get(kept).or(theirs.last()).copied().unwrap_or_default();
            let next = self.lines().find(|line| *line > floor)?;
            Some(Self(theirs[..kept].concat() + next))
        })
    }

    fn has_line(&self, wanted: &str) -> bool {
        self.lines().any(|line| line == wanted)
    }
}

fn line(label: &Label) -> String {
    let text = format!("{label}\n");
    if label.key() == Label::REPO { text.to_lowercase() } else { text }
}

fn is_repo(line: &str) -> bool {
    line.starts_with("repo=")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn labels() -> impl Strategy<Value = Vec<Label>> {
        prop::collection::vec("[ab]{1,2}=[ab]{0,2}".prop_map(|text| text.parse().unwrap()), 0..6)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn the_jump_lands_on_the_very_next_subset(has in labels(), mut needs in labels(), borrowed in 0..4usize) {
            needs.extend(has.iter().take(borrowed).cloned());
            let needs = LabelSet::new(&needs);
            let subsets = (0..1u32 << has.len()).map(|chosen| {
                LabelSet::new(has.iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 == 1).map(|(_, label)| label))
            });
            let expected = subsets.filter(|subset| *subset > needs).min();
            prop_assert_eq!(LabelSet::new(&has).next_subset_after(&needs), expected);
        }
    }
}
