//! Removing a tree of any depth with a bounded number of descriptors.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::{Errno, Result};

/// Directories below this depth are first moved up to the top.
const MAX_DEPTH: u32 = 48;

/// Removes `path` and all beneath it, whatever the depth and the modes, following no link. What
/// is not there counts as removed.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    Ok(remove_at(fs::CWD, path.as_os_str().as_bytes())?)
}

pub(super) fn remove_at(dir: BorrowedFd, name: &[u8]) -> Result<()> {
    match fs::unlinkat(dir, name, AtFlags::REMOVEDIR) {
        Ok(()) | Err(Errno::NOENT) => return Ok(()),
        Err(Errno::NOTDIR) => return fs::unlinkat(dir, name, AtFlags::empty()),
        Err(Errno::NOTEMPTY | Errno::EXIST) => {}
        Err(errno) => return Err(errno),
    }
    let top = enter(dir, name)?;
    while empty(top.as_fd(), top.as_fd(), 0)? {}
    fs::unlinkat(dir, name, AtFlags::REMOVEDIR)
}

/// Returns whether something was moved to `top` instead.
fn empty(top: BorrowedFd, dir: BorrowedFd, depth: u32) -> Result<bool> {
    let mut hoisted = false;
    for entry in fs::Dir::read_from(dir)?.collect::<Result<Vec<_>>>()? {
        let name = entry.file_name().to_bytes();
        if matches!(name, b"." | b"..") {
            continue;
        }
        if !entry.file_type().is_dir() {
            match fs::unlinkat(dir, name, AtFlags::empty()) {
                Ok(()) | Err(Errno::NOENT) => continue,
                Err(Errno::ISDIR) => {}
                Err(errno) => return Err(errno),
            }
        }
        if fs::unlinkat(dir, name, AtFlags::REMOVEDIR).is_ok() {
            continue;
        }
        let inner = enter(dir, name)?;
        if depth == MAX_DEPTH {
            fs::renameat(dir, name, top, format!("{:?}-{}", super::now(), entry.ino()))?;
            hoisted = true;
        } else {
            hoisted |= empty(top, inner.as_fd(), depth + 1)?;
            fs::unlinkat(dir, name, AtFlags::REMOVEDIR)?;
        }
    }
    Ok(hoisted)
}

fn enter(dir: BorrowedFd, name: &[u8]) -> Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let handle = fs::openat(dir, name, flags | OFlags::PATH, Mode::empty())?;
    if fs::fstat(&handle)?.st_mode & 0o700 != 0o700 {
        super::root::chmod(&handle, 0o700)?;
    }
    fs::openat(&handle, c".", flags, Mode::empty())
}
