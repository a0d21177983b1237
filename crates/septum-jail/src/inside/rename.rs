//! Renaming a directory that an unprivileged overlay will not rename.
//!
//! The overlay answers EXDEV for a directory with entries in a lower layer. It does rename files,
//! and directories made during the run, so the directory is rebuilt in place first. This runs in
//! the shepherd, with the workload's rights and no more.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{
    AtFlags, CWD, Dir, Mode, OFlags, RenameFlags, StatxFlags, Timespec, Timestamps, XattrFlags,
};
use rustix::io::{Errno, Result};

use crate::Rename;
use crate::seccomp::UNWATCHED;

/// Deeper trees keep their EXDEV, on which tools fall back to copying.
const DEEPEST: usize = 256;

pub(super) fn rename(Rename { from, to, flags }: &Rename) -> Result<()> {
    let c_path = |path: &Path| CString::new(path.as_os_str().as_bytes()).map_err(|_| Errno::INVAL);
    let (source, target) = (c_path(&from.0)?, c_path(&to.0)?);
    let attempt = || rename_unwatched(CWD, &source, CWD, &target, *flags);
    match attempt() {
        Err(Errno::XDEV) if mount_of_parent(&from.0)? == mount_of_parent(&to.0)? => {}
        done => return done,
    }
    let exchange = RenameFlags::from_bits_retain(*flags).contains(RenameFlags::EXCHANGE);
    let is_dir = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
    for path in [&from.0].into_iter().chain(exchange.then_some(&to.0)).filter(|path| is_dir(path)) {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::BUSY)?;
        let parent = open_dir(CWD, &c_path(parent)?, OFlags::empty())?;
        rebuild(parent.as_fd(), &c_path(Path::new(name))?, 0)?;
    }
    attempt()
}

/// Replaces a directory with a new one that has the same entries. A failure puts them back.
fn rebuild(parent: BorrowedFd, name: &CStr, depth: usize) -> Result<()> {
    if depth > DEEPEST {
        return Err(Errno::XDEV);
    }
    let stat = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let mode = Mode::from_raw_mode(stat.st_mode);
    let mut random = [0; 8];
    rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
    let twin = CString::new(format!(".septum-{:x}", u64::from_ne_bytes(random)))
        .map_err(|_| Errno::INVAL)?;

    rustix::fs::chmodat(parent, name, mode | Mode::RWXU, AtFlags::empty())?;
    let rebuilt = rustix::fs::mkdirat(parent, &twin, Mode::RWXU).and_then(|()| {
        let old = open_dir(parent, name, OFlags::NOFOLLOW)?;
        let new = open_dir(parent, &twin, OFlags::NOFOLLOW)?;
        copy_attributes(&old, &new);
        move_entries(&old, &new, depth)
            .and_then(|()| rename_unwatched(parent, &twin, parent, name, 0))
            .inspect_err(|_| {
                let _ = move_entries(&new, &old, depth);
                let _ = rustix::fs::unlinkat(parent, &twin, AtFlags::REMOVEDIR);
            })
    });
    let time = |tv_sec, nanoseconds| Timespec { tv_sec, tv_nsec: nanoseconds as _ };
    let times = Timestamps {
        last_access: time(stat.st_atime, stat.st_atime_nsec),
        last_modification: time(stat.st_mtime, stat.st_mtime_nsec),
    };
    rustix::fs::chmodat(parent, name, mode, AtFlags::empty())?;
    rustix::fs::utimensat(parent, name, &times, AtFlags::SYMLINK_NOFOLLOW)?;
    rebuilt
}

fn move_entries(from: &OwnedFd, to: &OwnedFd, depth: usize) -> Result<()> {
    let entries = Dir::read_from(from)?.collect::<Result<Vec<_>>>()?;
    let (from, to) = (from.as_fd(), to.as_fd());
    for entry in entries {
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        let attempt = || rename_unwatched(from, name, to, name, RenameFlags::NOREPLACE.bits());
        let stat = rustix::fs::statat(from, name, AtFlags::SYMLINK_NOFOLLOW)?;
        if !rustix::fs::FileType::from_raw_mode(stat.st_mode).is_dir() {
            attempt()?;
            continue;
        }
        // Moving a directory rewrites its `..`, which takes write permission on it.
        let mode = Mode::from_raw_mode(stat.st_mode);
        rustix::fs::chmodat(from, name, mode | Mode::RWXU, AtFlags::empty())?;
        let moved = match attempt() {
            Err(Errno::XDEV) => rebuild(from, name, depth + 1).and_then(|()| attempt()),
            done => done,
        };
        rustix::fs::chmodat(if moved.is_ok() { to } else { from }, name, mode, AtFlags::empty())?;
        moved?;
    }
    Ok(())
}

/// Best effort, as `mv` does it: some attributes are not the workload's to set.
fn copy_attributes(from: &OwnedFd, to: &OwnedFd) {
    let (mut names, mut value) = (vec![0u8; 64 << 10], vec![0u8; 64 << 10]);
    let length = rustix::fs::flistxattr(from, &mut names).unwrap_or(0);
    for name in names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = rustix::fs::fgetxattr(from, name, &mut value) {
            let _ = rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
}

fn open_dir(parent: BorrowedFd, name: &CStr, flags: OFlags) -> Result<OwnedFd> {
    rustix::fs::openat(parent, name, OFlags::DIRECTORY | OFlags::CLOEXEC | flags, Mode::empty())
}

fn mount_of_parent(path: &Path) -> Result<u64> {
    let parent = path.parent().ok_or(Errno::BUSY)?;
    Ok(rustix::fs::statx(CWD, parent, AtFlags::empty(), StatxFlags::MNT_ID)?.stx_mnt_id)
}

/// A rename that the seccomp filter lets through without asking the supervisor.
fn rename_unwatched(
    from: BorrowedFd,
    old: &CStr,
    to: BorrowedFd,
    new: &CStr,
    flags: u32,
) -> Result<()> {
    let (from, to, mark) = (from.as_raw_fd(), to.as_raw_fd(), u64::from(UNWATCHED));
    // SAFETY: both paths are C strings that outlive the call. The kernel ignores a sixth argument.
    let status = unsafe {
        libc::syscall(libc::SYS_renameat2, from, old.as_ptr(), to, new.as_ptr(), flags, mark)
    };
    crate::error::checked(status)
        .map(drop)
        .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
}
