//! Carries out a plan's steps, then moves into the new root.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::mount::{MountPropagationFlags, UnmountFlags};

use super::mounts;
use crate::error::{During, namespace_remedy};
use crate::{Entry, Identity, Mount, Result, STAGING, Step};

/// The staging area, which is the current directory until [`enter`].
pub(super) struct Builder {
    identity: Identity,
    /// The first whiteout: a further name for it costs less than a new inode.
    whiteout: Option<PathBuf>,
    backstage: Option<OwnedFd>,
}

impl Builder {
    pub(super) fn new(identity: Identity) -> Result<Self> {
        rustix::process::umask(Mode::empty());
        if identity.root {
            rustix::thread::set_thread_groups(&[]).during("drop root's groups")?;
        }
        stage().during("make the box's first mount").map_err(|e| e.remedy(namespace_remedy()))?;
        mounts::proc(identity.root)?;
        Ok(Self { identity, whiteout: None, backstage: None })
    }

    pub(super) fn carry_out(&mut self, steps: &[Step], adopted: Vec<OwnedFd>) -> Result<()> {
        let mut adopted = adopted.into_iter();
        steps.iter().try_for_each(|step| match step {
            Step::Make { path, entry } => make(path, entry, &mut self.whiteout)
                .during(format_args!("create {} in the box", Shown(path))),
            Step::Stamp { path, mode, mtime } => stamp(path, *mode, *mtime)
                .during(format_args!("set the mode of {} in the box", Shown(path))),
            Step::Mount { at, mount } => match mount {
                // A staging directory has its attributes already.
                Mount::Bind { source, writable: true } if source.0.is_relative() => {
                    mounts::bind_as_it_is(&source.0, at)
                }
                // Only root could change the node itself.
                Mount::Device { source } if self.identity.uid != 0 => {
                    mounts::bind_as_it_is(&source.0, at)
                }
                Mount::Device { source } => mounts::bind(&source.0, at, false),
                Mount::Bind { source, writable } => mounts::bind(&source.0, at, *writable),
                Mount::View { source, cover, as_guest } => {
                    let cover = cover.as_ref().map(|cover| cover.0.as_path());
                    mounts::view(&source.0, cover, at, *as_guest && self.identity.root)
                }
                Mount::Overlay { lowers, upper } => mounts::overlay(lowers, upper, at),
                Mount::Adopted { source, .. } => adopted
                    .next()
                    .map_or(Err(io::ErrorKind::NotFound.into()), |tree| mounts::attach(&tree, at))
                    .during(format_args!("show {}", source.0.display())),
                Mount::Proc => {
                    self.backstage = Some(mounts::open(at).during("open the backstage")?);
                    rustix::mount::mount_move(mounts::PROC, at).during("place the box's /proc")
                }
                Mount::Devpts => mounts::devpts(at),
                Mount::Queues => {
                    mounts::queues(at);
                    Ok(())
                }
            },
        })
    }

    /// Gives the new root, read-only now, and the backstage.
    pub(super) fn finish(self, tmpfs_bytes: u64) -> Result<(OwnedFd, Option<OwnedFd>)> {
        rustix::mount::mount_remount(".", mounts::INERT, format!("size={tmpfs_bytes}"))
            .during("limit the box's temporary space")?;
        let root = mounts::open(Path::new("root")).during("open the new root")?;
        crate::identity::set_attributes(&root, libc::MOUNT_ATTR_RDONLY, None, 0)
            .during("make the new root read-only")?;
        Ok((root, self.backstage))
    }
}

/// A staging path as the workload would name it.
pub(super) struct Shown<'a>(pub &'a Path);

impl std::fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        Path::new("/").join(self.0.strip_prefix("root").unwrap_or(self.0)).display().fmt(f)
    }
}

fn stage() -> io::Result<()> {
    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    rustix::mount::mount("tmpfs", STAGING, "tmpfs", mounts::INERT, c"mode=755")?;
    rustix::process::chdir(STAGING)?;
    rustix::fs::mkdir(mounts::EMPTY, Mode::from(0o755))?;
    rustix::fs::mkdir(mounts::PROC, Mode::from(0o755))?;
    rustix::fs::mkdir("root", Mode::from(0o755))?;
    // Only a mount can become the root.
    Ok(rustix::mount::mount_bind("root", "root")?)
}

fn make(path: &Path, entry: &Entry, whiteout: &mut Option<PathBuf>) -> io::Result<()> {
    match (entry, &whiteout) {
        (Entry::Dir { mode }, _) => rustix::fs::mkdir(path, Mode::from(*mode))?,
        (Entry::File { bytes, mode }, _) => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            std::fs::File::from(rustix::fs::open(path, flags, Mode::from(*mode))?)
                .write_all(bytes)?;
        }
        (Entry::Link { target }, _) => rustix::fs::symlink(&target.0, path)?,
        (Entry::Whiteout, Some(first)) => rustix::fs::link(first, path)?,
        (Entry::Whiteout, None) => {
            rustix::fs::mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?;
            *whiteout = Some(path.to_owned());
        }
    }
    Ok(())
}

fn stamp(path: &Path, mode: u32, mtime: Option<SystemTime>) -> io::Result<()> {
    rustix::fs::chmod(path, Mode::from(mode))?;
    let Some(since_epoch) = mtime.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok())
    else {
        return Ok(());
    };
    let time = Timespec::try_from(since_epoch).map_err(io::Error::other)?;
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Makes `root` the root of every process in the box. The host's lands on top of it, where `/..`
/// leads to it until [`drop_host`].
pub(super) fn enter(root: &OwnedFd) -> Result<()> {
    rustix::process::fchdir(root)
        .and_then(|()| rustix::process::pivot_root(".", "."))
        .during("enter the new root")
}

/// Takes the host's root away at once, but returns only when the kernel has taken it apart.
pub(super) fn drop_host() -> Result<()> {
    rustix::mount::unmount(".", UnmountFlags::DETACH).during("leave the host's root")
}

/// For a process that has entered the new root.
pub(super) fn is_host_gone() -> bool {
    let identity = |path| rustix::fs::stat(path).ok().map(|stat| (stat.st_dev, stat.st_ino));
    identity("/").is_some_and(|root| Some(root) == identity("/.."))
}
