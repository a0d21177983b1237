//! Making processes in new namespaces, which `fork` cannot do.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

use crate::error::checked;

const CLONE_INTO_CGROUP: u64 = 1 << 33;

/// Runs `child` in a copy of this process, which exits when it returns.
///
/// # Safety
/// Either the process has one thread, or `child` makes system calls only: locks that other
/// threads hold, the allocator's among them, stay locked in the copy.
pub(crate) unsafe fn fork(
    namespaces: i32,
    cgroup: Option<BorrowedFd>,
    child: impl FnOnce(),
) -> io::Result<Pid> {
    let signal = libc::SIGCHLD as u64;
    let pid = match cgroup {
        Some(cgroup) => {
            // SAFETY: `clone_args` is all integers, for which zero is valid.
            let mut args: libc::clone_args = unsafe { std::mem::zeroed() };
            args.flags = namespaces as u64 | CLONE_INTO_CGROUP;
            args.exit_signal = signal;
            args.cgroup = cgroup.as_raw_fd() as u64;
            // SAFETY: `args` outlives the call. With no stack and no CLONE_VM this is a fork.
            unsafe { libc::syscall(libc::SYS_clone3, &raw const args, size_of_val(&args)) }
        }
        // The older call where it will do: container filters answer `clone3` with ENOSYS, which
        // would hide the real cause.
        // SAFETY: with no stack and no CLONE_VM this is a fork.
        None => unsafe { libc::syscall(libc::SYS_clone, namespaces as u64 | signal, 0, 0, 0, 0) },
    };
    if let Some(pid) = Pid::from_raw(checked(pid)? as i32) {
        return Ok(pid);
    }
    // A panic must not unwind into the parent's frames and run their destructors.
    let failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).is_err();
    // SAFETY: `_exit` has no preconditions, and skips the exit handlers that belong to the parent.
    unsafe { libc::_exit(i32::from(failed)) }
}

/// Keeps a child off this thread's processor. The two are to work side by
/// side, and the scheduler would often have them take turns. With one processor this fails, harmlessly.
pub(crate) fn keep_apart(child: Pid, mut processors: CpuSet) {
    processors.unset(sched_getcpu());
    let _ = sched_setaffinity(Some(child), &processors);
}

/// Whether this process has exactly one thread.
pub(crate) fn single_threaded() -> bool {
    // SAFETY: a process with one thread has nothing to unshare here, and one with more is refused.
    let unshared = unsafe { libc::unshare(libc::CLONE_THREAD) };
    unshared == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::EINVAL)
}

/// Keeps every descriptor but the standard streams from the programs that this process starts.
pub fn keep_descriptors_private() -> io::Result<()> {
    let flags = libc::CLOSE_RANGE_CLOEXEC;
    // SAFETY: with this flag, nothing is closed in this process.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, flags) }).map(drop)
}

/// Closes every descriptor but `keep`.
///
/// # Safety
/// Whatever owns the closed descriptors must never use or drop them afterwards.
pub(crate) unsafe fn close_all_but(keep: &[BorrowedFd]) -> io::Result<()> {
    let mut keep: Vec<u32> = keep.iter().map(|fd| fd.as_raw_fd() as u32).collect();
    keep.sort_unstable();
    let mut first = 0;
    for kept in keep.into_iter().chain([u32::MAX]) {
        if first < kept {
            // SAFETY: the caller has given these descriptors up.
            checked(unsafe { libc::syscall(libc::SYS_close_range, first, kept - 1, 0) })?;
        }
        first = kept.saturating_add(1);
    }
    Ok(())
}
