//! The supervisor's threads. Starting one takes longer than all else that an `exec` needs of the
//! supervisor, so a few are kept waiting.

use std::sync::mpsc::{SyncSender, sync_channel};

use parking_lot::Mutex;

use crate::error::{At, Result};

/// As many as a run with one command has.
const KEPT: usize = 3;
/// As many as the command itself needs.
const PREPARED: usize = 2;

type Work = Box<dyn FnOnce() + Send>;

static IDLE: Mutex<Vec<SyncSender<Work>>> = Mutex::new(Vec::new());

/// Does `work` on a thread that has nothing else to do.
pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let idle = IDLE.lock().pop();
    // A thread ends only when it is not listed, so the send cannot fail.
    let _ = idle.map_or_else(start, Ok)?.send(Box::new(work));
    Ok(())
}

/// Starts threads ahead of need. They have this thread's signal mask.
pub(super) fn prepare() -> Result<()> {
    (0..PREPARED).try_for_each(|_| start().map(|thread| IDLE.lock().push(thread)))
}

fn start() -> Result<SyncSender<Work>> {
    let (sender, receiver) = sync_channel::<Work>(1);
    let own = sender.clone();
    let serve = move || {
        for work in receiver {
            work();
            let mut idle = IDLE.lock();
            if idle.len() >= KEPT {
                return;
            }
            idle.push(own.clone());
        }
    };
    std::thread::Builder::new().spawn(serve).map(|_| sender).during("start a thread")
}
