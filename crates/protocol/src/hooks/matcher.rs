//! Which occasions of an event a hook is for.

use fancy_regex::{Regex, RegexBuilder};

/// A regular expression that is searched for anywhere in its subject. The default matches everything.
#[derive(Clone, Debug, Default)]
pub struct Matcher(Option<Regex>);

impl Matcher {
    pub(super) fn new(pattern: &str) -> Result<Self, fancy_regex::Error> {
        if matches!(pattern.trim(), "" | "*") {
            Ok(Self(None))
        } else {
            // Each line of a script, or of a shell's input, is a command.
            RegexBuilder::new(pattern).multi_line(true).build().map(Some).map(Self)
        }
    }

    /// Whether it matches `subject`, or one of the other names that people know it by.
    pub fn matches(&self, subject: &str, aliases: &[impl AsRef<str>]) -> bool {
        let Some(regex) = &self.0 else { return true };
        // Text that is built to exhaust the matcher must not get past the hook.
        let is_match = |text: &str| regex.is_match(text).unwrap_or(true);
        // "Anything but Read" would otherwise match a read by its alias. It also matches a name that nothing has.
        let is_negated = || is_match("Zqj");
        is_match(subject) || (aliases.iter().any(|alias| is_match(alias.as_ref())) && !is_negated())
    }
}

#[cfg(test)]
mod tests {
    use super::Matcher;

    #[test]
    fn aliases_count_unless_the_pattern_excludes() {
        let matches =
            |pattern| Matcher::new(pattern).is_ok_and(|matcher| matcher.matches("Shell", &["Bash"]));
        assert_eq!(
            ["", "*", "hel", "^Bash$", "Read|Bash", "Bash(?!Output)", "B[^_]+h"].map(matches),
            [true; 7]
        );
        assert_eq!(["Read", "^(?!Shell$)"].map(matches), [false; 2]);
    }
}
