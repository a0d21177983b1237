//! Either end of an HTTP connection, in a form that costs little memory while it is open.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

/// hyper's buffer grows whenever a read fills it, and stays large. This is just short of its first size.
const SIP: usize = 8 * 1024 - 1;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

pub struct Peer {
    /// Boxed, since a future keeps room for each place that a value has been moved from.
    stream: Box<dyn Stream>,
    peeked: Bytes,
    sips: bool,
    ending: bool,
    /// It came behind some bytes, which are read first.
    failure: Option<io::Error>,
}

impl Peer {
    /// One that `sips` is slower, and keeps the buffers small.
    pub fn new(stream: impl Stream, sips: bool) -> Self {
        Self { stream: Box::new(stream), peeked: Bytes::new(), sips, ending: false, failure: None }
    }

    pub fn sips(&self) -> bool {
        self.sips
    }

    /// The first bytes that come. They are still read afterwards.
    pub async fn peek(&mut self) -> io::Result<&[u8]> {
        let mut bytes = Vec::with_capacity(SIP);
        self.stream.read_buf(&mut bytes).await?;
        self.peeked = bytes.into();
        Ok(&self.peeked)
    }

    /// TLS gives one record at a time. This takes all that have come, as far as they fit.
    fn poll_gulp(&mut self, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if let Some(failure) = self.failure.take() {
            return Poll::Ready(Err(failure));
        }
        let mut room = buffer.remaining();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        while buffer.remaining() > 0 && room - buffer.remaining() > SIP {
            room = buffer.remaining();
            if let Poll::Ready(Err(failure)) = Pin::new(&mut self.stream).poll_read(context, buffer)
            {
                self.failure = Some(failure);
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Peer {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if !self.peeked.is_empty() {
            let length = self.peeked.len().min(buffer.remaining());
            buffer.put_slice(&self.peeked[..length]);
            // An empty slice lets go of the memory.
            self.peeked = self.peeked.slice(length..);
            return Poll::Ready(Ok(()));
        }
        if !self.sips {
            return self.poll_gulp(context, buffer);
        }
        let mut sip = ReadBuf::new(buffer.initialize_unfilled_to(SIP.min(buffer.remaining())));
        ready!(Pin::new(&mut self.stream).poll_read(context, &mut sip))?;
        let length = sip.filled().len();
        buffer.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Peer {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        // Other tasks get a turn first: the last response need not wait for its server's goodbye.
        if !std::mem::replace(&mut self.ending, true) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
