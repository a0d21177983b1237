//! Mounting into a box that is up.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::mount::{
    FsPickFlags, MoveMountFlags, OpenTreeFlags, fsconfig_reconfigure, fspick, move_mount, open_tree,
};

use super::mounts;
use crate::error::During;
use crate::identity::set_attributes;
use crate::{Alteration, Result, Source};

pub(super) fn alter(backstage: &OwnedFd, alterations: &[Alteration]) -> Result<()> {
    rustix::process::fchdir(backstage).during("go backstage")?;
    let altered = alterations.iter().try_for_each(|alteration| match carry_out(alteration) {
        // The trees are in use, so a path may have gone. The supervisor checks the outcome.
        Err(error) if [libc::ENOENT, libc::ENOTDIR, libc::ELOOP].iter().any(|e| error.is(*e)) => {
            Ok(())
        }
        done => done,
    });
    // Commands start from init's directory.
    rustix::process::chdir("/").during("leave the backstage").and(altered)
}

fn carry_out(alteration: &Alteration) -> Result<()> {
    match alteration {
        Alteration::Bind { source, at, writable } => {
            bind(&source.0, &at.0, *writable).during(format_args!("cover {}", at.0.display()))
        }
        Alteration::Overlay { lower, upper, at } => {
            let step = format_args!("cover {}", at.0.display());
            let (lower, at) = (open(&lower.0).during(step)?, open(&at.0).during(step)?);
            mounts::overlay(&[Source(name_of(&lower))], upper, &name_of(&at))
        }
        Alteration::Refresh { at } => {
            refresh(&at.0).during(format_args!("refresh {}", at.0.display()))
        }
    }
}

fn bind(source: &Path, at: &Path, writable: bool) -> io::Result<()> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(open(source)?, "", flags)?;
    if !writable {
        set_attributes(&tree, libc::MOUNT_ATTR_RDONLY, None, 0)?;
    }
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(tree, "", open(at)?, "", flags)?)
}

/// Reconfiguring a filesystem, even to no effect, makes it forget the names it has looked up.
fn refresh(at: &Path) -> io::Result<()> {
    let flags = FsPickFlags::FSPICK_CLOEXEC | FsPickFlags::FSPICK_EMPTY_PATH;
    Ok(fsconfig_reconfigure(fspick(open(at)?, "", flags)?)?)
}

/// A link at the end of the path is opened itself.
fn open(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// Overlays take paths, and would follow a link that the workload has slipped into one.
fn name_of(fd: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_raw_fd()).into()
}
