//! What carries over from one shell call to the next.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::exports;

/// Each bash sets these for itself.
const OWN_VARIABLES: [&str; 3] = ["PWD", "SHLVL", "_"];

/// Linux starts no program with a longer variable, and a larger environment leaves little room for arguments.
const MAX_VARIABLE_BYTES: usize = (128 << 10) - 2;
const MAX_ENVIRONMENT_BYTES: usize = 1 << 20;

/// A working directory and exported variables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct State {
    pub(super) cwd: PathBuf,
    pub(super) variables: BTreeMap<OsString, OsString>,
}

impl State {
    /// Reads what a bash that began in `start` saved. Gives nothing if that is cut short.
    pub(super) fn read(saved: &[u8], start: &Self) -> Option<Self> {
        let [cwd, exported, b""] = saved.split(|byte| *byte == 0).collect::<Vec<_>>()[..] else {
            return None;
        };
        let mut variables = exports::parse(exported)?;
        variables.retain(|name, _| !OWN_VARIABLES.iter().any(|own| name == own));
        // Bash passes on entries that it cannot name, such as exported functions, without listing them.
        let unnameable = start.variables.iter().filter(|(name, _)| {
            !name.as_bytes().iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
        });
        variables.extend(unnameable.map(|(name, value)| (name.clone(), value.clone())));
        let cwd =
            cwd.strip_suffix(b"\n").map_or_else(|| start.cwd.clone(), |cwd| OsStr::from_bytes(cwd).into());
        Some(Self { cwd, variables })
    }

    /// Takes over what one call changed between `start` and `end`, and so keeps what other calls changed meanwhile.
    /// Returns the variables that are too large to carry.
    pub(super) fn merge(&mut self, start: &Self, end: Self) -> Vec<OsString> {
        if end.cwd != start.cwd {
            self.cwd = end.cwd;
        }
        self.variables
            .retain(|name, _| end.variables.contains_key(name) || !start.variables.contains_key(name));
        let mut total: usize = self.variables.iter().map(|(name, value)| name.len() + value.len()).sum();
        let mut too_large = Vec::new();
        for (name, value) in
            end.variables.into_iter().filter(|(name, value)| start.variables.get(name) != Some(value))
        {
            let (old, new) =
                (self.variables.get(&name).map_or(0, |old| name.len() + old.len()), name.len() + value.len());
            if new > MAX_VARIABLE_BYTES || total - old + new > MAX_ENVIRONMENT_BYTES {
                too_large.push(name);
            } else {
                total = total - old + new;
                self.variables.insert(name, value);
            }
        }
        too_large
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(cwd: &str, variables: &[(&str, &str)]) -> State {
        State {
            cwd: cwd.into(),
            variables: variables.iter().map(|(name, value)| (name.into(), value.into())).collect(),
        }
    }

    #[test]
    fn calls_that_overlap_keep_each_others_changes() {
        let start = state("/a", &[("KEPT", "1"), ("DROPPED", "1")]);
        let mut shared = start.clone();
        shared.merge(&start, state("/b", &[("KEPT", "2"), ("DROPPED", "1")]));
        shared.merge(&start, state("/a", &[("KEPT", "1"), ("ADDED", "1")]));
        assert_eq!(shared, state("/b", &[("KEPT", "2"), ("ADDED", "1")]));
    }

    #[test]
    fn no_input_makes_it_panic_or_crawl() {
        let saved = "/app\n\0declare -x A=\"b\\\"c\"\ndeclare -x D=$'e\\n\\303\\xa9'\ndeclare -ax F=([0]=\"g\")\ndeclare -x H\n\0";
        assert!(State::read(saved.as_bytes(), &state("/", &[])).is_some());
        paddock_fuzz::bytes(&[saved], |bytes| State::read(bytes, &state("/", &[])));
    }
}
