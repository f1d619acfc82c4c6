//! A Unix socket through which this worker's sandboxes ask it for something.

use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::net::{UnixListener, UnixStream};

pub(crate) struct Door {
    listener: UnixListener,
    is_exposed: bool,
}

impl Door {
    /// With Landlock alone, older kernels let another worker's seat connect. If so, it `is_exposed`, and turns those away.
    pub(crate) fn open(path: &Path, is_exposed: bool) -> io::Result<Self> {
        Ok(Self { listener: UnixListener::bind(path)?, is_exposed })
    }

    pub(crate) async fn next(&self) -> UnixStream {
        loop {
            match self.listener.accept().await {
                Ok((socket, _)) if !self.is_exposed || is_from_descendant(&socket) => return socket,
                Ok(_) => tracing::warn!("turned away a process that is not in this worker's seat"),
                // Most likely out of descriptors, which only time cures.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }
}

fn is_from_descendant(socket: &UnixStream) -> bool {
    let parent = |pid: &i32| {
        let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
        String::from_utf8_lossy(&status)
            .lines()
            .find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    let peer = socket.peer_cred().ok().and_then(|peer| peer.pid());
    std::iter::successors(peer, parent).any(|pid| pid == std::process::id().cast_signed())
}
