//! The server's end of its standard streams.
//!
//! Tokio's own hand every message to another thread, which takes longer than reading a small file.
//! So a pipe, or the socket that Node gives its children, is polled directly.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use rustix::stdio::{stdin, stdout};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

pub type Streams = (Box<dyn AsyncRead + Send + Unpin>, Box<dyn AsyncWrite + Send + Unpin>);

/// Dropping it makes the streams block again, for whoever shares them.
pub struct Flags([(BorrowedFd<'static>, OFlags); 2]);

pub fn streams() -> io::Result<Streams> {
    let input: Box<dyn AsyncRead + Send + Unpin> = match copy(stdin())? {
        (FileType::Fifo, fd) => Box::new(pipe::Receiver::from_owned_fd(fd)?),
        (FileType::Socket, fd) => Box::new(socket(fd)?),
        _ => Box::new(tokio::io::stdin()),
    };
    let output: Box<dyn AsyncWrite + Send + Unpin> = match copy(stdout())? {
        (FileType::Fifo, fd) => Box::new(pipe::Sender::from_owned_fd(fd)?),
        (FileType::Socket, fd) => Box::new(socket(fd)?),
        _ => Box::new(tokio::io::stdout()),
    };
    Ok((input, output))
}

impl Flags {
    pub fn save() -> io::Result<Self> {
        Ok(Self([(stdin(), fcntl_getfl(stdin())?), (stdout(), fcntl_getfl(stdout())?)]))
    }
}

impl Drop for Flags {
    fn drop(&mut self) {
        for (stream, flags) in self.0 {
            let _ = fcntl_setfl(stream, flags);
        }
    }
}

fn copy(stream: BorrowedFd) -> io::Result<(FileType, OwnedFd)> {
    Ok((FileType::from_raw_mode(fstat(stream)?.st_mode), stream.try_clone_to_owned()?))
}

fn socket(fd: OwnedFd) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(fd);
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}
