//! A tree as the workload sees it, reached from outside the box.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, Stat};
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

/// For one file after another: it keeps their directory open, which spares each the way there.
pub struct Nearby<'a> {
    tree: &'a View,
    last: Option<View>,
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

    pub fn nearby(&self) -> Nearby<'_> {
        Nearby { tree: self, last: None }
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
        let name = path.as_os_str().as_bytes();
        if name.contains(&b'/') || matches!(name, b"" | b"..") {
            return Ok(rustix::fs::fstat(self.open_with(path, OFlags::PATH)?)?);
        }
        as_workload(|| Ok(rustix::fs::statat(&self.fd, path, AtFlags::SYMLINK_NOFOLLOW)?))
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
        mut visit: impl FnMut(&Path, FileType) -> Result<bool, E>,
    ) -> Result<(), E> {
        let mut left = vec![(top.to_owned(), FileType::Unknown)];
        while let Some((path, kind)) = left.pop() {
            let kind = match kind {
                FileType::Unknown => self.stat(&path).map(|it| FileType::from_raw_mode(it.st_mode)),
                known => Ok(known),
            };
            if let Ok(kind) = kind
                && visit(&path, kind)?
                && kind.is_dir()
            {
                let entries = self.entries(&path).into_iter().rev();
                left.extend(entries.map(|(name, kind)| (path.join(name), kind)));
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

    fn entries(&self, directory: &Path) -> Vec<(OsString, FileType)> {
        let listing = self.open_with(directory, OFlags::DIRECTORY).and_then(|fd| Ok(Dir::new(fd)?));
        let mut entries: Vec<(OsString, _)> = (listing.into_iter().flatten().map_while(Result::ok))
            .map(|entry| {
                (OsStr::from_bytes(entry.file_name().to_bytes()).into(), entry.file_type())
            })
            .collect();
        entries.retain(|(name, _)| name != "." && name != "..");
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries
    }

    fn inside<T>(&self, path: &Path, act: fn(&Self, &Path) -> io::Result<T>) -> Option<T> {
        act(self, path.strip_prefix(&self.root).ok()?).ok()
    }
}

impl Nearby<'_> {
    /// Does `act` with the view of the directory that `path` is in, and its name there.
    pub fn with<T>(
        &mut self,
        path: &Path,
        act: impl FnOnce(&View, &Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else {
            return act(self.tree, path);
        };
        let directory =
            match self.last.take().filter(|last| last.root.as_os_str() == parent.as_os_str()) {
                Some(last) => last,
                None => {
                    let fd = self.tree.open_with(parent, OFlags::PATH | OFlags::DIRECTORY)?;
                    View { root: parent.to_owned(), fd }
                }
            };
        act(self.last.insert(directory), name.as_ref())
    }
}

/// For git's ignore rules. What the workload could not read does not exist.
impl Files for View {
    fn kind(&self, path: &Path) -> septum_project::Result<Option<Kind>> {
        Ok(self.inside(path, Self::stat).as_ref().map(Kind::of))
    }

    fn open(&self, path: &Path) -> septum_project::Result<Option<File>> {
        Ok(self.inside(path, Self::file))
    }

    fn link(&self, path: &Path) -> septum_project::Result<Option<PathBuf>> {
        Ok(self.inside(path, Self::target))
    }

    fn list(&self, path: &Path) -> septum_project::Result<Vec<OsString>> {
        let entries = self.inside(path, |view, path| Ok(view.entries(path))).unwrap_or_default();
        Ok(entries.into_iter().map(|(name, _)| name).collect())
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
