//! What the project's files held when the run began.
//!
//! Once the host has edited a file, nothing in the tree says what it held before. Git has that
//! content if the file matched the index, which can only be found out while it still does.

use std::cell::{LazyCell, RefCell};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use septum_project::{Files, Git, GitDirs, Host, IndexEntry, Kind};

use crate::batch::Batch;
use crate::change::{Change, Class, Side};
use crate::copies::MAX_FILE;
use crate::disk::Node;
use crate::disk::stored::Pack;
use crate::stage::Stage;

/// How much is read of the files that the index does not vouch for, and how much of that is kept.
const MAX_READ: u64 = 32 << 20;
const MAX_KEPT: usize = 2 << 20;
const PERMISSIONS: u64 = 0o7777;

#[derive(Default)]
pub(crate) struct Base {
    /// Git replaces its index by a rename, so an open one stays as it was.
    index: Option<(PathBuf, File)>,
    noted: OnceLock<Noted>,
}

#[derive(Default)]
struct Noted {
    /// The sorted digests of each path and blob that matched, with the file's size.
    clean: Vec<(u64, u64)>,
    /// For tracked files and their directories, sorted: a digest of the path, with the permissions
    /// in its lowest bits.
    modes: Vec<u64>,
    /// The content of files with uncommitted edits.
    dirty: HashMap<PathBuf, Vec<u8>>,
}

/// The host, with another file in the place of one.
struct Swapped<'a>(&'a Path, &'a File);

impl Base {
    pub fn open(project: &Path) -> Self {
        let path = GitDirs::of(&Host, project).ok().flatten().map(|dirs| dirs.dir.join("index"));
        let index = path.and_then(|path| Some((path.clone(), Host.open(&path).ok()??)));
        Self { index, noted: OnceLock::new() }
    }
}

impl Stage {
    /// Notes which files match git's index, so that edits made beside the run can be merged. This
    /// looks at every tracked file: call it on a thread of its own, once the run has lasted a moment.
    pub fn note_base(&self) {
        self.noted();
    }

    fn noted(&self) -> &Noted {
        self.base.noted.get_or_init(|| self.look_at_tracked_files().unwrap_or_default())
    }

    fn look_at_tracked_files(&self) -> Option<Noted> {
        let (root, (path, index)) = (&self.trees()[0].real, self.base.index.as_ref()?);
        let indexed = Node::from(rustix::fs::fstat(index).ok()?).mtime;
        let files = Swapped(path, index);
        let git = Git::open(&files, root).ok()??;
        let untouched = |path: &Path| {
            let node = Node::from(rustix::fs::lstat(root.join(path)).ok()?);
            (!node.touched_since(self.started)).then_some(node)
        };
        let mode =
            |path: &Path, node: Node| digest(path) & !PERMISSIONS | node.permissions() as u64;
        let found = RefCell::new((Noted::default(), 0, 0, PathBuf::new()));
        let look = |entry: &IndexEntry| {
            let (path, id) = (Path::new(OsStr::from_bytes(&entry.path)), entry.id);
            let (size, mtime) = (entry.size.into(), (entry.mtime.0.into(), entry.mtime.1.into()));
            let (noted, read, kept, last) = &mut *found.borrow_mut();
            let dirs = path.ancestors().skip(1).take_while(|dir| !last.starts_with(dir));
            noted.modes.extend(dirs.filter_map(|dir| Some(mode(dir, untouched(dir)?))));
            path.clone_into(last);
            let node = untouched(path).inspect(|node| noted.modes.push(mode(path, *node)));
            let node = node.filter(|node| node.size <= MAX_FILE)?;
            let matched = (digest((path, id.as_bytes())), node.size);
            // A file as young as the index may have changed again within the same tick.
            if (node.size, node.mtime) == (size, mtime) && mtime < indexed {
                noted.clean.push(matched);
            } else if *read < MAX_READ {
                *read += node.size + 4096;
                let content =
                    Host.read(&root.join(path)).ok()?.filter(|_| untouched(path).is_some())?;
                if git.blob_id(&content) == id {
                    noted.clean.push(matched);
                } else if *kept < MAX_KEPT {
                    *kept += content.len();
                    noted.dirty.insert(path.to_owned(), content);
                }
            }
            Some(())
        };
        git.each_entry(&|entry| _ = look(entry)).ok()?;
        let mut noted = found.into_inner().0;
        noted.clean.sort_unstable();
        noted.modes.sort_unstable();
        Some(noted)
    }
}

/// Gives each change that met an edit a copy of the content that it started from, if that is known.
/// Also finds the files that the host deleted, which leaves only a mark on their directory.
pub(crate) fn attach(batch: &mut Batch) -> crate::Result<()> {
    let stage = batch.stage;
    let files = stage.base.index.as_ref().map(|(path, index)| Swapped(path, index));
    let git = LazyCell::new(|| Git::open(files.as_ref()?, &stage.trees()[0].real).ok()?);
    let mut may_have_moved = None;
    for at in 0..batch.changes().len() {
        let change = &batch.changes()[at];
        let orphan =
            change.before.is_none() && change.has_leaf() && is_in_edited_dir(batch, change);
        if !(change.edited || orphan) || stage.is_concealed(change) {
            continue;
        }
        let seen = stage.notes().seen.get(&change.key()).copied();
        let is_first_version = seen
            .is_none_or(|seen| seen.real.is_some_and(|node| !node.touched_since(stage.started)));
        let content = match (seen.and_then(|seen| seen.copy), &files) {
            (Some((number, span)), _) => Pack(stage.batch_dir(number).join("copies")).get(span),
            _ if !is_first_version => None,
            (_, Some(files)) if stage.full(change) == files.0 => files.read(files.0).ok().flatten(),
            _ => git
                .as_ref()
                .filter(|_| change.tree == 0)
                .and_then(|git| tracked(stage, git, change)),
        };
        // A file that was copied up had a real one, here unless the box has moved it.
        let is_source = |other: &Change| {
            other.class != Class::Git
                && other.leaf(Side::Before).is_some()
                && !is_copied_up(batch, other)
        };
        let mut was_there = || match seen {
            Some(seen) => seen.real.is_some(),
            None => {
                is_copied_up(batch, change)
                    && !*may_have_moved.get_or_insert_with(|| batch.changes().iter().any(is_source))
            }
        };
        let edited = change.edited || content.is_some() || was_there();
        let mode = match seen {
            Some(seen) => seen.upper.map(|node| node.permissions()),
            None => first_mode(stage, change),
        };
        let span = batch.copies().add(content.as_slice())?.pop();
        let change = &mut batch.ledger.changes[at];
        (change.base, change.base_mode, change.edited) = (span, mode.filter(|_| edited), edited);
    }
    Ok(())
}

fn is_copied_up(batch: &Batch, change: &Change) -> bool {
    let marks = || batch.store(change.tree, Side::After)?.attribute_names(&change.path);
    change.leaf(Side::After).is_some_and(|node| node.links == 1)
        && marks().is_ok_and(|marks| marks.iter().any(|mark| mark == b"user.overlay.origin"))
}

fn is_in_edited_dir(batch: &Batch, change: &Change) -> bool {
    let dir = change.path.parent().and_then(|dir| batch.get(change.tree, &dir));
    change.class == Class::Work
        && dir.is_some_and(|dir| {
            dir.before.map_or(dir.edited, |node| node.mtime > batch.stage.started)
        })
}

fn tracked(stage: &Stage, git: &Git, change: &Change) -> Option<Vec<u8>> {
    // Only a look taken before the edit is of use, and a run that was over at once has none.
    let path = change.path.as_path();
    let noted = (change.edited || stage.base.noted.get().is_some()).then(|| stage.noted())?;
    if let Some(content) = noted.dirty.get(path) {
        return Some(content.clone());
    }
    let id = git.index_blob(path).ok()??;
    let wanted = digest((path, id.as_bytes()));
    let (_, size) = noted.clean[noted.clean.binary_search_by_key(&wanted, |it| it.0).ok()?];
    let blob = git.object(&id).ok()??.data;
    if blob.len() as u64 == size {
        return Some(blob);
    }
    // Git may have changed the ends of lines as it checked the file out.
    let converted = blob.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    (converted.len() as u64 == size).then_some(converted)
}

fn first_mode(stage: &Stage, change: &Change) -> Option<u32> {
    let modes = (change.tree == 0 && change.edited).then(|| &stage.noted().modes)?;
    let wanted = digest(change.path.as_path()) & !PERMISSIONS;
    let at = modes.binary_search_by_key(&wanted, |noted| noted & !PERMISSIONS).ok()?;
    Some((modes[at] & PERMISSIONS) as u32)
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

impl Files for Swapped<'_> {
    fn kind(&self, path: &Path) -> septum_project::Result<Option<Kind>> {
        Host.kind(path)
    }

    fn open(&self, path: &Path) -> septum_project::Result<Option<File>> {
        match path == self.0 {
            // Opened anew, for a position of its own.
            true => Ok(File::open(format!("/proc/self/fd/{}", self.1.as_raw_fd())).ok()),
            false => Host.open(path),
        }
    }

    fn link(&self, path: &Path) -> septum_project::Result<Option<PathBuf>> {
        Host.link(path)
    }

    fn list(&self, path: &Path) -> septum_project::Result<Vec<OsString>> {
        Host.list(path)
    }
}
