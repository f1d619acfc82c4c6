//! The least that any design with Paddock's hops could take to read a file.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::thread;

use crate::connection::dial;

const REQUEST_BYTES: usize = 256;
const REPLY_BYTES: usize = 4096;

/// Threads stand in for hub, worker and resident. They pass bytes on, and do nothing else.
pub(super) fn bare_hops() -> impl FnMut() {
    let over_tcp = || {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near = dial(&listener.local_addr().unwrap().to_string()).unwrap();
        let (far, _) = listener.accept().unwrap();
        far.set_nodelay(true).unwrap();
        (near, far)
    };
    let ((mut to_hub, hub), (mut to_worker, worker)) = (over_tcp(), over_tcp());
    let (mut to_resident, resident) = UnixStream::pair().unwrap();
    serve(hub, move || ask(&mut to_worker));
    serve(worker, move || ask(&mut to_resident));
    serve(resident, || {});
    move || ask(&mut to_hub)
}

fn ask(socket: &mut (impl Read + Write)) {
    socket.write_all(&[0; REQUEST_BYTES]).and_then(|()| socket.read_exact(&mut [0; REPLY_BYTES])).unwrap();
}

fn serve(mut socket: impl Read + Write + Send + 'static, mut work: impl FnMut() + Send + 'static) {
    thread::spawn(move || {
        while socket.read_exact(&mut [0; REQUEST_BYTES]).is_ok() {
            work();
            socket.write_all(&[0; REPLY_BYTES]).unwrap();
        }
    });
}
