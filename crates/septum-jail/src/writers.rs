//! Asks the kernel whether a file is being written.

use std::fs::File;
use std::os::fd::AsRawFd;

use crate::error::checked;

/// These refuse a lease whenever their server has granted none: NFS, and two versions of SMB.
const REMOTE: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
const F_SETSIG: libc::c_int = 10;

/// Whether any process has this file, which the caller opened to read, open for writing. False where
/// the kernel does not tell: for another user's file, or one on a network.
pub fn has_writer(file: File) -> bool {
    // SAFETY: both requests take a number.
    let set =
        |request, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), request, value) };
    // A writer that comes before the file is closed sends a signal, and the usual one is fatal.
    let leased = checked(set(F_SETSIG, libc::SIGURG))
        .and_then(|_| checked(set(libc::F_SETLEASE, libc::F_RDLCK)));
    leased.is_err_and(|error| error.raw_os_error() == Some(libc::EAGAIN))
        && rustix::fs::fstatfs(&file).is_ok_and(|on| !REMOTE.contains(&(on.f_type as u32)))
}
