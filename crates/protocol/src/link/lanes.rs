//! Frames to messages and back, in two lanes so that small urgent frames overtake bulk.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use prost::Message;

use super::frames::Envelope;
use super::{CHUNK, Frame, MAX_FRAME_BYTES, Part};
use crate::Invalid;

/// Frames that wait to be sent. Order is kept within a lane.
#[derive(Debug, Default)]
pub struct Outbox {
    urgent: VecDeque<Bytes>,
    bulk: VecDeque<Bytes>,
    /// How much of `bulk` only a heartbeat may overtake.
    barred: usize,
}

impl Outbox {
    /// The largest message that [`pop`](Self::pop) gives.
    pub const MAX_MESSAGE_BYTES: usize = CHUNK + 64;

    /// Queues a frame. A large one is split, so that it never holds up a heartbeat or a cancel.
    pub fn push(&mut self, frame: Frame) {
        // These must not overtake a large frame or a stream's bytes that they follow.
        let follows_bulk = matches!(
            frame,
            Frame::Open(_) | Frame::Data(_) | Frame::Close(_) | Frame::Drain(()) | Frame::Goodbye(())
        );
        // A worker drops whatever comes for a seat that it has not heard of.
        let waits_for_seat = self.barred > 0 && !follows_bulk && !matches!(frame, Frame::Heartbeat(()));
        let bars = waits_for_seat || matches!(frame, Frame::Seat(_));
        let mut message = encode(frame);
        if message.len() > Self::MAX_MESSAGE_BYTES {
            while !message.is_empty() {
                let bytes = message.split_to(message.len().min(CHUNK));
                self.bulk.push_back(encode(Frame::Part(Part { bytes, last: message.is_empty() })));
            }
        } else if follows_bulk || waits_for_seat {
            self.bulk.push_back(message);
        } else {
            return self.urgent.push_back(message);
        }
        if bars {
            self.barred = self.bulk.len();
        }
    }

    /// The next message to put on the wire.
    pub fn pop(&mut self) -> Option<Bytes> {
        self.urgent.pop_front().or_else(|| {
            self.barred = self.barred.saturating_sub(1);
            self.bulk.pop_front()
        })
    }
}

/// Joins received messages into frames.
#[derive(Debug, Default)]
pub struct Inbox {
    parts: BytesMut,
}

impl Inbox {
    /// Takes one message. Gives nothing for an unfinished frame, or one that this version does not know.
    pub fn accept(&mut self, message: Bytes) -> Result<Option<Frame>, Invalid> {
        let frame = decode(message)?;
        let Some(Frame::Part(part)) = frame else { return Ok(frame) };
        if self.parts.len() + part.bytes.len() > MAX_FRAME_BYTES {
            return Err(Invalid(format!("a link frame is larger than {} MiB", MAX_FRAME_BYTES >> 20)));
        }
        self.parts.extend_from_slice(&part.bytes);
        if part.last { decode(std::mem::take(&mut self.parts).freeze()) } else { Ok(None) }
    }
}

fn encode(frame: Frame) -> Bytes {
    Envelope { frame: Some(frame) }.encode_to_vec().into()
}

fn decode(message: Bytes) -> Result<Option<Frame>, Invalid> {
    Envelope::decode(message).map(|envelope| envelope.frame).map_err(|error| Invalid(error.to_string()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::link::{CallRef, Data, Seat, Start};

    fn start(input_bytes: usize) -> Frame {
        Frame::Start(Start { input: "x".repeat(input_bytes), ..Start::default() })
    }

    fn deliver(outbox: &mut Outbox) -> Vec<Frame> {
        let mut inbox = Inbox::default();
        std::iter::from_fn(|| outbox.pop())
            .inspect(|message| assert!(message.len() <= Outbox::MAX_MESSAGE_BYTES))
            .filter_map(|message| inbox.accept(message).unwrap())
            .collect()
    }

    #[test]
    fn a_cancel_overtakes_bulk_and_bulk_keeps_its_order() {
        let data = Frame::Data(Data { stream: u64::MAX, offset: u64::MAX, bytes: vec![7; CHUNK].into() });
        let cancel = Frame::Cancel(CallRef::default());
        let mut outbox = Outbox::default();
        for frame in [start(CHUNK * 3), data.clone(), cancel.clone()] {
            outbox.push(frame);
        }
        assert_eq!(deliver(&mut outbox), [cancel, start(CHUNK * 3), data]);
    }

    #[test]
    fn only_a_heartbeat_overtakes_a_large_seat() {
        let seat = Frame::Seat(Seat { briefing: "x".repeat(CHUNK * 2), ..Seat::default() });
        let mut outbox = Outbox::default();
        for frame in [seat.clone(), start(1), Frame::Heartbeat(()), start(2)] {
            outbox.push(frame);
        }
        assert_eq!(deliver(&mut outbox), [Frame::Heartbeat(()), seat, start(1), start(2)]);
        outbox.push(start(CHUNK * 2));
        outbox.push(start(1));
        assert_eq!(deliver(&mut outbox), [start(1), start(CHUNK * 2)]);
    }

    #[test]
    fn an_unknown_frame_is_skipped() {
        let field_1000_empty = Bytes::from_static(&[0xc2, 0x3e, 0]);
        assert_eq!(Inbox::default().accept(field_1000_empty), Ok(None));
    }

    #[test]
    fn endless_parts_are_refused() {
        let part = encode(Frame::Part(Part { bytes: vec![0; CHUNK].into(), last: false }));
        let mut inbox = Inbox::default();
        let accepted = (0..1000).take_while(|_| inbox.accept(part.clone()).is_ok()).count();
        assert_eq!(accepted, MAX_FRAME_BYTES / CHUNK);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_damage_to_a_message_makes_the_inbox_panic(damage in prop::collection::vec((0..60usize, any::<u8>()), 1..4), length in 0..80usize) {
            let mut message = encode(start(40)).to_vec();
            for (place, byte) in damage {
                let place = place % message.len();
                message[place] = byte;
            }
            message.truncate(length);
            let mut inbox = Inbox::default();
            inbox.accept(message.into()).ok();
            prop_assert_eq!(inbox.accept(encode(start(1))), Ok(Some(start(1))));
        }

        #[test]
        fn frames_of_any_size_arrive_whole(chunks in 0..3usize, near in 0..200usize) {
            let frame = start(((chunks + 1) * CHUNK + near) - 100);
            let mut outbox = Outbox::default();
            outbox.push(frame.clone());
            prop_assert_eq!(deliver(&mut outbox), [frame]);
        }
    }
}
