//! A directory, and operations on what lies beneath it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::rc::Rc;

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, RenameFlags, ResolveFlags, Uid};
use rustix::io::Errno;

use super::{Kind, Node, RelPath, Time};
use crate::error::{Context, Error, Result};

pub(super) type Raw<T> = rustix::io::Result<T>;

pub(super) const HANDLE: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
pub(super) const LISTING: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const PATH_MAX: usize = 4095;

pub struct Root {
    path: PathBuf,
    pub(super) fd: Rc<OwnedFd>,
    /// Work goes in path order, so the directory used last is usually the one wanted next.
    recent: RefCell<(Vec<u8>, Rc<OwnedFd>)>,
    /// Directories whose mode shut out their own owner, with the mode to put back.
    pub(super) unlocked: RefCell<BTreeMap<RelPath, u32>>,
}

impl Root {
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let fd = fs::open(&path, HANDLE | OFlags::DIRECTORY, Mode::empty()).on("open", &path)?;
        Ok(Self::new(path, Rc::new(fd)))
    }

    /// A directory of this tree as a root of its own.
    pub fn beneath(&self, dir: &RelPath) -> Result<Self> {
        let fd = self.patiently(dir, || self.dir(dir.bytes()));
        Ok(Self::new(self.full(dir), self.named("open", dir, fd)?))
    }

    /// Opens a directory of Septum's own, making it if need be.
    pub fn create(path: PathBuf) -> Result<Self> {
        std::fs::create_dir_all(&path).on("create", &path)?;
        Self::open(path)
    }

    pub fn full(&self, path: &RelPath) -> PathBuf {
        if path.is_root() { self.path.clone() } else { self.path.join(path.as_path()) }
    }

    /// `None` also where something other than a directory is on the way.
    pub fn stat(&self, path: &RelPath) -> Result<Option<Node>> {
        let stat = if path.is_root() {
            fs::fstat(&self.fd)
        } else {
            self.raw(path, |dir, name| fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW))
        };
        let mut node = match stat {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(None),
            other => Node::from(self.named("examine", path, other)?),
        };
        if let Some(mode) = self.unlocked.borrow().get(path) {
            node.mode = *mode;
        }
        Ok(Some(node))
    }

    /// As [`Self::stat`], for an entry that has to be there.
    pub fn node(&self, path: &RelPath) -> Result<Node> {
        self.named("examine", path, self.stat(path)?.ok_or(Errno::NOENT))
    }

    /// A directory's entries, in order.
    pub fn list(&self, dir: &RelPath) -> Result<Vec<RelPath>> {
        let open = || fs::openat(self.dir(dir.bytes())?, c".", LISTING, Mode::empty());
        let fd = self.named("list", dir, self.patiently(dir, open))?;
        let mut paths = Vec::new();
        for entry in self.named("list", dir, fs::Dir::new(fd))? {
            match self.named("list", dir, entry)?.file_name().to_bytes() {
                b"." | b".." => {}
                name => paths.push(dir.join(name)),
            }
        }
        paths.sort_unstable();
        Ok(paths)
    }

    /// Visits `top` and all beneath it, in order. `visit` says whether to enter a directory.
    pub fn walk(
        &self,
        top: &RelPath,
        mut visit: impl FnMut(&RelPath, Node) -> Result<bool>,
    ) -> Result<()> {
        let mut left = vec![top.clone()];
        while let Some(path) = left.pop() {
            if let Some(node) = self.stat(&path)?
                && visit(&path, node)?
                && node.is_dir()
            {
                match self.list(&path) {
                    Err(error) if error.is(Errno::NOENT) => {}
                    entries => left.extend(entries?.into_iter().rev()),
                }
            }
        }
        Ok(())
    }

    /// Opens a regular file for reading, whatever its mode.
    pub fn file(&self, path: &RelPath) -> Result<File> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let open = |dir: BorrowedFd, name: &[u8]| {
            let fd = match fs::openat(dir, name, flags | OFlags::NOFOLLOW, Mode::empty()) {
                Err(Errno::ACCESS) => {
                    let handle = fs::openat(dir, name, HANDLE, Mode::empty())?;
                    let mode = fs::fstat(&handle)?.st_mode;
                    chmod(&handle, mode | 0o400).or(Err(Errno::ACCESS))?;
                    let opened = fs::open(magic(&handle), flags, Mode::empty());
                    chmod(&handle, mode).and(opened)?
                }
                other => other?,
            };
            let regular = FileType::from_raw_mode(fs::fstat(&fd)?.st_mode).is_file();
            if regular { Ok(File::from(fd)) } else { Err(Errno::INVAL) }
        };
        self.at("read", path, open)
    }

    /// A file's content or a link's target. Other kinds have none.
    pub fn read(&self, path: &RelPath, node: &Node) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match node.kind() {
            Kind::File => {
                bytes.reserve(node.size.min(1 << 24) as usize);
                // The bound holds against a file that is still growing.
                let read = self.file(path)?.take(node.size).read_to_end(&mut bytes);
                self.named("read", path, read)?;
            }
            Kind::Link => {
                let target = self.at("read", path, |dir, name| fs::readlinkat(dir, name, []))?;
                bytes = target.into_bytes();
            }
            _ => {}
        }
        Ok(bytes)
    }

    pub fn create_file(&self, path: &RelPath) -> Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::RUSR | Mode::WUSR;
        self.at("create", path, |dir, name| fs::openat(dir, name, flags, mode)).map(File::from)
    }

    /// Puts a new file at `path` in one step.
    pub fn write(&self, path: &RelPath, bytes: &[u8], permissions: u32) -> Result<Node> {
        self.put(path, permissions, |mut file| file.write_all(bytes))
    }

    /// Gives a file that has several names a copy of its own.
    pub fn separate(&self, path: &RelPath) -> Result<Node> {
        let (node, source) = (self.node(path)?, self.file(path)?);
        self.put(path, node.permissions(), |file| super::pour(&source, 0, file, 0, node.size))
    }

    fn put(
        &self,
        path: &RelPath,
        permissions: u32,
        fill: impl FnOnce(&File) -> std::io::Result<()>,
    ) -> Result<Node> {
        let draft = self.path.with_extension("draft");
        let _ = std::fs::remove_file(&draft);
        let file = File::create_new(&draft).on("create", &draft)?;
        fill(&file).on("write", &draft)?;
        fs::fchmod(&file, Mode::from_raw_mode(permissions)).on("write", &draft)?;
        self.at("write", path, |dir, name| fs::renameat(fs::CWD, &draft, dir, name))?;
        self.node(path)
    }

    pub fn mkdir(&self, path: &RelPath) -> Result<()> {
        self.at("create", path, |dir, name| fs::mkdirat(dir, name, Mode::RWXU))
    }

    /// Makes `dir` and the directories above it, where they are missing.
    pub fn mkdirs(&self, dir: &RelPath) -> Result<()> {
        if self.dir(dir.bytes()).is_ok() {
            return Ok(());
        }
        dir.lineage().skip(1).try_for_each(|step| match self.mkdir(&step) {
            Err(error) if error.is(Errno::EXIST) => Ok(()),
            other => other,
        })
    }

    pub fn rmdir(&self, path: &RelPath) -> Result<()> {
        self.at("remove", path, |dir, name| fs::unlinkat(dir, name, AtFlags::REMOVEDIR))?;
        self.moved(path);
        Ok(())
    }

    /// Removes an entry and all beneath it.
    pub fn remove(&self, path: &RelPath) -> Result<()> {
        self.at("remove", path, super::remove::remove_at)?;
        self.moved(path);
        Ok(())
    }

    /// Moves an entry to a place where nothing is.
    pub fn give(&self, path: &RelPath, to: &Self, new: &RelPath) -> Result<()> {
        match self.rename(path, to, new, RenameFlags::NOREPLACE) {
            // NFS and some FUSE filesystems take no flags.
            Err(error) if error.is(Errno::INVAL) && to.stat(new)?.is_none() => {
                self.rename(path, to, new, RenameFlags::empty())
            }
            other => other,
        }
    }

    /// Trades the entries that both roots have at `path`.
    pub fn exchange(&self, path: &RelPath, with: &Self) -> Result<()> {
        self.rename(path, with, path, RenameFlags::EXCHANGE)
    }

    pub fn set_mode(&self, path: &RelPath, mode: u32) -> Result<()> {
        let done = self.handle(path).and_then(|handle| {
            // The new mode may shut the way to those beneath.
            self.relock_within(path);
            chmod(&handle, mode)
        });
        self.named("set the mode of", path, done)
    }

    pub fn set_mtime(&self, path: &RelPath, (tv_sec, tv_nsec): Time) -> Result<()> {
        let times = fs::Timestamps {
            last_access: fs::Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT },
            last_modification: fs::Timespec { tv_sec, tv_nsec },
        };
        let flags = AtFlags::SYMLINK_NOFOLLOW;
        self.at("set the time of", path, |dir, name| fs::utimensat(dir, name, &times, flags))
    }

    /// Gives an entry away as far as the caller may: an ordinary user can only choose the group.
    pub fn set_owner(&self, path: &RelPath, (uid, gid): (u32, u32)) -> Result<()> {
        let (uid, gid) = (Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)));
        self.at("set the owner of", path, |dir, name| {
            let chown = |uid| fs::chownat(dir, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW);
            match chown(uid).or_else(|_| chown(None)) {
                Err(Errno::PERM | Errno::INVAL) => Ok(()),
                other => other,
            }
        })
    }

    /// Calls `action` with the entry's directory and name.
    pub fn at<T>(
        &self,
        operation: &'static str,
        path: &RelPath,
        action: impl Fn(BorrowedFd, &[u8]) -> Raw<T>,
    ) -> Result<T> {
        self.named(operation, path, self.raw(path, action))
    }

    /// Writes out everything on this filesystem.
    pub fn sync_all(&self) -> Result<()> {
        let root = RelPath::default();
        let file = self.patiently(&root, || fs::openat(&self.fd, c".", LISTING, Mode::empty()));
        file.and_then(fs::syncfs).on("sync", &self.path)
    }

    fn new(path: PathBuf, fd: Rc<OwnedFd>) -> Self {
        let recent = RefCell::new((Vec::new(), fd.clone()));
        Self { path, fd, recent, unlocked: RefCell::default() }
    }

    fn rename(&self, path: &RelPath, to: &Self, new: &RelPath, flags: RenameFlags) -> Result<()> {
        let rename = |dir: BorrowedFd, name: &[u8]| {
            to.raw(new, |new_dir, new_name| fs::renameat_with(dir, name, new_dir, new_name, flags))
        };
        let done = match self.raw(path, rename) {
            // Moving a directory rewrites its `..` entry.
            Err(Errno::ACCESS) => {
                self.unlock(path);
                self.raw(path, rename)
            }
            other => other,
        };
        to.named("move an entry to or from", new, done)?;
        self.moved(path);
        to.moved(new);
        Ok(())
    }

    /// Forgets what was known about `path` and all beneath it.
    fn moved(&self, path: &RelPath) {
        let mut recent = self.recent.borrow_mut();
        if recent.0.starts_with(path.bytes()) {
            *recent = (Vec::new(), self.fd.clone());
        }
        self.forget_unlocked(path);
    }

    fn handle(&self, path: &RelPath) -> Raw<Rc<OwnedFd>> {
        if path.is_root() {
            return Ok(self.fd.clone());
        }
        self.raw(path, |dir, name| fs::openat(dir, name, HANDLE, Mode::empty())).map(Rc::new)
    }

    fn raw<T>(&self, path: &RelPath, action: impl Fn(BorrowedFd, &[u8]) -> Raw<T>) -> Raw<T> {
        let (dir, name) = path.split();
        match self.dir(dir).and_then(|fd| action(fd.as_fd(), name)) {
            Err(Errno::ACCESS) => {
                self.unlock(&path.parent().unwrap_or_default());
                action(self.dir(dir)?.as_fd(), name)
            }
            other => other,
        }
    }

    pub(super) fn dir(&self, path: &[u8]) -> Raw<Rc<OwnedFd>> {
        let mut recent = self.recent.borrow_mut();
        let (mut fd, mut rest) = match path.strip_prefix(recent.0.as_slice()) {
            Some([]) => return Ok(recent.1.clone()),
            Some([b'/', rest @ ..]) => (recent.1.clone(), rest),
            _ => (self.fd.clone(), path),
        };
        while !rest.is_empty() {
            let cut = rest.get(..PATH_MAX).and_then(|part| part.iter().rposition(|b| *b == b'/'));
            let (part, more) = rest.split_at(cut.unwrap_or(rest.len()));
            let resolve = ResolveFlags::NO_SYMLINKS;
            let flags = HANDLE | OFlags::DIRECTORY;
            fd = Rc::new(fs::openat2(&fd, part, flags, Mode::empty(), resolve)?);
            rest = more.get(1..).unwrap_or_default();
        }
        *recent = (path.to_vec(), fd.clone());
        Ok(fd)
    }

    fn named<T>(
        &self,
        operation: &'static str,
        path: &RelPath,
        result: Result<T, impl Into<std::io::Error>>,
    ) -> Result<T> {
        result.map_err(|cause| Error::Io { operation, path: self.full(path), cause: cause.into() })
    }
}

/// `fchmod` refuses an `O_PATH` descriptor, and `fchmodat` would follow a link.
pub(super) fn chmod(handle: &impl AsFd, mode: u32) -> Raw<()> {
    fs::chmod(magic(handle), Mode::from_raw_mode(mode))
}

pub(super) fn magic(fd: &impl AsFd) -> String {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd())
}
