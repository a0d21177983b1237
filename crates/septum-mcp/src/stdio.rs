//! The server's end of its standard streams.

use std::io;
use std::os::fd::AsFd;

use rustix::fs::{FileType, fstat};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;

pub type Streams = (Box<dyn AsyncRead + Send + Unpin>, Box<dyn AsyncWrite + Send + Unpin>);

/// Node gives its children sockets, for which rmcp would hand every message to another thread.
pub fn streams() -> io::Result<Streams> {
    if is_socket(io::stdin()) && is_socket(io::stdout()) {
        return Ok((Box::new(socket(io::stdin())?), Box::new(socket(io::stdout())?)));
    }
    let (input, output) = rmcp::transport::io::stdio_pipes();
    Ok((Box::new(input), Box::new(output)))
}

fn is_socket(stream: impl AsFd) -> bool {
    fstat(stream).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_socket())
}

fn socket(stream: impl AsFd) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(stream.as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}
