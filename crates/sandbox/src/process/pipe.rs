//! One end of a command's pipe or terminal.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Once;

use bytes::Bytes;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::sys;

/// Typed twice, it ends a terminal's input even in the middle of a line.
const END_OF_TRANSMISSION: u8 = 4;

/// What a new pipe holds.
const USUAL_BYTES: usize = 64 << 10;
/// What one holds once it has been filled, so that its two ends wake each other less often. Each user has a quota of these.
const WIDE_BYTES: usize = 256 << 10;

/// A descriptor that is read or written without blocking.
#[derive(Debug)]
pub struct Pipe(AsyncFd<OwnedFd>, Once);

impl Pipe {
    /// The end that output comes from.
    pub fn reader(fd: OwnedFd) -> io::Result<Self> {
        Self::new(fd, Interest::READABLE)
    }

    /// The end that input goes into.
    pub fn writer(fd: OwnedFd) -> io::Result<Self> {
        Self::new(fd, Interest::WRITABLE)
    }

    fn new(fd: OwnedFd, interest: Interest) -> io::Result<Self> {
        fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        sys::register(fd, interest).map(|fd| Self(fd, Once::new()))
    }

    /// What is waiting, or nothing once every writer has gone. Cancelling it loses nothing.
    pub async fn read(&self) -> io::Result<Bytes> {
        self.0.async_io(Interest::READABLE, |_| self.try_read()).await
    }

    /// Like [`read`](Self::read), but fails with `WouldBlock` in place of waiting.
    pub fn try_read(&self) -> io::Result<Bytes> {
        let limit = if self.1.is_completed() { WIDE_BYTES } else { USUAL_BYTES };
        let mut buffer = Vec::with_capacity(limit);
        match sys::read_into(self.0.as_fd(), &mut buffer) {
            // That is how a terminal says that its last user has gone.
            Err(error) if error.raw_os_error() == Some(libc::EIO) => Ok(Bytes::new()),
            Err(error) => Err(error),
            Ok(count) if count < limit / 2 => Ok(Bytes::copy_from_slice(&buffer)),
            Ok(_) => {
                self.widen();
                Ok(buffer.into())
            }
        }
    }

    /// How many bytes can be read now.
    pub fn unread(&self) -> usize {
        sys::unread_bytes(self.0.as_fd()).unwrap_or(0)
    }

    /// Writes all of `bytes`, waiting while the reader is behind.
    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        if bytes.len() >= USUAL_BYTES / 2 {
            self.widen();
        }
        while !bytes.is_empty() {
            let written =
                self.0.async_io(Interest::WRITABLE, |fd| Ok(nix::unistd::write(fd, bytes)?)).await?;
            bytes = &bytes[written..];
        }
        Ok(())
    }

    /// Tells a terminal's reader that its input has ended. A pipe's reader learns it when this is dropped.
    pub async fn end_input(&self) {
        if self.0.get_ref().is_terminal() {
            self.write_all(&[END_OF_TRANSMISSION; 2]).await.ok();
        }
    }

    /// A terminal, or a user past the quota, keeps what it has.
    fn widen(&self) {
        let bytes = WIDE_BYTES.try_into().expect("it is small");
        self.1.call_once(|| _ = fcntl(self.0.get_ref(), FcntlArg::F_SETPIPE_SZ(bytes)));
    }
}

/// A new pseudo-terminal of 120 columns and 40 rows.
#[derive(Debug)]
pub struct Terminal {
    /// The end that the command's user holds.
    pub controller: OwnedFd,
    /// The end that the command gets.
    pub device: OwnedFd,
}

impl Terminal {
    /// Opens one.
    pub fn open() -> io::Result<Self> {
        let controller = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
        grantpt(&controller)?;
        unlockpt(&controller)?;
        let device = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(ptsname_r(&controller)?)?;
        sys::set_window_size(device.as_fd(), 40, 120)?;
        Ok(Self { controller: controller.into(), device: device.into() })
    }
}
