//! Reading WebSocket messages.
//!
//! Each gets a buffer of its own that goes with it. tungstenite's reader would keep one as large as the largest
//! message so far, for each of a hub's thousands of links.

use std::io::{self, Cursor};

use bytes::{BufMut, Bytes};
use paddock_protocol::link::{Outbox, SILENCE};
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio::time::timeout;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, OpCode};

use crate::writer::apply_mask;
use crate::{LinkError, Sender};

/// Most messages come whole in one read of this size.
const BUFFER_BYTES: usize = 8 << 10;
const MAX_CONTROL_BYTES: usize = 125;

pub(crate) struct Reader<S> {
    socket: BufReader<S>,
    /// For the answers to a proxy's pings.
    sender: Sender,
}

impl<S: AsyncRead + Unpin> Reader<S> {
    pub(crate) fn new(socket: S, sender: Sender) -> Self {
        Self { socket: BufReader::with_capacity(BUFFER_BYTES, socket), sender }
    }

    /// The next message, joined if a proxy has cut it into fragments.
    pub(crate) async fn message(&mut self) -> Result<Bytes, LinkError> {
        let mut message = Vec::new();
        loop {
            let (header, length) = self.header().await?;
            let OpCode::Control(control) = header.opcode else {
                self.payload(&header, length, Outbox::MAX_MESSAGE_BYTES, &mut message).await?;
                if header.is_final {
                    return Ok(message.into());
                }
                continue;
            };
            let mut payload = Vec::new();
            self.payload(&header, length, MAX_CONTROL_BYTES, &mut payload).await?;
            match control {
                Control::Close => return Err(LinkError::Closed),
                Control::Ping => self.sender.pong(payload),
                Control::Pong | Control::Reserved(_) => {}
            }
        }
    }

    async fn header(&mut self) -> Result<(FrameHeader, u64), LinkError> {
        let mut bytes = Vec::new();
        loop {
            self.append(2, &mut bytes).await?;
            let parsed = FrameHeader::parse(&mut Cursor::new(&bytes));
            if let Some(parsed) = parsed.map_err(|error| LinkError::Malformed(error.into()))? {
                return Ok(parsed);
            }
        }
    }

    async fn payload(
        &mut self,
        header: &FrameHeader,
        length: u64,
        limit: usize,
        message: &mut Vec<u8>,
    ) -> Result<(), LinkError> {
        let start = message.len();
        let length = usize::try_from(length).ok().filter(|length| *length <= limit - start);
        let length =
            length.ok_or_else(|| LinkError::Malformed(format!("it is longer than {limit} bytes").into()))?;
        self.append(length, message).await?;
        header.mask.inspect(|mask| apply_mask(&mut message[start..], *mask));
        Ok(())
    }

    async fn append(&mut self, count: usize, bytes: &mut Vec<u8>) -> Result<(), LinkError> {
        bytes.reserve(count);
        let mut room = bytes.limit(count);
        while room.has_remaining_mut() {
            let read =
                timeout(SILENCE, self.socket.read_buf(&mut room)).await.map_err(|_| LinkError::Silent)?;
            if read.map_err(LinkError::Broken)? == 0 {
                return Err(LinkError::Broken(io::ErrorKind::UnexpectedEof.into()));
            }
        }
        Ok(())
    }
}
