//! Carries out a plan's steps, then moves into the new root.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags};

use super::mounts;
use crate::error::{During, namespace_remedy};
use crate::{Entry, Identity, Mount, Plan, Result, STAGING, Step};

/// Gives the backstage, if the plan has one.
pub(super) fn build(
    plan: &Plan,
    adopted: Vec<OwnedFd>,
    identity: Identity,
) -> Result<Option<OwnedFd>> {
    rustix::process::umask(Mode::empty());
    if identity.root {
        rustix::thread::set_thread_groups(&[]).during("drop root's groups")?;
    }
    stage(plan).during("make the box's first mount").map_err(|e| e.remedy(namespace_remedy()))?;
    let mut adopted = adopted.into_iter();
    let (mut whiteout, mut backstage) = (None, None);
    for step in &plan.steps {
        match step {
            Step::Make { path, entry } => make(path, entry, &mut whiteout)
                .during(format_args!("create {} in the box", shown(path)))?,
            Step::Stamp { path, mode, mtime } => stamp(path, *mode, *mtime)
                .during(format_args!("set the mode of {} in the box", shown(path)))?,
            Step::Mount { at, mount } => match mount {
                Mount::Bind { source, writable } => mounts::bind(&source.0, at, *writable)?,
                Mount::View { source, cover, as_guest } => {
                    let cover = cover.as_ref().map(|cover| cover.0.as_path());
                    mounts::view(&source.0, cover, at, *as_guest && identity.root)?;
                }
                Mount::Overlay { lowers, upper } => mounts::overlay(lowers, upper, at)?,
                Mount::Adopted { source, .. } => adopted
                    .next()
                    .map_or(Err(io::ErrorKind::NotFound.into()), |tree| mounts::attach(&tree, at))
                    .during(format_args!("show {}", source.0.display()))?,
                Mount::Proc => {
                    backstage = Some(mounts::open(at).during("open the backstage")?);
                    mounts::proc(at, identity.root)?;
                }
                Mount::Devpts => mounts::devpts(at)?,
            },
        }
    }
    enter().during("enter the new root").map(|()| backstage)
}

/// A staging path as the workload would name it.
pub(super) fn shown(path: &Path) -> String {
    Path::new("/").join(path.strip_prefix("root").unwrap_or(path)).display().to_string()
}

fn stage(plan: &Plan) -> io::Result<()> {
    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let options = std::ffi::CString::new(format!("mode=755,size={}", plan.tmpfs_bytes))?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    rustix::mount::mount("tmpfs", STAGING, "tmpfs", flags, options.as_c_str())?;
    rustix::process::chdir(STAGING)?;
    rustix::fs::mkdir(mounts::EMPTY, Mode::from(0o755))?;
    rustix::fs::mkdir("root", Mode::from(0o755))?;
    // Only a mount can become the root.
    Ok(rustix::mount::mount_bind("root", "root")?)
}

/// `whiteout` remembers the first one: a further name for it costs less than a new inode.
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

fn enter() -> io::Result<()> {
    let root = mounts::open(Path::new("root"))?;
    crate::identity::set_attributes(&root, libc::MOUNT_ATTR_RDONLY, None, 0)?;
    rustix::process::fchdir(&root)?;
    // The old root lands on top of the new one, from where it can be dropped whole.
    rustix::process::pivot_root(".", ".")?;
    rustix::mount::unmount(".", UnmountFlags::DETACH)?;
    Ok(rustix::process::chdir("/")?)
}
