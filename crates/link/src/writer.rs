//! Writing what is queued as WebSocket messages. Between bursts it holds no buffer.

use std::io;

use paddock_protocol::link::{Frame, HEARTBEAT};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use crate::{Role, Sender};

/// Messages are gathered into one write up to about this size.
const BURST_BYTES: usize = 128 << 10;

pub(crate) async fn write(mut socket: impl AsyncWrite + Unpin, role: Role, sender: Sender) -> io::Result<()> {
    let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let mut burst = Vec::new();
        if let Some(ping) = sender.with_queue(|queue| queue.ping.take()) {
            add(&mut burst, role, OpCode::Control(Control::Pong), &ping);
        }
        let mut is_closed = false;
        while burst.len() < BURST_BYTES {
            let message;
            (message, is_closed) = sender.with_queue(|queue| (queue.outbox.pop(), queue.closed));
            let Some(message) = message else { break };
            add(&mut burst, role, OpCode::Data(Data::Binary), &message);
        }
        if !burst.is_empty() {
            socket.write_all(&burst).await?;
        } else if is_closed {
            add(&mut burst, role, OpCode::Control(Control::Close), &[]);
            socket.write_all(&burst).await?;
            return socket.flush().await;
        } else {
            socket.flush().await?;
            tokio::select! {
                () = sender.0.wake.notified() => {}
                _ = heartbeat.tick() => sender.send(Frame::Heartbeat(())),
            }
        }
    }
}

fn add(burst: &mut Vec<u8>, role: Role, opcode: OpCode, payload: &[u8]) {
    let header =
        FrameHeader { opcode, mask: (role == Role::Client).then(rand::random), ..FrameHeader::default() };
    burst.reserve(header.len(payload.len() as u64) + payload.len());
    header.format(payload.len() as u64, burst).expect("a vector takes any bytes");
    let start = burst.len();
    burst.extend_from_slice(payload);
    header.mask.inspect(|mask| apply_mask(&mut burst[start..], *mask));
}

/// Masks bytes, or unmasks them.
pub(crate) fn apply_mask(bytes: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = bytes.as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    rest.iter_mut().zip(mask).for_each(|(byte, key)| *byte ^= key);
}
