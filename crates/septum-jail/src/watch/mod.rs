//! The supervisor's side of the seccomp filter: calls that wait for its answer.
//!
//! A call that proceeds reads its arguments again, and another thread may have changed them. So
//! what is read here only ever helps or records; [`Notice::proceed_and_inspect`] enforces.

mod call;
mod caller;
mod trace;

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

pub use call::{Call, Exec, Rename};
use caller::Caller;
pub(crate) use caller::View;

use crate::error::checked;

/// Where one command's calls arrive.
#[derive(Clone, Debug)]
pub struct Listener {
    fd: Arc<OwnedFd>,
    view: Arc<View>,
}

/// What [`Listener::wait`] found.
#[derive(Debug)]
pub struct Ready {
    pub notice: Option<Notice>,
    pub other: bool,
}

/// A call that is waiting. Dropping it unanswered refuses the call.
#[derive(Debug)]
pub struct Notice {
    listener: Listener,
    id: u64,
    caller: Caller,
    data: libc::seccomp_data,
    answered: bool,
}

impl Listener {
    pub(crate) fn new(fd: OwnedFd, view: Arc<View>) -> Self {
        Self { fd: Arc::new(fd), view }
    }

    /// From now on caller and supervisor take turns on one processor, which is faster unless the
    /// supervisor has more to do after its answer. Linux 6.6 added it.
    pub fn take_turns(&self) {
        const SYNC_WAKE_UP: libc::c_ulong = 1;
        let fd = self.fd.as_raw_fd();
        // SAFETY: this request takes its flags by value.
        unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    }

    /// Waits for a call, or for `other` to be readable. `None` once every process under the filter
    /// has gone.
    pub fn wait(&self, other: Option<BorrowedFd>) -> io::Result<Option<Ready>> {
        let watched = [self.fd.as_fd(), other.unwrap_or(self.fd.as_fd())];
        let mut polled = watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let polled = &mut polled[..1 + usize::from(other.is_some())];
        rustix::io::retry_on_intr(|| poll(polled, None))?;
        let calls = polled[0].revents();
        if calls.contains(PollFlags::HUP) {
            return Ok(None);
        }
        let notice = if calls.contains(PollFlags::IN) { self.receive()? } else { None };
        Ok(Some(Ready { notice, other: polled.get(1).is_some_and(|fd| !fd.revents().is_empty()) }))
    }

    /// `None` if the caller has given up meanwhile.
    fn receive(&self) -> io::Result<Option<Notice>> {
        // SAFETY: the structure is all integers, and the kernel wants it zeroed.
        let mut raw: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request writes one `seccomp_notif`.
        let status = unsafe {
            libc::ioctl(self.fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut raw)
        };
        match checked(status) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {
                Ok(None)
            }
            Err(error) => Err(error),
            Ok(_) => Ok(Some(Notice {
                listener: self.clone(),
                id: raw.id,
                caller: Caller::new(raw.pid as i32, self.view.clone()),
                data: raw.data,
                answered: false,
            })),
        }
    }
}

impl Notice {
    /// Reads what the call asks for. An error is one that the call itself should get.
    pub fn call(&self) -> Result<Call, Errno> {
        let call = Call::read(&self.caller, &self.data);
        // Had the caller died, its id could have been another process's by the time of reading.
        if self.is_waiting() { call } else { Err(Errno::SRCH) }
    }

    /// The calling thread's id.
    pub fn thread(&self) -> i32 {
        self.caller.tid()
    }

    /// A function that gives an `O_PATH` descriptor for an absolute path of the box's.
    pub fn locator(&self) -> impl Fn(&Path) -> Option<OwnedFd> + use<> {
        let caller = Caller::new(self.caller.tid(), self.listener.view.clone());
        move |path| caller.locate(path, rustix::fs::OFlags::empty()).ok()
    }

    /// A function that resolves an absolute path of the box's, links and all.
    pub fn resolver(&self) -> impl Fn(&Path) -> Option<PathBuf> + use<> {
        let caller = Caller::new(self.caller.tid(), self.listener.view.clone());
        move |path| caller.real(path).ok()
    }

    /// The socket that a `connect` was made on.
    pub fn socket(&self) -> Result<OwnedFd, Errno> {
        let socket = self.caller.descriptor(self.data.args[0] as i32);
        if self.is_waiting() { socket } else { Err(Errno::SRCH) }
    }

    /// Lets the kernel carry out the call.
    pub fn proceed(mut self) {
        self.answer(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    /// Ends the call with this result, without the kernel carrying it out.
    pub fn finish(mut self, result: Result<(), Errno>) {
        self.answer(result.err().map_or(0, |errno| -errno.raw_os_error()), 0);
    }

    /// Lets an `exec` proceed, stops the process before its first instruction, and kills it unless
    /// `accept` likes what was really loaded. Gives the notice back where the caller cannot be
    /// traced, as under a debugger.
    pub fn proceed_and_inspect(self, accept: impl FnOnce(&Exec) -> bool) -> Option<Self> {
        let Ok(tracee) = trace::Tracee::seize(self.caller.tid()) else { return Some(self) };
        let (tid, view) = (self.caller.tid(), self.listener.view.clone());
        self.proceed();
        // Done while the kernel loads the program. It is of no use if that changes the thread's id.
        let line = Caller::new(tid, view.clone()).open("cmdline").ok();
        tracee.inspect(|pid| {
            let loaded = Exec::loaded(&Caller::new(pid, view), line.filter(|_| pid == tid));
            loaded.is_ok_and(|exec| accept(&exec))
        });
        None
    }

    /// False once the caller has died, or given the call up.
    pub fn is_waiting(&self) -> bool {
        let fd = self.listener.fd.as_raw_fd();
        // SAFETY: this request reads one `u64`.
        unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const self.id) == 0 }
    }

    fn answer(&mut self, error: i32, flags: u32) {
        self.answered = true;
        let answer = libc::seccomp_notif_resp { id: self.id, val: 0, error, flags };
        let fd = self.listener.fd.as_raw_fd();
        // SAFETY: this request reads one `seccomp_notif_resp`. It fails only if the caller is gone.
        unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        if !self.answered {
            self.answer(-libc::EACCES, 0);
        }
    }
}
