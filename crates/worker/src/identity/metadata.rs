//! An agent's metadata as a tree of text.

use std::collections::{BTreeMap, BTreeSet};

/// A key's value, or the names below a prefix.
pub(super) fn look_up(values: &BTreeMap<String, String>, path: &str) -> Option<String> {
    if let Some(value) = values.get(path) {
        return Some(value.clone());
    }
    let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
    let children: BTreeSet<_> =
        values.keys().filter_map(|key| key.strip_prefix(&prefix)?.split_inclusive('/').next()).collect();
    (!children.is_empty()).then(|| children.into_iter().flat_map(|child| [child, "\n"]).collect())
}
