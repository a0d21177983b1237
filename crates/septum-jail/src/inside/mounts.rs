//! Each kind of mount in a plan.

use std::ffi::CString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::mount::{
    MountFlags, MoveMountFlags, OpenTreeFlags, mount, mount_bind, mount_bind_recursive, move_mount,
    open_tree,
};

use super::root::Shown;
use crate::error::{During, namespace_remedy};
use crate::identity::{GUEST, set_attributes};
use crate::{Result, Source, Upper};

/// A staging directory that stays empty: a read-only overlay needs two layers.
pub(super) const EMPTY: &str = "empty";
/// The staging directory where the box's `/proc` waits for its place.
pub(super) const PROC: &str = "proc";

pub(super) const INERT: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

pub(super) fn bind(source: &Path, at: &Path, writable: bool) -> Result<()> {
    let bind = || {
        let tree = clone(source, OpenTreeFlags::AT_RECURSIVE)?;
        let access = if writable { libc::MOUNT_ATTR_NODEV } else { libc::MOUNT_ATTR_RDONLY };
        set_attributes(&tree, libc::MOUNT_ATTR_NOSUID | access, None, libc::AT_RECURSIVE as u32)?;
        attach(&tree, at)
    };
    bind().during(format_args!("show {} at {}", source.display(), Shown(at)))
}

/// Quicker than [`bind`].
pub(super) fn bind_as_it_is(source: &Path, at: &Path) -> Result<()> {
    let bound = open(at).and_then(|_| Ok(mount_bind_recursive(source, at)?));
    bound.during(format_args!("show {} at {}", source.display(), Shown(at)))
}

pub(super) fn view(source: &Path, cover: Option<&Path>, at: &Path, as_guest: bool) -> Result<()> {
    let layers = cover.map_or([source, Path::new(EMPTY)], |cover| [cover, source]);
    let options = [b"lowerdir=".to_vec(), escaped(layers)].concat();
    let mount = || mount_overlay(&options, at, MountFlags::RDONLY);
    let mounted = if as_guest { with_guest_rights(mount) } else { mount() };
    match mounted.during(format_args!("show {}", source.display())) {
        Err(error) if error.is(libc::EINVAL) && has_mounts_beneath(source) => {
            view_in_pieces(source, cover, at, as_guest)
        }
        mounted => mounted,
    }
}

pub(super) fn overlay(lowers: &[Source], upper: &Upper, at: &Path) -> Result<()> {
    // Without `volatile`, unmounting syncs the whole filesystem of the upper layer.
    let options = [
        b"userxattr,volatile,index=off,lowerdir=".to_vec(),
        escaped(lowers.iter().map(|lower| lower.0.as_path())),
        b",upperdir=".to_vec(),
        escaped([upper.dir.0.as_path()]),
        b",workdir=".to_vec(),
        escaped([upper.work.0.as_path()]),
    ];
    let step = format_args!("stage {}", Shown(at));
    mount_overlay(&options.concat(), at, MountFlags::empty()).during(step).map_err(|error| {
        error.remedy(match lowers.iter().any(|lower| has_mounts_beneath(&lower.0)) {
            true => {
                "A filesystem is mounted inside it, and the kernel cannot stage across mounts. \
                     Unmount it, or run with --live."
            }
            false => {
                "Staging needs overlayfs, and a state directory on a local filesystem with \
                      extended attributes that is not itself an overlay. Point SEPTUM_HOME at one."
            }
        })
    })
}

pub(super) fn proc(root: bool) -> Result<()> {
    mount("proc", PROC, "proc", INERT | MountFlags::NOEXEC, None)
        .during("mount the box's /proc")
        .map_err(|error| error.remedy(namespace_remedy()))?;
    if root { guard_proc().during("guard the box's /proc") } else { Ok(()) }
}

/// Root owns the kernel's own entries, and needs no capability to read, write or chmod them.
fn guard_proc() -> io::Result<()> {
    let copy = Path::new("proc-read-only");
    std::fs::create_dir(copy)?;
    mount_bind(PROC, copy)?;
    set_attributes(&open(copy)?, libc::MOUNT_ATTR_RDONLY, None, 0)?;
    for entry in std::fs::read_dir(PROC)? {
        let entry = entry?;
        if entry.file_type()?.is_symlink() || entry.file_name() == "1" {
            continue;
        }
        match entry.metadata()? {
            metadata if is_public(&metadata) => {
                mount_bind(copy.join(entry.file_name()), entry.path())?
            }
            metadata => {
                let blank = Path::new(if metadata.is_dir() { EMPTY } else { "/dev/null" });
                bind(blank, &entry.path(), false).map_err(io::Error::other)?;
            }
        }
    }
    Ok(())
}

pub(super) fn devpts(at: &Path) -> Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    mount("devpts", at, "devpts", flags, c"newinstance,ptmxmode=666,mode=620,max=256")
        .during("mount the box's /dev/pts")
}

/// A kernel may have none, and few programs miss them.
pub(super) fn queues(at: &Path) {
    let _ = mount("mqueue", at, "mqueue", INERT | MountFlags::NOEXEC, None);
}

pub(super) fn attach(tree: &OwnedFd, at: &Path) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(tree, "", open(at)?, "", flags)?)
}

pub(super) fn open(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// An overlay cannot lie over mounts, such as a container's `/etc/hosts`: this shows each entry
/// of the directory by itself.
fn view_in_pieces(source: &Path, cover: Option<&Path>, at: &Path, as_guest: bool) -> Result<()> {
    let step = || format!("show {}", source.display());
    mount("tmpfs", at, "tmpfs", INERT, c"mode=755").during(step())?;
    let mut names = std::collections::BTreeSet::new();
    for layer in cover.into_iter().chain([source]) {
        names.extend(std::fs::read_dir(layer).during(step())?.flatten().map(|e| e.file_name()));
    }
    for name in names {
        let (at, below) = (at.join(&name), source.join(&name));
        let above =
            cover.map(|cover| cover.join(&name)).filter(|path| path.symlink_metadata().is_ok());
        let top = above.as_ref().unwrap_or(&below);
        let Ok(metadata) = top.symlink_metadata() else { continue };
        if metadata.is_symlink() {
            top.read_link().and_then(|target| symlink(target, &at)).during(step())?;
        } else if as_guest && !is_public(&metadata) {
            continue;
        } else if metadata.is_file() {
            std::fs::write(&at, "").during(step())?;
            bind(top, &at, false)?;
        } else if metadata.is_dir() {
            std::fs::create_dir(&at).during(step())?;
            match below.symlink_metadata().is_ok_and(|below| below.is_dir()) {
                true if std::fs::read_dir(&below).is_err() => {}
                true => view(&below, above.as_deref(), &at, as_guest)?,
                false => bind(top, &at, false)?,
            }
        }
    }
    open(at).and_then(|at| set_attributes(&at, libc::MOUNT_ATTR_RDONLY, None, 0)).during(step())
}

/// An overlay reads its layers with the rights of whoever mounted it.
fn with_guest_rights(mount: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let act_as = |uid: u32, gid: u32| {
        // SAFETY: both take a plain integer. They report no error, so the second call reads back.
        let now = unsafe {
            libc::setfsgid(gid);
            libc::setfsuid(uid);
            (libc::setfsuid(u32::MAX) as u32, libc::setfsgid(u32::MAX) as u32)
        };
        if now == (uid, gid) { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EPERM)) }
    };
    // Leaving uid 0 this way also drops the capabilities that override file modes.
    act_as(GUEST, GUEST)?;
    let mounted = mount();
    act_as(0, rustix::process::getegid().as_raw()).and(mounted)
}

fn is_public(metadata: &std::fs::Metadata) -> bool {
    metadata.mode() & 0o004 != 0
}

fn mount_overlay(options: &[u8], at: &Path, flags: MountFlags) -> io::Result<()> {
    Ok(mount("overlay", at, "overlay", INERT | flags, CString::new(options)?.as_c_str())?)
}

/// The kernel refuses to copy a mount without those that the host put beneath it.
fn has_mounts_beneath(path: &Path) -> bool {
    clone(path, OpenTreeFlags::empty())
        .is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL))
}

fn clone(path: &Path, flags: OpenTreeFlags) -> io::Result<OwnedFd> {
    let clone = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    Ok(open_tree(open(path)?, "", clone | OpenTreeFlags::AT_EMPTY_PATH | flags)?)
}

/// Paths as one value of an overlay option.
fn escaped<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Vec<u8> {
    let escape = |&byte: &u8| b",:\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
    let paths =
        paths.into_iter().map(|path| path.as_os_str().as_bytes().iter().flat_map(escape).collect());
    paths.collect::<Vec<Vec<u8>>>().join(&b':')
}
