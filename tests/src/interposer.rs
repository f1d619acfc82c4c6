//! Stands in a worker's link and rewrites its frames, so that a real end meets one that behaves otherwise.

use std::io;
use std::sync::Arc;

use paddock_link::{Receiver, Role, Sender, open};
use paddock_protocol::link::Frame;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::block_on;

/// Gives the address at which it passes links on to `hub`. `rewrite` sees the frames of both directions.
pub fn interpose(hub: &str, rewrite: impl Fn(&mut Frame) + Send + Sync + 'static) -> String {
    let (hub, rewrite) = (hub.to_owned(), Arc::new(rewrite));
    block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(async move {
            while let Ok((worker, _)) = listener.accept().await {
                let (hub, rewrite) = (hub.clone(), Arc::clone(&rewrite));
                tokio::spawn(async move { join(worker, TcpStream::connect(hub).await?, &*rewrite).await });
            }
        });
        address
    })
}

async fn join(mut worker: TcpStream, mut hub: TcpStream, rewrite: &impl Fn(&mut Frame)) -> io::Result<()> {
    worker.set_nodelay(true).and_then(|()| hub.set_nodelay(true))?;
    pass_head(&mut worker, &mut hub).await?;
    if !pass_head(&mut hub, &mut worker).await?.starts_with(b"HTTP/1.1 101") {
        return copy_bidirectional(&mut worker, &mut hub).await.map(drop);
    }
    let (to_worker, mut from_worker) = open(worker, Role::Server);
    let (to_hub, mut from_hub) = open(hub, Role::Client);
    let pass = async |from: &mut Receiver, to: Sender| {
        while let Ok(mut frame) = from.next().await {
            rewrite(&mut frame);
            to.send(frame);
        }
        to.close();
    };
    tokio::join!(pass(&mut from_worker, to_hub), pass(&mut from_hub, to_worker));
    Ok(())
}

async fn pass_head(from: &mut TcpStream, to: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(from.read_u8().await?);
    }
    to.write_all(&head).await.map(|()| head)
}
