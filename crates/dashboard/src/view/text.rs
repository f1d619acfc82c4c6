//! Times, numbers and other people's text, made fit to read.

use std::time::{Duration, SystemTime};

use maud::{Markup, html};
use paddock_protocol::Timestamp;

/// A message of the hub's, in which backticks mark code.
pub(crate) fn prose(message: &str) -> Markup {
    html! {
        @for (index, piece) in message.split('`').enumerate() {
            @if index % 2 == 1 { code { (piece) } } @else { (piece) }
        }
    }
}

/// The same with a capital, unless it begins with a path, an id or an address.
pub(crate) fn sentence(message: &str) -> Markup {
    let begins_with_word =
        message.bytes().take_while(|byte| *byte != b' ').all(|byte| byte.is_ascii_lowercase());
    if begins_with_word { prose(&capitalized(message)) } else { prose(message) }
}

/// `in_use`, `IN_USE` or `inUse` as "In use".
pub(crate) fn words(name: &str) -> String {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && name.contains(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if letter == '_' { ' ' } else { letter.to_ascii_lowercase() });
    }
    capitalized(&spaced)
}

fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

/// Text that someone judges, such as a command. What would hide or reorder some of it is spelled out.
pub(crate) fn exact(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        let is_unseen = matches!(letter, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
        if is_unseen || (letter.is_control() && !matches!(letter, '\n' | '\t')) {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// A program's output, without what it says to a terminal.
pub(crate) fn plain(output: &str) -> String {
    anstream::adapter::strip_str(output).to_string()
}

/// A number with its thousands marked.
pub(crate) fn count(number: i64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", count(number / 1000), number % 1000) }
}

/// A length of time, to as many places as people care about.
pub(crate) fn span(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// A time by how far it is from now, either way.
pub(crate) fn ago(time: Timestamp) -> Markup {
    let now = Timestamp::from(SystemTime::now());
    html! {
        time datetime=(time) title=(time) {
            @if time > now { "in " (span(time.since(now))) }
            @else if now.since(time).as_secs() < 5 { "just now" }
            @else { (span(now.since(time))) " ago" }
        }
    }
}

/// A time to the second, in UTC.
pub(crate) fn moment(time: Timestamp) -> Markup {
    let full = time.to_string();
    html! { time datetime=(full) title=(full) { (full.split('.').next().unwrap_or_default().replace('T', " ")) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_command_is_hidden_or_reordered() {
        assert_eq!(exact("ls\u{202e}x\r\u{1b}[2K\n\té"), "ls\\u{202e}x\\r\\u{1b}[2K\n\té");
        assert_eq!(prose("no `<b>` here").into_string(), "no <code>&lt;b&gt;</code> here");
    }

    #[test]
    fn names_and_numbers_read_as_people_write_them() {
        assert_eq!(["in_use", "IDLE", "syncSecrets"].map(words), ["In use", "Idle", "Sync secrets"]);
        assert_eq!([999, 1000, 1_002_003].map(count), ["999", "1,000", "1,002,003"]);
        assert_eq!(
            [119, 120, 7200].map(|seconds| span(Duration::from_secs(seconds))),
            ["119 s", "2 min", "2 h"]
        );
    }
}
