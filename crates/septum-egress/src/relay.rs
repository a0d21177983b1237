//! Moves bytes between two TCP connections without copying them.

use std::cell::RefCell;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use rustix::net::{Shutdown, sockopt};
use rustix::pipe::{self, PipeFlags, SpliceFlags};
use tokio::io::Interest;
use tokio::net::TcpStream;

use crate::pace::Pace;

const PIPE_SIZE: usize = 1 << 20;
const SPARE_PIPES: usize = 8;

thread_local! {
    /// A connection holds a pipe only while bytes are in it, so a quiet one costs no more than
    /// its two sockets.
    static SPARE: RefCell<Vec<(OwnedFd, OwnedFd)>> = const { RefCell::new(Vec::new()) };
}

/// Relays until both directions have ended. If it fails or is dropped before that, both peers get
/// a reset, so that neither mistakes a cut stream for a whole one.
pub async fn splice(a: TcpStream, b: TcpStream) -> io::Result<()> {
    let mut unfinished = Unfinished(Some([&a, &b]));
    let turn = AtomicBool::default();
    let pace = |from, direction| Pace::new(from, (&turn, direction));
    tokio::try_join!(pour(&a, &b, pace(&a, true)), pour(&b, &a, pace(&b, false)))?;
    unfinished.0 = None;
    Ok(())
}

struct Unfinished<'a>(Option<[&'a TcpStream; 2]>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        for stream in self.0.into_iter().flatten() {
            let _ = sockopt::set_socket_linger(stream, Some(Duration::ZERO));
        }
    }
}

async fn pour(from: &TcpStream, to: &TcpStream, mut pace: Pace<'_>) -> io::Result<()> {
    const FLAGS: SpliceFlags = SpliceFlags::MOVE.union(SpliceFlags::NONBLOCK);
    loop {
        let fill = || {
            let pipe = SPARE.with_borrow_mut(Vec::pop).map_or_else(new_pipe, Ok)?;
            match pipe::splice(from, None, &pipe.1, None, PIPE_SIZE, FLAGS) {
                Ok(length) => Ok((pipe, length)),
                Err(errno) => {
                    keep(pipe);
                    Err(errno.into())
                }
            }
        };
        let (pipe, mut left) = pace.wait(from.async_io(Interest::READABLE, fill)).await?;
        pace.count(left);
        if left == 0 {
            keep(pipe);
            let _ = rustix::net::shutdown(to, Shutdown::Write);
            return Ok(());
        }
        while left > 0 {
            let drain = || Ok(pipe::splice(&pipe.0, None, to, None, left, FLAGS)?);
            match to.async_io(Interest::WRITABLE, drain).await {
                Ok(length) => left -= length,
                // The peer has stopped listening, but what it said before must still arrive.
                Err(_) => return Ok(()),
            }
        }
        keep(pipe);
    }
}

fn new_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let pipe = pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    // Refused once the user's pipes hold much memory; a small pipe is only slower.
    let _ = pipe::fcntl_setpipe_size(&pipe.1, PIPE_SIZE);
    Ok(pipe)
}

fn keep(empty: (OwnedFd, OwnedFd)) {
    SPARE.with_borrow_mut(|spare| {
        if spare.len() < SPARE_PIPES {
            spare.push(empty);
        }
    });
}
