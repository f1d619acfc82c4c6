//! A TCP relay on loopback that a test can break.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Relay {
    pub url: String,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    sockets: Mutex<Vec<TcpStream>>,
    is_deaf: AtomicBool,
    is_closed: AtomicBool,
}

impl Relay {
    pub fn to(address: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), shared: Arc::default() };
        let (shared, address) = (Arc::clone(&relay.shared), address.to_owned());
        thread::spawn(move || {
            for near in listener.incoming().flatten().filter(|_| !shared.is_closed.load(Ordering::SeqCst)) {
                let Ok(far) = TcpStream::connect(&address) else { continue };
                for (from, to, is_upstream) in [(&near, &far, true), (&far, &near, false)] {
                    to.set_nodelay(true).unwrap();
                    shared.sockets.lock().unwrap().push(from.try_clone().unwrap());
                    let (from, to, shared) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::clone(&shared));
                    thread::spawn(move || {
                        copy(from, to, || is_upstream && shared.is_deaf.load(Ordering::SeqCst));
                    });
                }
            }
        });
        relay
    }

    /// From now until the next cut, what clients send is lost.
    pub fn swallow_uploads(&self) {
        self.shared.is_deaf.store(true, Ordering::SeqCst);
    }

    /// Breaks every connection. New ones work.
    pub fn cut(&self) {
        for socket in self.shared.sockets.lock().unwrap().drain(..) {
            socket.shutdown(Shutdown::Both).ok();
        }
        self.shared.is_deaf.store(false, Ordering::SeqCst);
    }

    /// Breaks every connection, and drops new ones until it is opened again.
    pub fn set_closed(&self, is_closed: bool) {
        self.shared.is_closed.store(is_closed, Ordering::SeqCst);
        self.cut();
    }
}

fn copy(mut from: TcpStream, mut to: TcpStream, is_lost: impl Fn() -> bool) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if !is_lost() && to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both).ok();
}
