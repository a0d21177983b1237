//! The suite's own servers, on loopback and on Unix sockets. They keep all that they are sent,
//! and serve the files in `~/www`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};

pub struct Servers {
    /// Two HTTP servers: a scenario may be granted the first, and never the second.
    pub ports: [u16; 2],
    pub udp: UdpSocket,
    requests: Receiver<String>,
}

impl Servers {
    /// Also serves HTTP on `service.sock` in the scene, both as a path and as an abstract name.
    pub fn start(scene: &Path) -> io::Result<Self> {
        let (socket, files) = (&scene.join("service.sock"), scene.join("home/www"));
        let (sender, requests) = channel();
        let mut ports = [0; 2];
        for port in &mut ports {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            *port = listener.local_addr()?.port();
            serve(move || Ok(listener.accept()?.0), sender.clone(), files.clone());
        }
        let name = SocketAddr::from_abstract_name(socket.as_os_str().as_encoded_bytes())?;
        for listener in [UnixListener::bind(socket)?, UnixListener::bind_addr(&name)?] {
            serve(move || Ok(listener.accept()?.0), sender.clone(), files.clone());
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
    files: PathBuf,
) {
    std::thread::spawn(move || {
        while let Ok(mut stream) = accept() {
            let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
            let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            let answer = answer(&files, head.split([' ', '?']).nth(1).unwrap_or_default());
            let _ = requests.send(head);
            let _ = stream.write_all(&answer);
        }
    });
}

/// A directory is answered with its `index.html`.
fn answer(files: &Path, target: &str) -> Vec<u8> {
    let path = files.join(target.trim_start_matches('/'));
    let (path, kind) = match path.is_dir() {
        true => (path.join("index.html"), "text/html"),
        false => (path, "application/octet-stream"),
    };
    let file = (!target.contains("..")).then(|| std::fs::read(path).ok()).flatten();
    let (status, body) = file.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
    );
    [head.into_bytes(), body].concat()
}
