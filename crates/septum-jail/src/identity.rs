//! Who the workload is: the caller, and no one else.

use std::ffi::c_uint;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::{OpenTreeFlags, open_tree};
use rustix::process::{Pid, Signal, WaitOptions, getegid, geteuid, kill_process, waitpid};

use crate::error::{During, checked};
use crate::{Result, fork};

/// The user that a root caller's view of `/etc` is read as.
pub(crate) const GUEST: u32 = 65534;

/// The ids that the box maps, each to itself.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    /// The caller is a root who owns the system's files, not merely 0 in a small user namespace.
    pub root: bool,
}

impl Identity {
    pub fn current() -> Self {
        let uid = geteuid().as_raw();
        let maps_guest = |line: &str| {
            let numbers: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
            matches!(numbers[..], [first, _, count] if (first..first + count).contains(&GUEST.into()))
        };
        let root = uid == 0
            && std::fs::read_to_string("/proc/self/uid_map")
                .is_ok_and(|map| map.lines().any(maps_guest));
        Self { uid, gid: getegid().as_raw(), root }
    }

    /// Maps the ids in a new user namespace, from outside it.
    pub(crate) fn map(self, pid: Pid) -> io::Result<()> {
        let map = |id: u32| match self.root && id != GUEST {
            true => format!("{id} {id} 1\n{GUEST} {GUEST} 1"),
            false => format!("{id} {id} 1"),
        };
        if !self.root {
            std::fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
        }
        write_maps(pid, &map(self.uid), &map(self.gid))
    }

    /// A detached mount of `source` on which the files of `uid` and `gid` are the caller's.
    pub(crate) fn adopt(self, source: &Path, uid: u32, gid: u32) -> Result<OwnedFd> {
        let adopt = || -> io::Result<OwnedFd> {
            let users =
                namespace(&format!("{uid} {} 1", self.uid), &format!("{gid} {} 1", self.gid))?;
            let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
            let tree = open_tree(CWD, source, flags)?;
            set_attributes(&tree, libc::MOUNT_ATTR_IDMAP, Some(&users), 0)?;
            Ok(tree)
        };
        adopt().during(format_args!("show {} as root's own", source.display())).map_err(|error| {
            error.remedy(format_args!(
                "This needs a filesystem with idmapped mounts. Run Septum as the owner, uid {uid}."
            ))
        })
    }
}

/// Sets attributes on a mount; with `AT_RECURSIVE` in `flags`, on all beneath it too.
pub(crate) fn set_attributes(
    mount: &OwnedFd,
    set: u64,
    users: Option<&OwnedFd>,
    flags: c_uint,
) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: set,
        attr_clr: 0,
        // Private, so that nothing mounted on the host later shows up here.
        propagation: libc::MS_PRIVATE,
        userns_fd: users.map_or(0, |fd| fd.as_raw_fd() as u64),
    };
    let flags = flags | libc::AT_EMPTY_PATH as c_uint;
    let (fd, size) = (mount.as_raw_fd(), size_of_val(&attributes));
    // SAFETY: the path is a C string, and `attributes` is `size` bytes that outlive the call.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &raw const attributes, size)
    })
    .map(drop)
}

/// A user namespace with the given maps. Only a process can make one, so one is made and killed.
fn namespace(uid_map: &str, gid_map: &str) -> io::Result<OwnedFd> {
    let parent = rustix::process::getpid();
    let idle = || {
        let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
        if rustix::process::getppid() == Some(parent) {
            rustix::event::pause();
        }
    };
    // SAFETY: `idle` makes system calls only.
    let pid = unsafe { fork::fork(libc::CLONE_NEWUSER, None, idle) }?;
    let users = write_maps(pid, uid_map, gid_map)
        .and_then(|()| std::fs::File::open(format!("/proc/{pid}/ns/user")));
    kill_process(pid, Signal::KILL)?;
    waitpid(Some(pid), WaitOptions::empty())?;
    users.map(OwnedFd::from)
}

fn write_maps(pid: Pid, uid_map: &str, gid_map: &str) -> io::Result<()> {
    std::fs::write(format!("/proc/{pid}/uid_map"), uid_map)?;
    std::fs::write(format!("/proc/{pid}/gid_map"), gid_map)
}
