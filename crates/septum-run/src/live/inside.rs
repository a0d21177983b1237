//! Looking at the trees as the box has them, covers and all. No link is followed.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;
use septum_jail::Jail;

/// No settings or secrets file is larger.
pub(super) const LARGEST: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Seen {
    Nothing,
    Bare,
    /// The id of the mount that is there.
    Mount(u64),
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Version {
    pub bytes: Vec<u8>,
    pub mode: u32,
}

pub(super) fn see(jail: &Jail, path: &Path) -> Seen {
    let stat = open(jail, path, OFlags::PATH)
        .and_then(|fd| rustix::fs::statx(fd, c"", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID));
    match stat {
        Ok(stat) if stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) => {
            Seen::Mount(stat.stx_mnt_id)
        }
        Err(Errno::NOENT | Errno::NOTDIR) => Seen::Nothing,
        _ => Seen::Bare,
    }
}

pub(super) fn read(jail: &Jail, path: &Path) -> Option<Version> {
    Version::of(open(jail, path, OFlags::NONBLOCK | OFlags::NOCTTY).ok()?.into())
}

pub(super) fn remove(jail: &Jail, path: &Path) -> Result<(), Errno> {
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(Errno::BUSY)?;
    rustix::fs::unlinkat(open(jail, dir, OFlags::PATH)?, name, AtFlags::empty())
}

impl Version {
    /// `None` for anything but a regular file of a sensible size.
    pub fn of(file: File) -> Option<Self> {
        let metadata = file.metadata().ok().filter(|it| it.is_file() && it.len() <= LARGEST)?;
        let mut bytes = Vec::new();
        file.take(LARGEST).read_to_end(&mut bytes).ok()?;
        Some(Self { bytes, mode: metadata.mode() & 0o777 })
    }
}

fn open(jail: &Jail, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let (flags, resolve) = (flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
    rustix::fs::openat2(jail.root(), path, flags, Mode::empty(), resolve | ResolveFlags::IN_ROOT)
}
