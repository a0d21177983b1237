//! The walk over a tree's names.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, RawDir, ResolveFlags, Statx, StatxAttributes, StatxFlags,
};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::cache::{Cache, Stamp};
use super::{Survey, SurveyOptions};
use crate::error::{Context, Result};
use crate::files::{as_path, name_of, open};
use crate::protect::{is_dependency, is_setting};
use crate::standin::{Format, is_among_variables};

/// Deeper directories, and those with longer paths, are hidden unsearched.
const MAX_DEPTH: usize = 400;
const MAX_PATH: usize = 3800;
/// Listing fewer entries again is cheaper than writing the index.
const WORTH_SAVING: usize = 32;
/// With this many subdirectories, opening a directory costs less than walking to it for each.
const WORTH_OPENING: usize = 6;
/// So many directories take longer to look at than a thread takes to start.
const WORTH_A_THREAD: usize = 300;

#[derive(Default)]
pub(super) struct Found {
    /// Files that may bear secrets, to judge by their names.
    pub candidates: BTreeMap<PathBuf, Format>,
    /// More of them, if git is told to ignore them.
    pub if_ignored: Vec<(PathBuf, Format)>,
    pub hidden_links: Vec<PathBuf>,
}

/// A directory as last listed.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Dir {
    name: Vec<u8>,
    zone: Zone,
    /// `None`: list it again.
    stamp: Option<Stamp>,
    notes: Vec<(Vec<u8>, Note)>,
    /// Sorted by name.
    children: Vec<Dir>,
    /// How many directories the index had here, this one included.
    #[serde(skip)]
    weight: usize,
}

impl Dir {
    fn weigh(&mut self) -> usize {
        self.weight = 1 + self.children.iter_mut().map(Self::weigh).sum::<usize>();
        self.weight
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Zone {
    #[default]
    Work,
    /// In a `.git` directory.
    Git,
    /// Its refs and logs, where a branch may have any name.
    Refs,
    /// Its object stores, which are not searched below their top.
    Objects,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Note {
    Hidden,
    HiddenLink,
    Candidate(Format),
    IfIgnored(Format),
    Foreign,
    Mount,
    Setting,
    Channel,
    /// These two describe the directory itself.
    WorkTree,
    GitDir,
}

/// Fills in all of `survey` that names decide.
pub(super) fn scan(survey: &mut Survey, options: &SurveyOptions) -> Result<Found> {
    let root = survey.root.clone();
    let fd = open(&root, OFlags::DIRECTORY)?.ok_or(Errno::NOTDIR).at("open", &root)?;
    let cache = Cache::new(&root, options);
    let mut top = cache.load();
    top.zone = if root.iter().any(|name| name == ".git") && root.join("HEAD").is_file() {
        Zone::Git
    } else {
        Zone::Work
    };
    let helpers = match top.weigh() {
        ..WORTH_A_THREAD => 0,
        _ => crate::readers() - 1,
    };
    let (started, helpers) = (SystemTime::now(), &AtomicUsize::new(helpers));
    let (path, noted) = Default::default();
    let mut scan = Scan { root: &root, options, started, helpers, path, noted, learned: 0 };
    scan.visit(&mut top, 0, (fd.as_fd(), 0))?;
    if scan.learned >= WORTH_SAVING {
        cache.save(&top);
    }
    let mut found = Found::default();
    scan.noted.into_iter().for_each(|(path, note)| record(survey, &mut found, path, note));
    Ok(found)
}

struct Scan<'a> {
    root: &'a Path,
    options: &'a SurveyOptions<'a>,
    started: SystemTime,
    /// How many more threads may work at this moment.
    helpers: &'a AtomicUsize,
    /// The directory being visited, relative to the root.
    path: Vec<u8>,
    /// In the order of the walk.
    noted: Vec<(PathBuf, Note)>,
    /// How many entries a saved index would spare the next scan.
    learned: usize,
}

/// An open directory above the one being visited, and how much of the path leads to it.
type Base<'a> = (BorrowedFd<'a>, usize);

impl Scan<'_> {
    fn visit(&mut self, dir: &mut Dir, depth: usize, base: Base) -> Result<()> {
        let too_deep =
            depth > MAX_DEPTH || self.root.as_os_str().len() + self.path.len() > MAX_PATH;
        let refreshed = if too_deep { Err(Errno::NAMETOOLONG) } else { self.refresh(dir, base) };
        let here = as_path(&self.path);
        match refreshed {
            Ok(stat) if depth > 0 => {
                self.noted.extend(self.own_notes(&stat).map(|note| (here.to_owned(), note)));
            }
            Ok(_) => {}
            // It went away meanwhile.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(()),
            // The workload could open it up again, or guess a name in it.
            Err(Errno::ACCESS | Errno::PERM | Errno::NAMETOOLONG) if depth > 0 => {
                self.noted.push((here.to_owned(), Note::Hidden));
                return Ok(());
            }
            Err(error) => return Err(error).at("search", &self.root.join(here)),
        }
        for (name, note) in &dir.notes {
            let path = if name.is_empty() { here.to_owned() } else { here.join(as_path(name)) };
            self.noted.push((path, *note));
        }
        let length = self.path.len();
        let crowded = depth > 0 && dir.children.len() >= WORTH_OPENING;
        let own =
            crowded.then(|| open_dir(base.0, &self.path[base.1..], OFlags::PATH).ok()).flatten();
        let base = own.as_ref().map_or(base, |fd| (fd.as_fd(), length + 1));
        self.visit_all(&mut dir.children, depth + 1, base)
    }

    /// Shares the work with another thread where there is much of it.
    fn visit_all(&mut self, dirs: &mut [Dir], depth: usize, base: Base) -> Result<()> {
        let take = |free: usize| free.checked_sub(1);
        let middle =
            middle(dirs).filter(|_| self.helpers.fetch_update(Relaxed, Relaxed, take).is_ok());
        let Some((first, second)) = middle.map(|middle| dirs.split_at_mut(middle)) else {
            return self.visit_each(dirs, depth, base);
        };
        let mut other = Scan { path: self.path.clone(), noted: Vec::new(), learned: 0, ..*self };
        let mut helped = None;
        std::thread::scope(|scope| {
            let help = || {
                helped = Some(other.visit_all(second, depth, base));
                other.helpers.fetch_add(1, Relaxed);
            };
            let _ = std::thread::Builder::new().stack_size(16 << 20).spawn_scoped(scope, help);
            self.visit_all(first, depth, base)
        })?;
        helped.unwrap_or_else(|| other.visit_each(second, depth, base))?;
        self.noted.append(&mut other.noted);
        self.learned += other.learned;
        Ok(())
    }

    fn visit_each(&mut self, dirs: &mut [Dir], depth: usize, base: Base) -> Result<()> {
        let length = self.path.len();
        for child in dirs {
            if length > 0 {
                self.path.push(b'/');
            }
            self.path.extend_from_slice(&child.name);
            self.visit(child, depth, base)?;
            self.path.truncate(length);
        }
        Ok(())
    }

    fn refresh(&mut self, dir: &mut Dir, (above, skipped): Base) -> rustix::io::Result<Statx> {
        let rel = &self.path[skipped..];
        if dir.stamp.is_some() {
            let stat = inspect(above, rel)?;
            if dir.stamp == Some(Stamp::of(&stat)) {
                return Ok(stat);
            }
        }
        dir.stamp = None;
        let fd = open_dir(above, rel, OFlags::empty())?;
        // Stamp first: a change during the listing then shows next time.
        let stat = inspect(&fd, b"")?;
        let entries = list(&fd)?;
        self.take_notes(dir, &entries);
        let stamp = Stamp::of(&stat);
        if stamp.is_settled(self.started, rustix::fs::fstatfs(&fd)?.f_type as u32) {
            dir.stamp = Some(stamp);
            self.learned += entries.len() + 3;
        }
        Ok(stat)
    }

    fn take_notes(&self, dir: &mut Dir, entries: &[(Vec<u8>, Statx)]) {
        let here = as_path(&self.path);
        let has =
            |name: &[u8]| entries.binary_search_by(|entry| entry.0.as_slice().cmp(name)).is_ok();
        let is_git_dir =
            dir.name == b".git" || has(b"HEAD") && (has(b"objects") || has(b"commondir"));
        let own = [has(b".git").then_some(Note::WorkTree), is_git_dir.then_some(Note::GitDir)];
        dir.notes = own.into_iter().flatten().map(|note| (Vec::new(), note)).collect();
        // Python's environments are kept under such names too.
        let holds_variables =
            is_among_variables(here) && !has(b"pyvenv.cfg") && !has(b"conda-meta");
        let mut earlier = std::mem::take(&mut dir.children);
        let lower_parent = name_of(here).to_ascii_lowercase();
        for (name, stat) in entries {
            let mut note = |note| dir.notes.push((name.clone(), note));
            let kind = FileType::from_raw_mode(stat.stx_mode.into());
            if !self.options.hide.is_empty() && self.options.hide.contains(here.join(as_path(name)))
            {
                note(if kind == FileType::Symlink { Note::HiddenLink } else { Note::Hidden });
                continue;
            }
            let lower = name.to_ascii_lowercase();
            if dir.zone == Zone::Work
                && is_setting(here, &lower_parent, &lower, kind == FileType::Symlink)
            {
                note(Note::Setting);
            }
            if kind == FileType::Directory && dir.zone != Zone::Objects {
                let zone = match (dir.zone, &**name) {
                    (Zone::Work, b".git") => Zone::Git,
                    (Zone::Git, b"refs" | b"logs") if is_git_dir => Zone::Refs,
                    (Zone::Git, b"objects" | b"lfs" | b"rr-cache") if is_git_dir => Zone::Objects,
                    (zone, _) => zone,
                };
                let known = earlier
                    .binary_search_by(|child| child.name.cmp(name))
                    .ok()
                    .map(|at| &mut earlier[at]);
                let fresh = Dir { name: name.clone(), zone, ..Dir::default() };
                dir.children.push(match known.filter(|known| known.zone == zone) {
                    Some(known) => std::mem::replace(known, fresh),
                    None => fresh,
                });
                continue;
            }
            self.own_notes(stat).for_each(&mut note);
            if matches!(kind, FileType::Socket | FileType::Fifo) {
                note(Note::Channel);
            }
            let format = match (dir.zone, &*lower) {
                (Zone::Refs | Zone::Objects, _) => None,
                (zone, b"config" | b"config.worktree") if zone == Zone::Git || is_git_dir => {
                    Some(Format::Settings)
                }
                // The keys that packages ship are public, and some packages need theirs.
                _ => Format::of(&lower_parent, &lower)
                    .or(holds_variables.then_some(Format::DotEnv))
                    .filter(|format| {
                        *format == Format::DotEnv || lower == b"activate" || !is_dependency(here)
                    }),
            };
            let if_ignored = || {
                Format::if_ignored(here, &lower)
                    .filter(|_| dir.zone == Zone::Work && !is_dependency(here))
                    .map(Note::IfIgnored)
            };
            format.map(Note::Candidate).or_else(if_ignored).into_iter().for_each(note);
        }
    }

    fn own_notes(&self, stat: &Statx) -> impl Iterator<Item = Note> + use<> {
        let foreign = (stat.stx_uid, stat.stx_gid) != self.options.owner;
        let mount = stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
        [foreign.then_some(Note::Foreign), mount.then_some(Note::Mount)].into_iter().flatten()
    }
}

/// Where to cut `dirs` most evenly, if each part is then worth a thread.
fn middle(dirs: &[Dir]) -> Option<usize> {
    let (total, mut before) = (dirs.iter().map(|dir| dir.weight).sum::<usize>(), 0);
    let lighter_parts = dirs.iter().map(|dir| {
        before += dir.weight;
        before.min(total - before)
    });
    let (lighter, at) = lighter_parts.zip(1..).max()?;
    (lighter >= WORTH_A_THREAD).then_some(at)
}

fn record(survey: &mut Survey, found: &mut Found, path: PathBuf, note: Note) {
    match note {
        Note::Hidden => survey.hidden.push(path),
        Note::HiddenLink => {
            found.hidden_links.push(path.clone());
            survey.hidden.push(path);
        }
        Note::Candidate(format) => drop(found.candidates.insert(path, format)),
        Note::IfIgnored(format) => found.if_ignored.push((path, format)),
        Note::Foreign => survey.foreign.push(path),
        Note::Mount => survey.mounts.push(path),
        Note::Setting => survey.settings.push(path),
        Note::Channel => survey.channels.push(path),
        Note::WorkTree => survey.work_trees.push(path),
        Note::GitDir => survey.git_dirs.push(path),
    }
}

/// A directory's entries, sorted by name. Inlined, its buffer would be in each frame of the walk.
#[inline(never)]
fn list(dir: &OwnedFd) -> rustix::io::Result<Vec<(Vec<u8>, Statx)>> {
    let mut buffer = [MaybeUninit::uninit(); 16 << 10];
    let mut listing = RawDir::new(dir, &mut buffer);
    let mut names = Vec::new();
    while let Some(entry) = listing.next() {
        names.push(entry?.file_name().to_bytes().to_vec());
    }
    names.retain(|name| !matches!(&**name, b"." | b".."));
    names.sort_unstable();
    let mut entries = Vec::with_capacity(names.len());
    for name in names {
        match inspect(dir, &name) {
            Err(Errno::NOENT) => {}
            stat => entries.push((name, stat?)),
        }
    }
    Ok(entries)
}

fn open_dir(above: BorrowedFd, rel: &[u8], flags: OFlags) -> rustix::io::Result<OwnedFd> {
    let (rel, flags) =
        (if rel.is_empty() { b"." } else { rel }, flags | OFlags::DIRECTORY | OFlags::CLOEXEC);
    rustix::fs::openat2(above, rel, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn inspect(dir: impl AsFd, rel: &[u8]) -> rustix::io::Result<Statx> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
    let wanted =
        StatxFlags::TYPE | StatxFlags::UID | StatxFlags::GID | StatxFlags::INO | StatxFlags::CTIME;
    rustix::fs::statx(dir, rel, flags, wanted)
}
