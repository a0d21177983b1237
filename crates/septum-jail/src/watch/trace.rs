//! Holding a thread across one `exec`, to see what the kernel really loaded.

use std::io;

use crate::error::checked;

/// A thread that will stop as soon as its waiting call returns. Only the thread that seized it can
/// inspect it.
pub(super) struct Tracee(());

impl Tracee {
    pub(super) fn seize(tid: i32) -> io::Result<Self> {
        let options = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_EXITKILL;
        ptrace(libc::PTRACE_SEIZE, tid, options)?;
        // An `exec` that fails has no event of its own. If the thread is dying, the wait says so.
        let _ = ptrace(libc::PTRACE_INTERRUPT, tid, 0);
        Ok(Self(()))
    }

    /// Waits for the stop. After an `exec`, asks `accept` about the process and kills it on a no.
    pub(super) fn inspect(self, accept: impl FnOnce(i32) -> bool) {
        let Some((pid, status)) = wait().filter(|&(_, status)| libc::WIFSTOPPED(status)) else {
            return;
        };
        let event = status >> 16;
        if event == libc::PTRACE_EVENT_EXEC && !accept(pid) {
            // SAFETY: `kill` takes plain integers. A tracee's id is ours until we wait for it.
            unsafe { libc::kill(pid, libc::SIGKILL) };
        } else {
            // A stop without an event was for a signal, which the thread must still get.
            let signal = if event == 0 { libc::WSTOPSIG(status) } else { 0 };
            if ptrace(libc::PTRACE_DETACH, pid, signal).is_ok() {
                return;
            }
        }
        // A dead tracee reaches its parent only once its tracer has seen it.
        while wait().is_some_and(|(_, status)| libc::WIFSTOPPED(status)) {}
    }
}

/// Waits for this thread's one tracee, by no id: `exec` gives a thread its leader's.
fn wait() -> Option<(i32, i32)> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is a live integer.
        match checked(unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            waited => return Some((waited.ok()? as i32, status)),
        }
    }
}

fn ptrace(request: libc::c_uint, tid: i32, data: i32) -> io::Result<()> {
    // SAFETY: the requests used here take no address, and an integer as their data.
    checked(unsafe { libc::ptrace(request, tid, 0usize, data as usize) }).map(drop)
}
