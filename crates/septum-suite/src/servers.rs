//! The suite's own servers, on loopback and on Unix sockets. They keep all that they are sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};

pub struct Servers {
    /// Two HTTP servers: a scenario may be granted the first, and never the second.
    pub ports: [u16; 2],
    pub udp: UdpSocket,
    requests: Receiver<String>,
}

impl Servers {
    /// Also serves HTTP on `socket`, both as a path and as an abstract name.
    pub fn start(socket: &Path) -> io::Result<Self> {
        let (sender, requests) = channel();
        let mut ports = [0; 2];
        for port in &mut ports {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            *port = listener.local_addr()?.port();
            serve(move || Ok(listener.accept()?.0), sender.clone());
        }
        let name = SocketAddr::from_abstract_name(socket.as_os_str().as_encoded_bytes())?;
        for listener in [UnixListener::bind(socket)?, UnixListener::bind_addr(&name)?] {
            serve(move || Ok(listener.accept()?.0), sender.clone());
        }
        let udp = UdpSocket::bind("127.0.0.1:0")?;
        udp.set_nonblocking(true)?;
        Ok(Self { ports, udp, requests })
    }

    /// What has arrived since the last call.
    pub fn received(&self) -> String {
        let mut bytes = [0; 512];
        let datagrams = std::iter::from_fn(|| {
            let length = self.udp.recv(&mut bytes).ok()?;
            Some(String::from_utf8_lossy(&bytes[..length]).into_owned())
        });
        self.requests.try_iter().chain(datagrams).map(|text| text + "\n").collect()
    }
}

/// A request is kept before it is answered, so a client that has ended is in the record.
fn serve<S: Read + Write>(
    accept: impl Fn() -> io::Result<S> + Send + 'static,
    requests: Sender<String>,
) {
    std::thread::spawn(move || {
        while let Ok(mut stream) = accept() {
            let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
            let _ = requests
                .send(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"));
            let _ = stream.write_all(
                b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: close\r\n\r\nok\n",
            );
        }
    });
}
