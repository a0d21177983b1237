//! Relays a long, fast flow in batches.
//!
//! Waking for each packet costs the proxy, and the sender, more than the packet does. So once a
//! flow has proved to be bulk, the kernel is told to wake the proxy only for a whole batch. The
//! first lull ends that, so only the last bytes of such a flow wait.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use septum_jail::tuning;
use tokio::net::TcpStream;

/// A flow is bulk once it has brought this much within [`BULK_WITHIN`], without an answer.
const BULK: usize = 8 << 20;
const BULK_WITHIN: Duration = Duration::from_millis(32);
const BATCH: u32 = 1 << 20;
const LULL: Duration = Duration::from_millis(1);

/// The reading of one direction of a connection.
pub struct Pace<'a> {
    socket: &'a TcpStream,
    /// Which direction spoke last, and which one this is.
    turn: (&'a AtomicBool, bool),
    since: Instant,
    bytes: usize,
    batched: bool,
}

impl<'a> Pace<'a> {
    pub fn new(socket: &'a TcpStream, turn: (&'a AtomicBool, bool)) -> Self {
        Self { socket, turn, since: Instant::now(), bytes: 0, batched: false }
    }

    /// Awaits a read of the socket.
    pub async fn wait<T>(&mut self, read: impl Future<Output = T>) -> T {
        let mut read = pin!(read);
        if self.batched {
            if let Ok(done) = tokio::time::timeout(LULL, &mut read).await {
                return done;
            }
            // It has worked on this socket before.
            let _ = tuning::wake_at(self.socket, 1);
            (self.batched, self.since, self.bytes) = (false, Instant::now(), 0);
        }
        read.await
    }

    /// Counts what a read has brought.
    pub fn count(&mut self, length: usize) {
        let (turn, own) = self.turn;
        if turn.swap(own, Ordering::Relaxed) != own {
            (self.since, self.bytes) = (Instant::now(), 0);
        }
        self.bytes += length;
        if self.bytes >= BULK {
            if !self.batched && self.since.elapsed() < BULK_WITHIN {
                self.batch();
            }
            (self.since, self.bytes) = (Instant::now(), 0);
        }
    }

    fn batch(&mut self) {
        self.batched = tuning::wake_at(self.socket, BATCH).is_ok();
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpListener;

    use super::*;

    async fn pair() -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let sender = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        (sender, listener.accept().await.unwrap().0)
    }

    #[tokio::test]
    async fn the_last_bytes_of_a_batched_flow_arrive_and_end_the_batching() {
        let ((mut sender, socket), turn) = (pair().await, AtomicBool::default());
        // Clears the readiness that a new socket is taken to have.
        assert!(socket.try_read(&mut [0]).is_err());
        let mut pace = Pace::new(&socket, (&turn, true));
        pace.batch();
        assert!(pace.batched);
        sender.write_all(b"end").await.unwrap();
        assert_eq!(pace.wait(socket.peek(&mut [0; 8])).await.unwrap(), 3);
        assert!(!pace.batched);
    }

    #[tokio::test]
    async fn a_conversation_is_never_batched() {
        let ((a, b), turn) = (pair().await, AtomicBool::default());
        let (mut questions, mut answers) =
            (Pace::new(&a, (&turn, true)), Pace::new(&b, (&turn, false)));
        for _ in 0..100 {
            questions.count(1);
            answers.count(BULK - 1);
        }
        assert!(!answers.batched);
    }
}
