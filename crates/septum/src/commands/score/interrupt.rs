//! Keeps a signal from ending the probe before that has cleaned up.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Signal, getpid, kill_process};
use septum_jail::channel::readable;
use septum_jail::signals::Signals;

/// Does `work`. A signal meanwhile only sets `flag`, and ends this process once the work is over.
pub fn deferred<T>(flag: &Arc<AtomicBool>, work: impl FnOnce() -> T) -> io::Result<T> {
    let mut ending = vec![Signal::INT, Signal::TERM, Signal::HUP];
    // A blocked signal arrives even if it is ignored, as under `nohup`.
    ending.retain(|signal| !is_ignored(*signal));
    let signals = Signals::catch(&ending)?;
    let (pending, flag) = (signals.as_fd().try_clone_to_owned()?, flag.clone());
    std::thread::Builder::new().spawn(move || {
        while let Ok([false]) = readable([Some(pending.as_fd())], None) {}
        flag.store(true, Ordering::Relaxed);
    })?;
    let result = work();
    let caught = signals.take();
    signals.release();
    caught.map_or(Ok(()), |signal| kill_process(getpid(), signal))?;
    Ok(result)
}

/// For a process that was started during [`deferred`], and has inherited the blocked signals.
pub fn unblock() -> io::Result<()> {
    Signals::catch(&[]).map(|signals| signals.release())
}

fn is_ignored(signal: Signal) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let set = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let set = set.and_then(|set| u64::from_str_radix(set.trim(), 16).ok());
    set.is_some_and(|set| set >> (signal.as_raw() - 1) & 1 == 1)
}
