//! A part of the v2 tree in which Septum may make cgroups.
//!
//! A cgroup cannot both hold processes and share controllers with its children. So while any run
//! lasts, the processes of the caller's cgroup wait in a child of it, and the last run to end moves
//! them back. A lock on the directory orders runs that start and end side by side.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files::{is_busy, is_ours, is_writable, lineage, read, while_busy, write};
use super::scope;
use crate::error::{At, Result};

const CALLERS: &str = "septum-callers";
const SHARED: &str = "cgroup.subtree_control";

/// The caller's cgroup, where it is the caller's to divide.
pub(super) fn delegated(own: &Path) -> Option<PathBuf> {
    let own = own.parent().filter(|_| own.ends_with(CALLERS)).unwrap_or(own);
    // Systemd would take the controllers from the children of a unit that it has not delegated.
    (is_usable(own) && (!scope::has_systemd() || in_delegated_unit(own))).then(|| own.to_owned())
}

pub(super) fn is_usable(parent: &Path) -> bool {
    // A process of another PID namespace is listed as 0, and cannot be moved.
    let movable = || !read(parent, "cgroup.procs").lines().any(|pid| pid == "0");
    ["", SHARED, "cgroup.procs"].iter().all(|file| is_writable(&parent.join(file)))
        && offers(parent, "memory")
        && offers(parent, "pids")
        && movable()
}

pub(super) fn offers(parent: &Path, controller: &str) -> bool {
    read(parent, "cgroup.controllers").split_whitespace().any(|name| name == controller)
}

/// Makes `cgroup`, with controllers such as `+memory +pids`.
pub(super) fn add(cgroup: &Path, controllers: &str) -> Result<()> {
    let parent = cgroup.parent().unwrap_or(cgroup);
    let _lock = lock(parent).at("lock the cgroup", parent)?;
    let (callers, share) = (parent.join(CALLERS), || write(parent, SHARED, controllers));
    let shared = match share() {
        Err(error) if is_busy(&error) => fs::create_dir_all(&callers)
            .and_then(|()| while_busy(|| move_all(parent, &callers).and_then(|()| share()))),
        shared => shared,
    };
    shared.at("divide the cgroup", parent)?;
    fs::create_dir(cgroup).at("create the cgroup", cgroup)
}

/// Leaves `parent` as it was before the first run, unless another still lasts.
pub(super) fn restore(parent: &Path) -> io::Result<()> {
    let callers = parent.join(CALLERS);
    if !callers.exists() {
        return Ok(());
    }
    let _lock = lock(parent)?;
    let is_run = |path: PathBuf| is_ours(&path) && path != callers;
    if !callers.exists() || fs::read_dir(parent)?.flatten().map(|entry| entry.path()).any(is_run) {
        return Ok(());
    }
    let shared = read(parent, SHARED);
    shared.split_whitespace().try_for_each(|name| write(parent, SHARED, format!("-{name}")))?;
    while_busy(|| move_all(&callers, parent).and_then(|()| fs::remove_dir(&callers)))
}

fn in_delegated_unit(own: &Path) -> bool {
    let is_unit = |path: &&Path| {
        path.extension().is_some_and(|kind| kind == "service" || kind == "scope" || kind == "slice")
    };
    let owner = |path: &Path| path.metadata().map(|metadata| metadata.uid()).ok();
    // The mark dates from systemd 251. Before, only a change of owner tells.
    lineage(own).find(is_unit).is_some_and(|unit| {
        rustix::fs::getxattr(unit, "user.delegate", &mut [0u8; 8]).is_ok()
            || owner(unit) != unit.parent().and_then(owner)
    })
}

/// One pass. A process may fork meanwhile, which shows as a busy cgroup.
fn move_all(from: &Path, to: &Path) -> io::Result<()> {
    let ended = Some(rustix::io::Errno::SRCH.raw_os_error());
    read(from, "cgroup.procs").lines().try_for_each(|pid| match write(to, "cgroup.procs", pid) {
        Err(error) if error.raw_os_error() == ended => Ok(()),
        moved => moved,
    })
}

fn lock(directory: &Path) -> io::Result<File> {
    let file = File::open(directory)?;
    file.lock().map(|()| file)
}
