//! Freezing the box with signals, where there is no cgroup v2 freezer.
//!
//! The v1 freezer is no use: it holds back SIGKILL, so a dead supervisor would leave processes.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Error, Process, Processes, Result};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Freezer {
    /// While frozen: the processes that had stopped by themselves, and so stay stopped.
    already_stopped: Option<Vec<i32>>,
}

impl Freezer {
    pub(super) fn freeze(&mut self, processes: &Processes) -> Result<()> {
        self.already_stopped.get_or_insert_with(|| {
            processes.list().iter().filter(|p| p.state == b'T').map(|p| p.pid).collect()
        });
        // One in `D` is in the kernel, perhaps waiting for the supervisor, and stops on its way out.
        let awake = |process: &Process| {
            processes.thread_states(process).iter().any(|state| matches!(state, b'R' | b'S'))
        };
        let started = Instant::now();
        loop {
            signal_all(Signal::STOP);
            if !processes.list().iter().any(awake) {
                return Ok(());
            }
            if started.elapsed() > PATIENCE {
                return Err(Error::new("freeze the box", "its processes keep waking each other"));
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// Children go first, so that no shell sees its job stopped.
    pub(super) fn thaw(&mut self, processes: &Processes) {
        let Some(already_stopped) = self.already_stopped.take() else { return };
        let pids = processes.list().into_iter().rev().map(|process| process.pid);
        for pid in pids.filter(|pid| !already_stopped.contains(pid)).filter_map(Pid::from_raw) {
            let _ = kill_process(pid, Signal::CONT);
        }
    }
}

/// Signals every process in the box but init. No fork can slip past it.
pub(super) fn signal_all(signal: Signal) {
    // Only in the box's own PID namespace does "every process" mean the box.
    if rustix::process::getpid().is_init() {
        // SAFETY: `kill` takes plain integers.
        unsafe { libc::kill(-1, signal.as_raw()) };
    }
}
