//! Keeps the proxy's thread awake while connections follow hard on one another.
//!
//! Each connection would wake the thread three times, and waking an idle processor takes longer
//! than the work that is there for it.

use std::pin::pin;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

/// A connection that comes this soon belongs to a burst, and the next is polled for this long.
const GAP: Duration = Duration::from_millis(1);

/// So many connections in a row make a burst.
const LENGTH: u8 = 8;

#[derive(Default)]
pub struct Burst {
    length: u8,
}

impl Burst {
    /// Awaits the next connection. The thread's other tasks go on meanwhile, and any other thread
    /// that wants the processor gets it.
    pub async fn next<T>(&mut self, accept: impl Future<Output = T>) -> T {
        static HAS_SPARE_PROCESSOR: LazyLock<bool> =
            LazyLock::new(|| thread::available_parallelism().is_ok_and(|count| count.get() > 1));

        let (mut accept, start) = (pin!(accept), Instant::now());
        let stay_awake = async {
            while self.length >= LENGTH && *HAS_SPARE_PROCESSOR && start.elapsed() < GAP {
                tokio::task::yield_now().await;
                thread::yield_now();
            }
        };
        let accepted = tokio::select! {
            biased;
            accepted = &mut accept => accepted,
            () = stay_awake => accept.await,
        };
        self.length = if start.elapsed() < GAP { LENGTH.min(self.length + 1) } else { 0 };
        accepted
    }
}
