//! Hearing of changes in the trees.

use std::collections::{HashMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use septum_project::{Host, is_dependency};

use crate::error::{At, Error, Result};

/// A workload can make events faster than they are read, and must not keep a cover off that way.
const MOST_AT_ONCE: usize = 1 << 15;
/// Busy parts of a git directory in which nothing is protected.
const STORES: [&str; 5] = ["objects", "refs", "logs", "lfs", "rr-cache"];
const ARRIVALS: WatchFlags = WatchFlags::CREATE.union(WatchFlags::MOVED_TO);
const DEPARTURES: WatchFlags = WatchFlags::DELETE.union(WatchFlags::MOVED_FROM);

pub(super) struct Watch {
    inotify: Arc<OwnedFd>,
    dirs: HashMap<i32, PathBuf>,
    /// The person's editor draws on the same allowance of watches.
    share: usize,
}

pub(super) enum News {
    Entry {
        path: PathBuf,
        created: bool,
        written: bool,
    },
    /// The kernel dropped some.
    Lost,
}

impl Watch {
    pub fn new() -> Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
            .map_err(|errno| exhausted(errno, "instances"))?;
        let allowance = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches");
        let allowance = allowance.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(8192);
        Ok(Self { inotify: inotify.into(), dirs: HashMap::new(), share: allowance / 4 })
    }

    /// Readable when there is news. Its last close waits about 10 ms for the kernel.
    pub fn events(&self) -> Arc<OwnedFd> {
        self.inotify.clone()
    }

    /// Watches a directory that the run cannot do without.
    pub fn require(&mut self, dir: &Path) -> Result<()> {
        self.insist(dir, ARRIVALS | DEPARTURES | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB)
    }

    /// The same, for nothing but the coming and going of its entries.
    pub fn require_names(&mut self, dir: &Path) -> Result<()> {
        self.insist(dir, ARRIVALS | DEPARTURES)
    }

    fn insist(&mut self, dir: &Path, events: WatchFlags) -> Result<()> {
        match self.add(dir, events) {
            Err(errno @ Errno::NOSPC) => Err(exhausted(errno, "watches")),
            // One that has gone, or is closed to the person, has nothing to tell.
            _ => Ok(()),
        }
    }

    /// Watches `top` and the directories beneath it where people keep files, the nearest first.
    /// `found` gets each entry on the way.
    pub fn spread(&mut self, top: &Path, found: &mut dyn FnMut(&Path)) {
        self.spread_with(top, ARRIVALS | WatchFlags::CLOSE_WRITE, found);
    }

    /// Hears of writes beside `path` from now on. In a new directory, only arrivals are heard of at first.
    pub fn heed(&mut self, path: &Path) {
        let is_watched = |dir: &Path| self.dirs.values().any(|watched| watched == dir);
        if let Some(dir) =
            path.parent().filter(|dir| self.dirs.len() < self.share || is_watched(dir))
        {
            let _ = self.add(dir, WatchFlags::CLOSE_WRITE);
        }
    }

    fn spread_with(&mut self, top: &Path, events: WatchFlags, found: &mut dyn FnMut(&Path)) {
        let mut left = VecDeque::from([top.to_owned()]);
        while let Some(dir) = left.pop_front() {
            // Before the listing, so that no entry falls between the two.
            let watched = (self.dirs.len() < self.share).then(|| self.add(&dir, events));
            let entries = Host.entries(&dir);
            let has = |name: &str| entries.iter().any(|entry| entry.0 == name);
            let (is_git_dir, is_cache) = (has("HEAD"), has("CACHEDIR.TAG"));
            let is_skipped = |name: &OsString| {
                is_cache
                    || is_dependency(Path::new(name))
                    || is_git_dir && STORES.iter().any(|store| name == store)
            };
            for (name, is_dir) in &entries {
                let path = dir.join(name);
                found(&path);
                if *is_dir && !is_skipped(name) && watched != Some(Err(Errno::NOTDIR)) {
                    left.push_back(path);
                }
            }
        }
    }

    /// What has happened since the last call, with the entries of new directories.
    pub fn drain(&mut self) -> Result<Vec<News>> {
        let (mut news, new_dirs) = self.read()?;
        for dir in new_dirs.iter().filter(|dir| !is_store(dir)) {
            self.spread_with(dir, ARRIVALS, &mut |path| {
                news.push(News::Entry { path: path.to_owned(), created: true, written: false });
            });
        }
        Ok(news)
    }

    /// The events alone, and the new directories.
    pub fn read(&mut self) -> Result<(Vec<News>, Vec<PathBuf>)> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&*self.inotify, &mut buffer);
        let (mut news, mut new_dirs) = (Vec::new(), Vec::new());
        while news.len() < MOST_AT_ONCE || !reader.is_buffer_empty() {
            let event = match reader.next() {
                Err(Errno::AGAIN) => break,
                event => event.during("watch the project")?,
            };
            let what = event.events();
            if what.contains(ReadFlags::QUEUE_OVERFLOW) {
                news.push(News::Lost);
            } else if what.contains(ReadFlags::IGNORED) {
                self.dirs.remove(&event.wd());
            } else if let Some((dir, name)) = self.dirs.get(&event.wd()).zip(event.file_name()) {
                let name = Path::new(OsStr::from_bytes(name.to_bytes()));
                let arrived = what.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO);
                if arrived && what.contains(ReadFlags::ISDIR) && !is_dependency(name) {
                    new_dirs.push(dir.join(name));
                }
                let (created, written) =
                    (what.contains(ReadFlags::CREATE), what.contains(ReadFlags::CLOSE_WRITE));
                news.push(News::Entry { path: dir.join(name), created, written });
            }
        }
        Ok((news, new_dirs))
    }

    fn add(&mut self, dir: &Path, events: WatchFlags) -> Result<(), Errno> {
        let manner = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::MASK_ADD;
        self.dirs.insert(inotify::add_watch(&*self.inotify, dir, events | manner)?, dir.to_owned());
        Ok(())
    }
}

fn is_store(dir: &Path) -> bool {
    dir.parent().is_some_and(|parent| parent.ends_with(".git"))
        && STORES.iter().any(|store| dir.ends_with(store))
}

fn exhausted(errno: Errno, what: &str) -> Error {
    Error::Refused(format!(
        "cannot watch the project, as a live run must: {errno}. Raise the sysctl \
         fs.inotify.max_user_{what}, or run with --staged."
    ))
}
