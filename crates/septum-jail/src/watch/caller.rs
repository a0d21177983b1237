//! Reading a stopped thread's memory, directories and descriptors.

use std::cell::RefCell;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustix::fs::{Mode, OFlags, ResolveFlags, StatVfsMountFlags, fstatvfs};
use rustix::io::{Errno, Result};
use rustix::path::{Arg, DecInt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

/// Reads never cross a boundary of this size, so never touch a page that is not needed.
const BLOCK: u64 = 1024;
/// The kernel's own limits on one argument and on all of them.
const LONGEST_STRING: usize = 128 << 10;
const LONGEST_LIST: usize = 6 << 20;
/// Most programs lie in these, so they are resolved once, unless the box could change where they lead.
const PROGRAMS: [&str; 2] = ["/usr/bin", "/bin"];

/// The directories from which callers and their files are looked up.
#[derive(Debug)]
pub(crate) struct View {
    /// The box's `/`.
    pub root: OwnedFd,
    proc: OwnedFd,
    /// This process's own, in `/proc`.
    descriptors: OwnedFd,
    /// Each of [`PROGRAMS`], open and by its real path.
    programs: [OnceLock<Option<(OwnedFd, PathBuf)>>; PROGRAMS.len()],
}

impl View {
    pub(crate) fn new(root: OwnedFd) -> Result<Self> {
        let open = |path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        Ok(Self {
            root,
            proc: open("/proc")?,
            descriptors: open("/proc/self/fd")?,
            programs: Default::default(),
        })
    }
}

#[derive(Debug)]
pub(super) struct Caller {
    tid: i32,
    view: Arc<View>,
    /// The block read last: arguments tend to lie side by side.
    block: RefCell<(u64, Vec<u8>)>,
}

impl Caller {
    pub(super) fn new(tid: i32, view: Arc<View>) -> Self {
        Self { tid, view, block: RefCell::new((u64::MAX, Vec::new())) }
    }

    pub(super) fn tid(&self) -> i32 {
        self.tid
    }

    pub(super) fn bytes<const N: usize>(&self, address: u64) -> Result<[u8; N]> {
        let mut bytes = Vec::with_capacity(N);
        while bytes.len() < N {
            let next = address.wrapping_add(bytes.len() as u64);
            self.with_block(next, |rest| bytes.extend(rest.iter().take(N - bytes.len())))?;
        }
        bytes.try_into().map_err(|_| Errno::FAULT)
    }

    pub(super) fn string(&self, address: u64) -> Result<OsString> {
        let mut bytes = Vec::new();
        while bytes.len() <= LONGEST_STRING {
            let ended = self.with_block(address.wrapping_add(bytes.len() as u64), |rest| {
                let end = rest.iter().position(|&byte| byte == 0);
                bytes.extend(&rest[..end.unwrap_or(rest.len())]);
                end.is_some()
            })?;
            if ended {
                return Ok(OsString::from_vec(bytes));
            }
        }
        Err(Errno::TOOBIG)
    }

    /// A null-terminated array of strings.
    pub(super) fn strings(&self, mut address: u64) -> Result<Vec<OsString>> {
        let mut pointers = Vec::new();
        while address != 0 && pointers.len() * 8 <= LONGEST_LIST {
            match u64::from_ne_bytes(self.bytes(address)?) {
                0 => break,
                pointer => pointers.push(pointer),
            }
            address = address.wrapping_add(8);
        }
        let mut total = pointers.len() * 8;
        let read = |pointer| {
            let string = self.string(pointer)?;
            total += string.len();
            if total > LONGEST_LIST { Err(Errno::TOOBIG) } else { Ok(string) }
        };
        pointers.into_iter().map(read).collect()
    }

    /// The box's absolute name for `path`, as seen from the directory descriptor `directory`.
    pub(super) fn absolute(&self, directory: i32, path: &Path) -> Result<PathBuf> {
        if path.is_absolute() {
            return Ok(path.to_owned());
        }
        let base = match directory {
            libc::AT_FDCWD => self.link("cwd")?,
            fd => self.link(&format!("fd/{fd}"))?,
        };
        Ok(if path.as_os_str().is_empty() { base } else { base.join(path) })
    }

    /// Opens a path as the box would resolve it, for naming only.
    pub(super) fn locate(&self, path: &Path, flags: OFlags) -> Result<OwnedFd> {
        let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
        loop {
            // The kernel gives up on a `..` when any rename happens meanwhile.
            match rustix::fs::openat2(
                &self.view.root,
                path,
                flags,
                Mode::empty(),
                ResolveFlags::IN_ROOT,
            ) {
                Err(Errno::AGAIN) => std::thread::yield_now(),
                located => return located,
            }
        }
    }

    /// A path with every link resolved.
    pub(super) fn real(&self, path: &Path) -> Result<PathBuf> {
        if let Some(((directory, real), name)) = self.among_programs(path).zip(path.file_name())
            && read_link(directory, name) == Err(Errno::INVAL)
        {
            // It is there, and no link.
            return Ok(real.join(name));
        }
        self.resolve(path).map(|(_, real)| real)
    }

    fn among_programs(&self, path: &Path) -> Option<&(OwnedFd, PathBuf)> {
        let at = PROGRAMS.iter().position(|known| path.parent() == Some(Path::new(known)))?;
        let is_fixed = |(directory, real): &(OwnedFd, PathBuf)| {
            PROGRAMS.iter().any(|known| real == Path::new(known))
                && fstatvfs(directory).is_ok_and(|on| on.f_flag.contains(StatVfsMountFlags::RDONLY))
        };
        let resolve = || self.resolve(Path::new(PROGRAMS[at])).ok().filter(is_fixed);
        self.view.programs[at].get_or_init(resolve).as_ref()
    }

    fn resolve(&self, path: &Path) -> Result<(OwnedFd, PathBuf)> {
        let located = self.locate(path, OFlags::empty())?;
        read_link(&self.view.descriptors, DecInt::from_fd(&located)).map(|real| (located, real))
    }

    pub(super) fn link(&self, name: &str) -> Result<PathBuf> {
        read_link(&self.view.proc, format!("{}/{name}", self.tid))
    }

    /// Empty where the directory lies too deep for the kernel to name it.
    pub(super) fn cwd(&self) -> Result<PathBuf> {
        self.link("cwd")
            .or_else(|errno| (errno == Errno::NAMETOOLONG).then(PathBuf::new).ok_or(errno))
    }

    /// Opens one of the thread's files in `/proc`. What it says is worked out only when it is read.
    pub(super) fn open(&self, name: &str) -> Result<ProcFile> {
        let (path, flags) = (format!("{}/{name}", self.tid), OFlags::RDONLY | OFlags::CLOEXEC);
        rustix::fs::openat(&self.view.proc, path, flags, Mode::empty()).map(ProcFile)
    }

    pub(super) fn descriptor(&self, fd: i32) -> Result<OwnedFd> {
        let open = |pid, flags| pidfd_open(Pid::from_raw(pid).ok_or(Errno::SRCH)?, flags);
        // Before Linux 6.9 only a process has a pidfd, and a thread's must be looked up.
        let process =
            open(self.tid, PidfdFlags::from_bits_retain(libc::PIDFD_THREAD)).or_else(|_| {
                let status = String::from_utf8_lossy(&self.open("status")?.read()?).into_owned();
                let leader =
                    status.lines().find_map(|line| line.strip_prefix("Tgid:\t")?.parse().ok());
                open(leader.ok_or(Errno::SRCH)?, PidfdFlags::empty())
            })?;
        pidfd_getfd(process, fd, PidfdGetfdFlags::empty())
    }

    /// Shows `use_it` the memory from `address` to the end of its block.
    fn with_block<T>(&self, address: u64, use_it: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let start = address - address % BLOCK;
        let mut block = self.block.borrow_mut();
        if block.0 != start {
            let mut bytes = vec![0u8; BLOCK as usize];
            let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
            let remote = libc::iovec { iov_base: start as *mut _, iov_len: bytes.len() };
            // SAFETY: `local` is the buffer above. `remote` is an address in the other process.
            let read = unsafe { libc::process_vm_readv(self.tid, &local, 1, &remote, 1, 0) };
            if read != BLOCK as isize {
                return Err(
                    Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::FAULT)
                );
            }
            *block = (start, bytes);
        }
        Ok(use_it(&block.1[(address - start) as usize..]))
    }
}

pub(super) struct ProcFile(OwnedFd);

impl ProcFile {
    /// The kernel fills each buffer, so a short read is the last.
    pub(super) fn read(self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() == bytes.capacity() {
            bytes.reserve(4 * BLOCK as usize);
            rustix::io::read(&self.0, rustix::buffer::spare_capacity(&mut bytes))?;
        }
        Ok(bytes)
    }
}

fn read_link(directory: &OwnedFd, name: impl Arg) -> Result<PathBuf> {
    Ok(OsString::from_vec(rustix::fs::readlinkat(directory, name, Vec::new())?.into_bytes()).into())
}
