//! Sending one file to the hub, a piece at a time.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use paddock_protocol::artifacts::{ArtifactPath, MAX_PIECE_BYTES, Piece, Receipt};
use paddock_protocol::calls::{CallError, ErrorCode};
use paddock_protocol::link::{Question, Reply};
use tokio::time::{Instant, sleep};

use super::tray::Stamp;
use crate::blocking;
use crate::link::Uplink;
use crate::output::{Secrets, StreamMask};

/// A file of up to this size is one piece.
const FIRST_PIECE_BYTES: usize = 256 << 10;
const MIN_PIECE_BYTES: usize = 32 << 10;
/// About the longest that a piece may keep a call's frames waiting, unless a round trip is longer.
const DELAY: Duration = Duration::from_millis(5);
const RETRY_AFTER: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
const LONGEST_WAIT: Duration = Duration::from_secs(4);

pub(super) struct Upload<'a> {
    pub(super) uplink: &'a Uplink,
    pub(super) claim: &'a str,
    pub(super) path: &'a ArtifactPath,
    /// Masked, if the file is text.
    pub(super) secrets: &'a Arc<Secrets>,
}

impl Upload<'_> {
    /// Sends as much as the file holds now. It fails with `conflict` if the file is changed other than by growing.
    pub(super) async fn send(&self, file: File) -> Reply<()> {
        let (file, mut retries) = (Arc::new(file), RETRY_AFTER.into_iter());
        loop {
            match self.attempt(&file).await {
                Ok(Receipt::Taken) => return Ok(()),
                Ok(_) => {}
                Err(error) => match retries.next().filter(|_| may_pass(&error)) {
                    Some(wait) => sleep(wait).await,
                    None => return Err(error),
                },
            }
        }
    }

    async fn attempt(&self, file: &Arc<File>) -> Reply<Receipt> {
        let (stamp, began) = (stamp_of(file)?, Instant::now());
        self.uplink.ask::<()>(self.claim, &Question::MayStore(self.path.clone(), stamp.size)).await?;
        let mut pace = Pace { round_trip: began.elapsed(), bytes: FIRST_PIECE_BYTES };
        let secrets = Some(Arc::clone(self.secrets));
        let mut reader = Reader {
            file: Arc::clone(file),
            stamp,
            offset: 0,
            secrets,
            mask: StreamMask::default(),
            rest: Bytes::new(),
        };
        let mut piece = Piece { upload: rand::random(), path: self.path.clone(), offset: 0, is_last: false };
        while !piece.is_last {
            let (bytes, length);
            (bytes, reader) = blocking(move || (reader.next(pace.bytes), reader)).await;
            let bytes = bytes?;
            (length, piece.is_last) = (bytes.len() as u64, reader.is_done());
            let (began, mut waits) = (Instant::now(), paddock_net::backoff(LONGEST_WAIT));
            loop {
                match self.uplink.ask_with(self.claim, &Question::Store(piece.clone()), bytes.clone()).await?
                {
                    Receipt::Taken => break,
                    Receipt::Wait => sleep(waits.next().unwrap_or_default()).await,
                    Receipt::StartOver => return Ok(Receipt::StartOver),
                }
            }
            pace.adapt(began.elapsed());
            piece.offset += length;
        }
        Ok(Receipt::Taken)
    }
}

/// Whether the hub has failed, rather than refused.
pub(super) fn may_pass(error: &CallError) -> bool {
    error.code == ErrorCode::ToolError
}

/// Sizes pieces to the link, which calls share: on a slow one they are small.
#[derive(Clone, Copy)]
struct Pace {
    round_trip: Duration,
    bytes: usize,
}

impl Pace {
    fn adapt(&mut self, taken: Duration) {
        self.round_trip = self.round_trip.min(taken);
        let is_quick = taken <= self.round_trip + self.round_trip.max(DELAY);
        self.bytes = if is_quick { self.bytes + self.bytes / 2 } else { self.bytes / 2 }
            .clamp(MIN_PIECE_BYTES, MAX_PIECE_BYTES);
    }
}

struct Reader {
    file: Arc<File>,
    stamp: Stamp,
    offset: u64,
    /// None for a file that masking could break.
    secrets: Option<Arc<Secrets>>,
    mask: StreamMask,
    /// Masking can make more of a chunk than a piece holds.
    rest: Bytes,
}

impl Reader {
    fn is_done(&self) -> bool {
        self.offset == self.stamp.size && self.rest.is_empty()
    }

    fn next(&mut self, most: usize) -> Reply<Bytes> {
        while self.rest.is_empty() && !self.is_done() {
            self.rest = self.read(most)?;
        }
        Ok(self.rest.split_to(self.rest.len().min(MAX_PIECE_BYTES)))
    }

    fn read(&mut self, most: usize) -> Reply<Bytes> {
        let mut bytes = vec![0; most.min(usize::try_from(self.stamp.size - self.offset).unwrap_or(most))];
        let read = self.file.read_exact_at(&mut bytes, self.offset);
        let now = stamp_of(&self.file)?;
        if now != self.stamp && now.size <= self.stamp.size {
            return Err(CallError::new(ErrorCode::Conflict, "it changed while it was read"));
        }
        read.map_err(|error| unreadable(&error))?;
        if self.offset == 0 && bytes.contains(&0) {
            self.secrets = None;
        }
        self.offset += bytes.len() as u64;
        Ok(match &self.secrets {
            Some(secrets) => self.mask.push(secrets, bytes.into(), self.offset == self.stamp.size),
            None => bytes.into(),
        })
    }
}

fn stamp_of(file: &File) -> Reply<Stamp> {
    file.metadata().map(|metadata| Stamp::of(&metadata)).map_err(|error| unreadable(&error))
}

pub(super) fn unreadable(error: &std::io::Error) -> CallError {
    CallError::invalid(format!("it cannot be read: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_fill_a_fast_link_and_never_hold_a_slow_one_for_long() {
        for (bytes_a_second, round_trip, least) in
            [(1e9, 0.0001, 1 << 20), (12e6, 0.05, 200_000), (12e6, 0.001, 0)]
        {
            let mut pace = Pace { round_trip: Duration::from_secs_f64(round_trip), bytes: FIRST_PIECE_BYTES };
            for round in 0..50 {
                let held = f64::from(u32::try_from(pace.bytes).unwrap()) / bytes_a_second;
                assert!(
                    round < 10 || (pace.bytes >= least && held <= 1.5 * round_trip.max(DELAY.as_secs_f64()))
                );
                pace.adapt(Duration::from_secs_f64(round_trip + held));
            }
        }
    }
}
