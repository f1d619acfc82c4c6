//! Calls' input and output on the link.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use paddock_link::Sender;
use paddock_protocol::calls::{ErrorCode, Stream};
use paddock_protocol::link::{
    CHUNK, Close, Closure, Credit, Data, Frame, Open, Port, WINDOW, Window, unseen,
};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Uplink;
use crate::call::{Output, Record};

/// How long output is kept for a reader whose link has gone. The next link resumes it under a new hold.
const RESUME_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Streams {
    /// Dropping an entry ends its task.
    outputs: HashMap<u64, watch::Sender<u64>>,
    /// These outlast links, because they know which bytes the call has had.
    inputs: HashMap<u64, Input>,
}

struct Input {
    received: u64,
    written: watch::Receiver<u64>,
    pieces: mpsc::UnboundedSender<Piece>,
}

enum Piece {
    Bytes(Bytes),
    Close(Closure),
}

impl Streams {
    /// `ended` is the end of the call's seat, and `lost` that of this link.
    pub(super) fn open(
        &mut self,
        open: &Open,
        record: Arc<Record>,
        ended: &CancellationToken,
        link: (&Sender, &CancellationToken),
        uplink: &Arc<Uplink>,
    ) {
        self.outputs.retain(|_, credits| !credits.is_closed());
        self.inputs.retain(|_, input| !input.pieces.is_closed());
        let (stream, ended) = (open.stream, ended.clone());
        let which = match open.port() {
            Port::Stdout => Stream::Stdout,
            Port::Stderr => Stream::Stderr,
            Port::Stdin => {
                let input = self
                    .inputs
                    .entry(stream)
                    .or_insert_with(|| Input::start(stream, record, Arc::clone(uplink)));
                return uplink.send(Frame::Credit(Credit { stream, offset: *input.written.borrow() }));
            }
        };
        let (grant, credits) = watch::channel(open.offset);
        self.outputs.insert(stream, grant);
        // It speaks only on this link: on the next, its frames would follow a gap.
        let (link, link_lost, offset) = (link.0.clone(), link.1.clone(), open.offset);
        uplink.followers.spawn(async move {
            let sending = async {
                let Some(output) = record.output(which).await else {
                    return Some(Closure::Complete.of(stream, ""));
                };
                send_output(&output, stream, offset, credits, &link).await
            };
            let last = tokio::select! {
                last = sending => last,
                () = ended.cancelled() => Some(Closure::Gone.of(stream, "the call's seat has ended; only its stored result remains")),
                () = async { link_lost.cancelled().await; sleep(RESUME_TIMEOUT).await } => None,
            };
            if let Some(frame) = last {
                link.send(frame);
            }
        });
    }

    pub(super) fn credit(&self, credit: &Credit) {
        self.outputs.get(&credit.stream).map(|credits| credits.send(credit.offset));
    }

    pub(super) fn data(&mut self, data: &Data) {
        let Some(input) = self.inputs.get_mut(&data.stream) else { return };
        let is_within_window = input.received - *input.written.borrow() <= WINDOW + CHUNK as u64;
        if let Some(bytes) = unseen(input.received, data).filter(|_| is_within_window) {
            input.received += bytes.len() as u64;
            input.pieces.send(Piece::Bytes(bytes)).ok();
        }
    }

    pub(super) fn close(&mut self, close: &Close) {
        self.outputs.remove(&close.stream);
        if let Some(input) = self.inputs.remove(&close.stream).filter(|_| close.closure() != Closure::Aborted)
        {
            input.pieces.send(Piece::Close(close.closure())).ok();
        }
    }
}

impl Input {
    fn start(stream: u64, record: Arc<Record>, uplink: Arc<Uplink>) -> Self {
        let (pieces, mut queued) = mpsc::unbounded_channel();
        let (progress, written) = watch::channel(0);
        tokio::spawn(async move {
            while let Some(piece) = record
                .finished
                .run_until_cancelled(queued.recv())
                .await
                .unwrap_or(Some(Piece::Close(Closure::Complete)))
            {
                let reply = match &piece {
                    Piece::Bytes(bytes) => record.write_input(bytes, false).await.map(|()| {
                        progress.send_modify(|written| *written += bytes.len() as u64);
                        Frame::Credit(Credit { stream, offset: *progress.borrow() })
                    }),
                    Piece::Close(closure) => record
                        .write_input(&[], *closure == Closure::EndOfInput)
                        .await
                        .map(|()| closure.of(stream, "")),
                };
                let is_over = reply.is_err() || matches!(piece, Piece::Close(_));
                if reply.as_ref().is_err_and(|error| error.code == ErrorCode::Denied) {
                    // The command would wait for ever, or take part of its input for all.
                    record.cancel.cancel();
                }
                uplink.send(reply.unwrap_or_else(|error| Closure::Aborted.of(stream, error.message)));
                if is_over {
                    return;
                }
            }
        });
        Self { received: 0, written, pieces }
    }
}

/// Sends a stream from `offset` until its call has ended. Returns the frame that closes it, unless the hub has.
async fn send_output(
    output: &Output,
    stream: u64,
    offset: u64,
    mut credits: watch::Receiver<u64>,
    link: &Sender,
) -> Option<Frame> {
    let gone = |offset: u64| {
        let message = format!(
            "offset {offset} is no longer kept; the stream now starts at {}",
            output.log.kept().start
        );
        Some(Closure::Gone.of(stream, message))
    };
    let (reader, mut window, mut progress) =
        (output.reader(offset), Window::at(offset), output.progress.subscribe());
    let kept = output.log.kept();
    if output.log.read(offset).is_none() {
        return gone(offset);
    }
    link.send(Frame::Data(window.send(stream, Bytes::new())));
    loop {
        // What a call's survivors had added when the reader came is sent too, but not followed.
        let length = progress.borrow_and_update().length_at_end.map(|length| length.max(kept.end));
        while window.is_open() && length.is_none_or(|length| window.sent() < length) {
            match output.log.read(window.sent()) {
                Some(bytes) if bytes.is_empty() => break,
                Some(mut bytes) => {
                    link.send(Frame::Data(window.send(stream, bytes.split_to(bytes.len().min(CHUNK)))));
                }
                None => return gone(window.sent()),
            }
        }
        if length.is_some_and(|length| window.sent() >= length) {
            return Some(Closure::Complete.of(stream, ""));
        }
        tokio::select! {
            _ = progress.changed() => {}
            credited = credits.changed() => {
                credited.ok()?;
                window.credit(*credits.borrow_and_update());
                reader.advance(window.credited());
            }
        }
    }
}
