//! Finding the secrets in settings.

use std::ops::Range;

/// Whether a setting's name says that its value is a secret.
pub(super) fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["token", "secret", "passw", "_auth", "apikey", "api_key", "api-key", "extraheader"]
        .iter()
        .any(|word| name.contains(word))
}

/// The secret part of each URL's login: its password, or its user if that stands alone, as tokens do.
pub(super) fn logins_in(text: &str) -> Vec<String> {
    let secret = |login: &str| login.split_once(':').map_or(login, |(_, password)| password).to_owned();
    logins(text).map(|login| secret(&text[login.start..login.end - 1])).collect()
}

/// The text with every URL's login taken out.
pub(crate) fn without_logins(text: &str) -> String {
    let mut clean = text.to_owned();
    for login in logins(text).collect::<Vec<_>>().into_iter().rev() {
        clean.replace_range(login, "");
    }
    clean
}

/// Where each `user:password@` stands. An SSH user is no secret.
fn logins(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter(|(at, _)| !text[..*at].ends_with("ssh")).filter_map(|(at, separator)| {
        let start = at + separator.len();
        let authority = text[start..].split(|c: char| c == '/' || c == '"' || c.is_whitespace()).next()?;
        Some(start..start + authority.rfind('@')? + 1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_are_found_in_every_url_and_nowhere_else() {
        let text = "a = https://me:p@ss@one.test/x@y\n  sparse+https://token@two.test ssh://git@three.test me@four.test";
        assert_eq!(logins_in(text), ["p@ss", "token"]);
        assert_eq!(
            without_logins(text),
            "a = https://one.test/x@y\n  sparse+https://two.test ssh://git@three.test me@four.test"
        );
    }

    #[test]
    fn no_input_makes_it_panic_or_crawl() {
        paddock_fuzz::text(&["a = https://me:p@ss@one.test/x ssh://git@two.test"], |text| {
            (logins_in(text), without_logins(text))
        });
    }
}
