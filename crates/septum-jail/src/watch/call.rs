//! What a waiting system call asks for.

use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{OFlags, RenameFlags};
use rustix::io::{Errno, Result};
use serde::{Deserialize, Serialize};
use syscalls::Sysno;

use super::caller::{Caller, ProcFile};
use crate::{Source, seccomp};

#[derive(Debug)]
pub enum Call {
    Exec(Exec),
    Rename {
        rename: Rename,
        moves_directory: bool,
    },
    /// A `connect` to an internet address.
    Connect(SocketAddr),
    /// Nothing that the supervisor has a say in: let it proceed.
    Plain,
    /// Not on the allow list. A tripwire is a call that no honest tool makes.
    Refused {
        name: String,
        errno: Errno,
        tripwire: bool,
    },
}

/// A program about to run, in the box's paths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exec {
    /// With every link resolved.
    pub program: PathBuf,
    pub argv: Vec<OsString>,
    pub cwd: PathBuf,
}

/// A rename, in the box's absolute paths. They may still hold links and `..`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rename {
    pub from: Source,
    pub to: Source,
    /// As for `renameat2`.
    pub flags: u32,
}

impl Call {
    pub(super) fn read(caller: &Caller, data: &libc::seccomp_data) -> Result<Self> {
        const CWD: u64 = libc::AT_FDCWD as u64;
        let call = Sysno::new(data.nr as usize);
        let [a, b, c, d, e, _] = data.args;
        // Where a rename or a connect cannot be read, the kernel has the right error for it.
        let or_plain = |call: Result<Self>| Ok(call.unwrap_or(Self::Plain));
        match call {
            Some(Sysno::execve) => Exec::asked(caller, CWD, a, b).map(Self::Exec),
            Some(Sysno::execveat) => Exec::asked(caller, a, b, c).map(Self::Exec),
            #[cfg(target_arch = "x86_64")]
            Some(Sysno::rename) => or_plain(Self::rename(caller, (CWD, a), (CWD, b), 0)),
            Some(Sysno::renameat) => or_plain(Self::rename(caller, (a, b), (c, d), 0)),
            Some(Sysno::renameat2) => or_plain(Self::rename(caller, (a, b), (c, d), e as u32)),
            Some(Sysno::connect) => or_plain(Self::connect(caller, b)),
            _ => Ok(Self::Refused {
                name: call
                    .map_or_else(|| format!("syscall {}", data.nr), |call| call.name().into()),
                errno: seccomp::refusal(call),
                tripwire: call.is_some_and(|call| seccomp::TRIPWIRES.contains(&call)),
            }),
        }
    }

    fn rename(caller: &Caller, from: (u64, u64), to: (u64, u64), flags: u32) -> Result<Self> {
        let path = |(directory, name): (u64, u64)| match caller.string(name)? {
            name if name.is_empty() => Err(Errno::NOENT),
            name => caller.absolute(directory as i32, Path::new(&name)),
        };
        let (from, to) = (path(from)?, path(to)?);
        let is_directory = |path| caller.locate(path, OFlags::DIRECTORY | OFlags::NOFOLLOW).is_ok();
        let exchange = RenameFlags::from_bits_retain(flags).contains(RenameFlags::EXCHANGE);
        let moves_directory = is_directory(&from) || (exchange && is_directory(&to));
        Ok(Self::Rename {
            rename: Rename { from: from.into(), to: to.into(), flags },
            moves_directory,
        })
    }

    fn connect(caller: &Caller, address: u64) -> Result<Self> {
        let [a, b, c, d] = caller.bytes(address)?;
        let port = u16::from_be_bytes([c, d]);
        Ok(match i32::from(u16::from_ne_bytes([a, b])) {
            libc::AF_INET => {
                Self::Connect((Ipv4Addr::from(caller.bytes(address + 4)?), port).into())
            }
            libc::AF_INET6 => {
                Self::Connect((Ipv6Addr::from(caller.bytes::<16>(address + 8)?), port).into())
            }
            _ => Self::Plain,
        })
    }
}

impl Exec {
    fn asked(caller: &Caller, directory: u64, path: u64, argv: u64) -> Result<Self> {
        let named = PathBuf::from(caller.string(path)?);
        let path = caller.absolute(directory as i32, &named)?;
        // What lies under these two depends on who looks.
        let personal = path.starts_with("/proc") || path.starts_with("/dev");
        let absent = || caller.locate(&path, OFlags::NOFOLLOW).is_err();
        let program = match caller.real(&path) {
            _ if path == Path::new("/proc/self/exe") => caller.link("exe")?,
            // A miss in a search of PATH is answered here, so that it needs no record and cannot
            // turn into a hit behind our back.
            Err(Errno::NOENT) if named.is_absolute() && !personal && absent() => {
                return Err(Errno::NOENT);
            }
            real => real.unwrap_or(path),
        };
        Ok(Self { program, argv: caller.strings(argv)?, cwd: caller.cwd()? })
    }

    /// What the kernel has loaded into a process that has not run yet. `line` is its `cmdline`.
    pub(super) fn loaded(process: &Caller, line: Option<ProcFile>) -> Result<Self> {
        let line = line.map_or_else(|| process.open("cmdline"), Ok)?.read()?;
        let arguments = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
        let argv = arguments.map(|argument| OsStr::from_bytes(argument).to_owned()).collect();
        Ok(Self { program: process.link("exe")?, argv, cwd: process.cwd()? })
    }
}
