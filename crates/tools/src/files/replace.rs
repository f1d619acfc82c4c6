//! Finding one edit's text in a file's bytes, and replacing only that.

use std::borrow::Cow;

use memchr::memmem;
use paddock_protocol::tools::Edit;

use crate::{CallError, ErrorCode, Result};

/// How much of a file is compared, and shown, to say what is near a missing text.
const MAX_COMPARED_LINES: usize = 100_000;
const MAX_LINE_CHARACTERS: usize = 200;
const MAX_SHOWN_LINES: usize = 12;

/// Applies one edit. `\n` in the edit stands for whichever line end the file has there.
pub(super) fn replace(file: &[u8], edit: &Edit, max_bytes: u64) -> Result<Vec<u8>> {
    // An edit that spells out a carriage return which is really there means its line ends literally.
    let is_literal = edit.old_text.contains('\r') && memmem::find(file, edit.old_text.as_bytes()).is_some();
    let view = |bytes| if is_literal { View::literal(bytes) } else { View::without_returns(bytes) };
    let (text, old, new) =
        (view(file), view(edit.old_text.as_bytes()).bytes, view(edit.new_text.as_bytes()).bytes);
    let starts = find(&text.bytes, &old, edit.replace_all)?;
    if file.len() as u64 + starts.len() as u64 * new.len().saturating_sub(old.len()) as u64 > max_bytes {
        return Err(CallError::new(
            ErrorCode::TooLarge,
            format!("the result would be over the limit of {} MiB", max_bytes >> 20),
        ));
    }

    // What both texts share is only there to find the place, so its bytes are left alone.
    let lead = old.iter().zip(&*new).take_while(|(old, new)| old == new).count();
    let trail =
        old[lead..].iter().rev().zip(new[lead..].iter().rev()).take_while(|(old, new)| old == new).count();
    let with_newlines = &new[lead..new.len() - trail];
    let with_returns = with_newlines.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);

    let (mut edited, mut copied, mut line_end) = (Vec::with_capacity(file.len() + new.len()), 0, None);
    for start in starts {
        edited.extend_from_slice(&file[copied..text.in_file(start + lead)]);
        // Found once for each line, or many matches in one long line would each search to its end.
        if line_end.is_none_or(|(valid_to, _)| valid_to < start + lead) {
            line_end = Some(text.line_end_at(start + lead));
        }
        edited.extend_from_slice(if line_end.is_some_and(|(_, is_crlf)| is_crlf) {
            &with_returns
        } else {
            with_newlines
        });
        copied = text.in_file(start + old.len() - trail);
    }
    edited.extend_from_slice(&file[copied..]);
    Ok(edited)
}

/// Bytes with each CRLF read as one newline.
struct View<'a> {
    bytes: Cow<'a, [u8]>,
    /// The places in `bytes` of the newlines that lost a carriage return.
    returns: Vec<usize>,
}

impl<'a> View<'a> {
    fn literal(bytes: &'a [u8]) -> Self {
        Self { bytes: bytes.into(), returns: Vec::new() }
    }

    fn without_returns(original: &'a [u8]) -> Self {
        let (mut bytes, mut returns, mut copied) = (Vec::new(), Vec::new(), 0);
        for place in memmem::find_iter(original, b"\r\n") {
            bytes.extend_from_slice(&original[copied..place]);
            returns.push(bytes.len());
            copied = place + 1;
        }
        if returns.is_empty() {
            return Self::literal(original);
        }
        bytes.extend_from_slice(&original[copied..]);
        Self { bytes: bytes.into(), returns }
    }

    fn in_file(&self, place: usize) -> usize {
        place + self.returns.partition_point(|newline| *newline < place)
    }

    /// Where the line at `place` ends, and whether with CRLF. A last line with no end follows the one before it.
    fn line_end_at(&self, place: usize) -> (usize, bool) {
        let end = memchr::memchr(b'\n', &self.bytes[place..]).map(|distance| place + distance);
        let newline = end.or_else(|| memchr::memrchr(b'\n', &self.bytes));
        (
            end.unwrap_or(usize::MAX),
            newline.is_some_and(|newline| self.returns.binary_search(&newline).is_ok()),
        )
    }
}

fn find(text: &[u8], old: &[u8], all: bool) -> Result<Vec<usize>> {
    let finder = memmem::Finder::new(old);
    let Some(first) = finder.find(text) else {
        return Err(CallError::new(
            ErrorCode::NotFound,
            format!("`oldText` is not in the file{}", nearest(text, old)),
        ));
    };
    if all {
        return Ok(finder.find_iter(text).collect());
    }
    // Matches that overlap are just as ambiguous.
    let after = |start: &usize| Some(start + 1 + finder.find(&text[start + 1..])?);
    let starts: Vec<_> = std::iter::successors(Some(first), after).take(MAX_SHOWN_LINES + 1).collect();
    if starts.len() == 1 {
        return Ok(starts);
    }
    let line_of = |start: &usize| (memchr::memchr_iter(b'\n', &text[..*start]).count() + 1).to_string();
    let lines = starts.iter().take(MAX_SHOWN_LINES).map(line_of).collect::<Vec<_>>().join(", ");
    let count = if starts.len() > MAX_SHOWN_LINES {
        format!("more than {MAX_SHOWN_LINES}")
    } else {
        starts.len().to_string()
    };
    let message = format!(
        "`oldText` matches {count} times, at lines {lines}; add the text around the one you mean, or set `replaceAll`"
    );
    Err(CallError::new(ErrorCode::Conflict, message))
}

/// The lines that look most like `old`, placed by its longest line.
fn nearest(text: &[u8], old: &[u8]) -> String {
    let (text, old) = (String::from_utf8_lossy(text), String::from_utf8_lossy(old));
    let start_of = |line: &str| line.chars().take(MAX_LINE_CHARACTERS).collect::<String>();
    let Some((lines_before, anchor)) = old.lines().enumerate().max_by_key(|(_, line)| line.trim().len())
    else {
        return String::new();
    };
    let anchor = start_of(anchor.trim());
    let scores = text
        .lines()
        .take(MAX_COMPARED_LINES)
        .map(|line| strsim::sorensen_dice(&start_of(line.trim()), &anchor));
    let best = scores.enumerate().reduce(|best, next| if next.1 > best.1 { next } else { best });
    let Some((line, _)) = best.filter(|(_, score)| *score > 0.2) else {
        return ", and no line is like it; read the file again".to_owned();
    };
    let shown = (1..)
        .zip(text.lines())
        .skip(line.saturating_sub(lines_before))
        .take(old.lines().count().min(MAX_SHOWN_LINES));
    let shown: Vec<_> = shown.map(|(number, line)| format!("line {number}: {}", start_of(line))).collect();
    format!("; check its spacing against the nearest text:\n{}", shown.join("\n"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn edit(file: &[u8], old: &str, new: &str, replace_all: bool) -> Result<Vec<u8>> {
        replace(file, &Edit { old_text: old.into(), new_text: new.into(), replace_all }, 1 << 20)
    }

    #[test]
    fn mixed_line_ends_and_stray_bytes_outside_the_change_survive() {
        let edited = edit(b"\xe9 a\r\nb\nc\r\nd", "a\nb\nc\nd", "a\nb\nC\nmore\nd", false).unwrap();
        assert_eq!(edited, b"\xe9 a\r\nb\nC\r\nmore\r\nd");
    }

    #[test]
    fn a_spelled_out_return_can_be_removed() {
        assert_eq!(edit(b"a\r\nb\r\n", "\r\n", "\n", true).unwrap(), b"a\nb\n");
    }

    #[test]
    fn overlapping_matches_are_ambiguous() {
        assert_eq!(edit(b"aaa", "aa", "b", false).unwrap_err().code, ErrorCode::Conflict);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 3000, ..Default::default() })]

        #[test]
        fn a_crlf_file_is_edited_like_its_lf_twin(file in "[ab\n]{0,8}\n[ab\n]{0,8}", old in "[ab\n]{1,3}", new in "[abc\n]{0,4}") {
            let expected = file.contains(&old).then(|| file.replace(&old, &new));
            for line_end in ["\n", "\r\n"] {
                let edited = edit(file.replace('\n', line_end).as_bytes(), &old, &new, true).ok();
                prop_assert_eq!(edited, expected.as_ref().map(|text| text.replace('\n', line_end).into_bytes()));
            }
        }
    }
}
