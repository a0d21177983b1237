//! Reading a hostile tree.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{CWD, Dir, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;

use crate::error::{Context, Error, Result};

/// The most that [`Files::read`] takes into memory.
const READ_LIMIT: u64 = 256 << 20;
/// The kernel gives up after as many links.
const MAX_LINKS: usize = 40;

/// One state of the file system. A path that leads through a link does not exist.
pub trait Files {
    fn kind(&self, path: &Path) -> Result<Option<Kind>>;

    /// Opens a regular file; anything else is `None`.
    fn open(&self, path: &Path) -> Result<Option<File>>;

    /// The text of a link; anything else is `None`.
    fn link(&self, path: &Path) -> Result<Option<PathBuf>>;

    /// The names in a directory; anything else is empty.
    fn list(&self, path: &Path) -> Result<Vec<OsString>>;

    /// The content of a regular file; anything else is `None`.
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.open(path)?.map(|file| read_at_most(&file, path, READ_LIMIT)).transpose()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Dir,
    File { executable: bool },
    Link,
    Other,
}

/// The file system as it is now.
#[derive(Clone, Copy, Debug)]
pub struct Host;

impl Files for Host {
    fn kind(&self, path: &Path) -> Result<Option<Kind>> {
        Ok(stat(path)?.as_ref().map(Kind::of))
    }

    fn open(&self, path: &Path) -> Result<Option<File>> {
        let Some(fd) = open(path, OFlags::NONBLOCK | OFlags::NOCTTY)? else { return Ok(None) };
        let kind = Kind::of(&rustix::fs::fstat(&fd).at("inspect", path)?);
        Ok(matches!(kind, Kind::File { .. }).then(|| fd.into()))
    }

    fn link(&self, path: &Path) -> Result<Option<PathBuf>> {
        let Some(fd) = open(path, OFlags::PATH)? else { return Ok(None) };
        match rustix::fs::readlinkat(fd, c"", Vec::new()) {
            Ok(text) => Ok(Some(OsString::from_vec(text.into_bytes()).into())),
            Err(Errno::NOENT | Errno::INVAL) => Ok(None),
            Err(error) => Err(error).at("read the link", path),
        }
    }

    fn list(&self, path: &Path) -> Result<Vec<OsString>> {
        let Some(fd) = open(path, OFlags::DIRECTORY)? else { return Ok(Vec::new()) };
        let mut names = Vec::new();
        for entry in Dir::new(fd).at("list", path)? {
            match entry.at("list", path)?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(OsStr::from_bytes(name).to_owned()),
            }
        }
        Ok(names)
    }
}

impl Host {
    /// The names in a directory, each with whether it may be a directory. Empty if it cannot be listed.
    pub fn entries(&self, dir: &Path) -> Vec<(OsString, bool)> {
        let listing = open(dir, OFlags::DIRECTORY).ok().flatten().and_then(|fd| Dir::new(fd).ok());
        let entries = listing.into_iter().flatten().map_while(Result::ok).map(|entry| {
            let is_dir = matches!(entry.file_type(), FileType::Directory | FileType::Unknown);
            (OsStr::from_bytes(entry.file_name().to_bytes()).to_owned(), is_dir)
        });
        entries.filter(|(name, _)| name != "." && name != "..").collect()
    }

    /// Describes an entry; a link is not followed.
    pub fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        stat(path)
    }
}

impl Kind {
    pub fn of(stat: &Stat) -> Self {
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => Self::Dir,
            FileType::RegularFile => Self::File { executable: stat.st_mode & 0o111 != 0 },
            FileType::Symlink => Self::Link,
            _ => Self::Other,
        }
    }
}

/// Where a program that does follow links would end up. Only the links themselves are read.
pub(crate) struct Resolved {
    pub path: PathBuf,
    /// Every link on the way: replacing one changes the outcome.
    pub links: Vec<PathBuf>,
}

pub(crate) fn resolve(files: &dyn Files, path: &Path) -> Result<Resolved> {
    let steps = |path: &Path| -> Vec<OsString> {
        let parts = path.components().rev().filter(|part| *part != Component::CurDir);
        parts.map(|part| part.as_os_str().to_owned()).collect()
    };
    let mut resolved = Resolved { path: PathBuf::from("/"), links: Vec::new() };
    let mut left = steps(path);
    while let Some(step) = left.pop() {
        if step == ".." {
            resolved.path.pop();
            continue;
        }
        resolved.path.push(step);
        if resolved.links.len() < MAX_LINKS
            && let Some(text) = files.link(&resolved.path)?
        {
            resolved.links.push(resolved.path.clone());
            resolved.path.pop();
            left.extend(steps(&text));
        }
    }
    Ok(resolved)
}

pub(crate) fn read_at_most(file: &File, path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    file.take(limit + 1).read_to_end(&mut bytes).at("read", path)?;
    if bytes.len() as u64 > limit {
        return Err(Error::TooLarge { path: path.to_owned(), limit });
    }
    Ok(bytes)
}

pub(crate) fn stat(path: &Path) -> Result<Option<Stat>> {
    open(path, OFlags::PATH)?.map(|fd| rustix::fs::fstat(fd).at("inspect", path)).transpose()
}

pub(crate) fn open(path: &Path, flags: OFlags) -> Result<Option<OwnedFd>> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    match rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Ok(fd) => Ok(Some(fd)),
        // Sockets and whiteouts give ENXIO.
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NXIO) => Ok(None),
        Err(error) => Err(error).at("open", path),
    }
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn as_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// The last component, or nothing for `/`.
pub(crate) fn name_of(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}

/// The directory that holds `path`; `/` holds itself.
pub(crate) fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// How many threads to read a large tree with. More would mostly wait for each other.
pub fn readers() -> usize {
    static COUNT: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, |it| it.get().min(8)));
    *COUNT
}
