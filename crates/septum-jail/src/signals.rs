//! Signals as readable descriptors.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::process::Signal;

use crate::error::checked;

/// A set of signals that are blocked and read instead.
#[derive(Debug)]
pub struct Signals(OwnedFd);

impl Signals {
    /// Blocks `signals` in this thread and in those it starts later.
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let set = mask(libc::SIG_BLOCK, signals);
        // SAFETY: `set` is an initialised signal set.
        let fd =
            checked(unsafe { libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as i32) }))
    }

    /// Drops what is pending, and lets this thread get every signal again.
    pub fn release(&self) {
        while self.take().is_some() {}
        mask(libc::SIG_SETMASK, &[]);
    }

    /// The next pending signal, without waiting.
    pub fn take(&self) -> Option<Signal> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info).ok()?;
        Signal::from_named_raw(i32::from_ne_bytes(*info.first_chunk()?))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Stops this process, or its whole group, as Ctrl-Z would, though SIGTSTP is caught. Returns once
/// continued, or at once where there is no shell to do so.
pub fn suspend(group: bool) {
    let _ = match group {
        true => rustix::process::kill_current_process_group(Signal::TSTP),
        false => rustix::process::kill_process(rustix::process::getpid(), Signal::TSTP),
    };
    mask(libc::SIG_UNBLOCK, &[Signal::TSTP]);
    mask(libc::SIG_BLOCK, &[Signal::TSTP]);
}

/// Undoes an inherited "ignore SIGCHLD", under which exit statuses are thrown away.
pub(crate) fn expect_children() {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Changes this thread's signal mask, and returns the set that it used.
pub(crate) fn mask(how: i32, signals: &[Signal]) -> libc::sigset_t {
    // SAFETY: zeroes are the empty set on Linux, and each call gets a pointer to a live set.
    unsafe {
        let mut set = std::mem::zeroed();
        for signal in signals {
            libc::sigaddset(&mut set, signal.as_raw());
        }
        libc::pthread_sigmask(how, &set, std::ptr::null_mut());
        set
    }
}
