//! A tree as the workload sees it, reached from outside the box.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{Dir, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use septum_project::{Files, Git, Ignores, Kind};

/// The kernel gives up after as many links.
const MAX_LINKS: usize = 40;

/// Paths are relative to the tree. The kernel resolves each beneath the tree's descriptor when it
/// is opened, and follows no link: [`Self::resolve`] is for that.
pub struct View {
    root: PathBuf,
    fd: OwnedFd,
}

impl View {
    /// The tree at `root` in the file system whose `/` is `top`.
    pub fn new(top: impl AsFd, root: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        let fd = rustix::fs::openat2(top, root, flags, Mode::empty(), resolve)?;
        Ok(Self { root: root.to_owned(), fd })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn open_with(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        as_workload(|| Ok(rustix::fs::openat2(&self.fd, path, flags, Mode::empty(), resolve)?))
    }

    /// Opens a regular file for reading.
    pub fn file(&self, path: &Path) -> io::Result<File> {
        let fd = self.open_with(path, OFlags::NONBLOCK | OFlags::NOCTTY)?;
        match FileType::from_raw_mode(rustix::fs::fstat(&fd)?.st_mode) {
            FileType::RegularFile => Ok(fd.into()),
            FileType::Directory => Err(Errno::ISDIR.into()),
            _ => Err(io::Error::other("it is not a regular file")),
        }
    }

    pub fn stat(&self, path: &Path) -> io::Result<Stat> {
        Ok(rustix::fs::fstat(self.open_with(path, OFlags::PATH)?)?)
    }

    /// The text of a link.
    pub fn target(&self, path: &Path) -> io::Result<PathBuf> {
        let text = rustix::fs::readlinkat(self.open_with(path, OFlags::PATH)?, c"", Vec::new())?;
        Ok(OsString::from_vec(text.into_bytes()).into())
    }

    /// Where `path` leads, without `..` or links; `None` if that is outside the tree. It may be
    /// absolute, and need not exist.
    pub fn resolve(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        let (mut real, mut left) = (PathBuf::new(), path.to_owned());
        let mut links = 0..MAX_LINKS;
        loop {
            let mut steps = left.components();
            let mut rest = None;
            match steps.next() {
                None => return Ok(Some(real)),
                Some(Component::RootDir) => {
                    let Ok(inside) = left.strip_prefix(&self.root) else { return Ok(None) };
                    (real, rest) = (PathBuf::new(), Some(inside.to_owned()));
                }
                Some(Component::ParentDir) if !real.pop() => return Ok(None),
                Some(Component::Normal(name)) => match self.target(&real.join(name)) {
                    Ok(target) => {
                        links.next().ok_or(Errno::LOOP)?;
                        rest = Some(target.join(steps.as_path()));
                    }
                    Err(_) => real.push(name),
                },
                Some(_) => {}
            }
            left = rest.unwrap_or_else(|| steps.as_path().to_owned());
        }
    }

    /// Visits `top` and all beneath it, in order. `visit` says whether to enter a directory. One
    /// that cannot be listed counts as empty.
    pub fn walk<E>(
        &self,
        top: &Path,
        mut visit: impl FnMut(&Path, &Stat) -> Result<bool, E>,
    ) -> Result<(), E> {
        let mut left = vec![top.to_owned()];
        while let Some(path) = left.pop() {
            if let Ok(stat) = self.stat(&path)
                && visit(&path, &stat)?
                && FileType::from_raw_mode(stat.st_mode).is_dir()
            {
                left.extend(self.names(&path).iter().rev().map(|name| path.join(name)));
            }
        }
        Ok(())
    }

    /// Tells whether git ignores a path, given whether that is a directory. What git tracks, it
    /// does not ignore.
    pub fn ignored(&self) -> impl Fn(&Path, bool) -> bool {
        let home = std::env::home_dir().unwrap_or_default();
        let (rules, git) = (Ignores::new(self, &self.root, &home), Git::open(self, &self.root));
        move |path, is_dir| {
            rules.as_ref().is_ok_and(|rules| rules.is_ignored(path, is_dir).unwrap_or(false))
                && !matches!(&git, Ok(Some(git)) if git.is_tracked(path).unwrap_or(false))
        }
    }

    fn names(&self, directory: &Path) -> Vec<OsString> {
        let listing = self.open_with(directory, OFlags::DIRECTORY).and_then(|fd| Ok(Dir::new(fd)?));
        let entries = listing.into_iter().flatten().map_while(Result::ok);
        let name =
            |entry: rustix::fs::DirEntry| OsStr::from_bytes(entry.file_name().to_bytes()).into();
        let mut names: Vec<OsString> = entries.map(name).collect();
        names.retain(|name| name != "." && name != "..");
        names.sort();
        names
    }

    fn inside<T>(&self, path: &Path, act: fn(&Self, &Path) -> io::Result<T>) -> Option<T> {
        act(self, path.strip_prefix(&self.root).ok()?).ok()
    }
}

/// For git's ignore rules. What the workload could not read does not exist.
impl Files for View {
    fn kind(&self, path: &Path) -> septum_project::Result<Option<Kind>> {
        Ok(self.inside(path, Self::stat).map(|stat| match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => Kind::Dir,
            FileType::RegularFile => Kind::File { executable: stat.st_mode & 0o111 != 0 },
            FileType::Symlink => Kind::Link,
            _ => Kind::Other,
        }))
    }

    fn open(&self, path: &Path) -> septum_project::Result<Option<File>> {
        Ok(self.inside(path, Self::file))
    }

    fn link(&self, path: &Path) -> septum_project::Result<Option<PathBuf>> {
        Ok(self.inside(path, Self::target))
    }

    fn list(&self, path: &Path) -> septum_project::Result<Vec<OsString>> {
        Ok(self.inside(path, |view, path| Ok(view.names(path))).unwrap_or_default())
    }
}

/// Acts with the workload's rights: a root caller's supervisor has capabilities, and it has none.
/// Calls do not nest.
pub fn as_workload<T>(act: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    static OURS: LazyLock<rustix::io::Result<CapabilitySets>> =
        LazyLock::new(|| capabilities(None));
    let ours = (*OURS)?;
    if ours.effective.is_empty() {
        return act();
    }
    set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..ours })?;
    let result = act();
    set_capabilities(None, ours)?;
    result
}
