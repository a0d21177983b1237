//! Settings that make the proxy faster, and that no library offers without `unsafe`.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use crate::error::checked;

/// The socket counts as readable only once it holds this much, or has ended. Lowering the mark
/// wakes whoever waits for what is there.
pub fn wake_at(socket: impl AsFd, bytes: u32) -> io::Result<()> {
    let (fd, value) = (socket.as_fd().as_raw_fd(), (&raw const bytes).cast());
    let length = size_of_val(&bytes) as libc::socklen_t;
    // SAFETY: this reads `length` bytes at `value`, which are `bytes`.
    checked(unsafe { libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, length) })
        .map(drop)
}

/// Has the allocator keep this much freed memory. By default it hands a stream's buffers back to
/// the kernel and faults them in again, many times a second.
pub fn keep_freed_memory(bytes: i32) {
    #[cfg(target_env = "gnu")]
    for option in [libc::M_TRIM_THRESHOLD, libc::M_MMAP_THRESHOLD] {
        // SAFETY: this takes two numbers, and the allocator's lock.
        unsafe { libc::mallopt(option, bytes) };
    }
    #[cfg(not(target_env = "gnu"))]
    let _ = bytes;
}
