//! The start and end of a stream, as the text of a result.

use std::collections::VecDeque;

const MAX_TEXT_BYTES: usize = 64 << 10;
/// Leaves room for the line that marks the cut.
const SIDE_BYTES: usize = (MAX_TEXT_BYTES - 128) / 2;

#[derive(Default)]
pub(crate) struct Excerpt {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Excerpt {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        self.head.extend_from_slice(&bytes[..bytes.len().min(MAX_TEXT_BYTES - self.head.len())]);
        let last = &bytes[bytes.len().saturating_sub(SIDE_BYTES)..];
        self.tail.drain(..(self.tail.len() + last.len()).saturating_sub(SIDE_BYTES));
        self.tail.extend(last);
    }

    /// The text, the stream's full length, and whether its middle was left out.
    pub(crate) fn finish(mut self) -> (String, u64, bool) {
        // An invalid byte becomes three, so the limit is applied to the text.
        let head = String::from_utf8_lossy(&self.head);
        if self.total == self.head.len() as u64 && head.len() <= MAX_TEXT_BYTES {
            return (head.into_owned(), self.total, false);
        }
        let tail = self.tail.make_contiguous();
        let torn = tail.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
        let tail = String::from_utf8_lossy(&tail[torn..]);
        let (head, tail) = (
            &head[..head.floor_char_boundary(SIDE_BYTES)],
            &tail[tail.ceil_char_boundary(tail.len().saturating_sub(SIDE_BYTES))..],
        );
        let left_out = self.total.saturating_sub((head.len() + tail.len()) as u64);
        (format!("{head}\n[... about {left_out} bytes left out ...]\n{tail}"), self.total, true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excerpt(bytes: &[u8], chunk: usize) -> (String, u64, bool) {
        let mut excerpt = Excerpt::default();
        bytes.chunks(chunk).for_each(|chunk| excerpt.push(chunk));
        excerpt.finish()
    }

    #[test]
    fn text_is_whole_up_to_the_limit_and_never_longer() {
        assert!(!excerpt(&vec![b'x'; MAX_TEXT_BYTES], 1000).2);
        for bytes in [vec![b'x'; MAX_TEXT_BYTES + 1], vec![0xff; MAX_TEXT_BYTES / 2]] {
            let (text, total, is_cut) = excerpt(&bytes, 1000);
            assert!(is_cut && text.len() <= MAX_TEXT_BYTES && total == bytes.len() as u64);
        }
    }

    #[test]
    fn a_cut_tears_no_character() {
        for chunk in [7, 50_000, 1 << 20] {
            let (text, ..) = excerpt(format!("start{}end", "€".repeat(100_000)).as_bytes(), chunk);
            assert!(text.starts_with("start€") && text.ends_with("€end") && !text.contains('\u{fffd}'));
        }
    }
}
