//! Joins the frames of an HTTP/2 body into large writes.
//!
//! h2 writes and flushes each frame alone, which makes a TLS record, a system call and a packet of
//! every one. Here a flush that directly follows a large write is put off, and h2 is woken at
//! once. It flushes whenever it is polled, so nothing is held longer than it has frames at hand.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{BUFFER, Peer};

/// Anything shorter is no part of a bulk flow.
const LARGE: usize = 4096;

pub struct Gathering {
    peer: Peer,
    /// Takes no memory while it is empty.
    held: Vec<u8>,
    sent: usize,
    more_may_follow: bool,
}

impl From<Peer> for Gathering {
    fn from(peer: Peer) -> Self {
        Self { peer, held: Vec::new(), sent: 0, more_may_follow: false }
    }
}

impl Gathering {
    fn poll_send(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while self.sent < self.held.len() {
            match ready!(Pin::new(&mut self.peer).poll_write(context, &self.held[self.sent..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                length => self.sent += length,
            }
        }
        (self.held, self.sent) = (Vec::new(), 0);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Gathering {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if self.held.len() == BUFFER {
            ready!(self.poll_send(context))?;
        }
        let before = self.held.len();
        let length: usize = parts.iter().map(|part| part.len()).sum();
        self.more_may_follow = before > 0 || (length >= LARGE && !self.peer.sips());
        if !self.more_may_follow {
            return Pin::new(&mut self.peer).poll_write_vectored(context, parts);
        }
        self.held.reserve_exact(BUFFER - before);
        for part in parts {
            let room = BUFFER - self.held.len();
            self.held.extend_from_slice(&part[..part.len().min(room)]);
        }
        Poll::Ready(Ok(self.held.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.more_may_follow) {
            context.waker().wake_by_ref();
            return Poll::Ready(Ok(()));
        }
        ready!(self.poll_send(context))?;
        Pin::new(&mut self.peer).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context))?;
        Pin::new(&mut self.peer).poll_shutdown(context)
    }
}

impl AsyncRead for Gathering {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.peer).poll_read(context, buffer)
    }
}
