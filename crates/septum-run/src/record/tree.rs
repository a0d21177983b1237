//! A tree at the start of a run, what differs at its end, and a copy for a replay.
//!
//! Trees are read through the box, so a recording has stand-ins for secrets and no hidden file.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, Stat, Timespec, Timestamps};

use super::View;
use super::evidence::{self, Evidence};
use super::format::{Change, Content, Digest, Node, Word};

/// Larger results are compared by digest alone.
const SMALL: i64 = 1 << 20;

pub struct Snapshot {
    view: View,
    entries: BTreeMap<PathBuf, (Content, Stat)>,
    pub digest: Digest,
}

impl Snapshot {
    pub fn take(view: View, evidence: &Evidence, earlier: &Evidence) -> io::Result<Self> {
        let mut entries = BTreeMap::new();
        view.walk(Path::new(""), |path, stat| {
            let content = content(&view, path, stat, |file| evidence.put_file(file, earlier))?;
            entries.extend(content.map(|content| (path.to_owned(), (content, *stat))));
            io::Result::Ok(true)
        })?;
        let node = |(path, (content, stat)): (&PathBuf, &(Content, Stat))| Node {
            path: Word::new(path),
            content: content.clone(),
            mode: permissions(stat),
            mtime: (stat.st_mtime, stat.st_mtime_nsec as i64),
        };
        let digest = evidence.put_json(&entries.iter().map(node).collect::<Vec<_>>())?;
        Ok(Self { view, entries, digest })
    }

    /// The tree that `digest` lists, of which `view` shows an untouched copy.
    pub fn restored(view: View, evidence: &Evidence, digest: &str) -> io::Result<Self> {
        let mut entries = BTreeMap::new();
        for Node { path, content, .. } in evidence.read_json::<Vec<Node>>(digest)? {
            let stat = view.stat(&path.path())?;
            entries.insert(path.path(), (content, stat));
        }
        Ok(Self { view, entries, digest: digest.into() })
    }

    pub fn root(&self) -> &Path {
        self.view.root()
    }

    /// What differs now, whatever the gate has made of it. Each path starts with `prefix`.
    fn changes(&self, prefix: &Path, evidence: &Evidence) -> io::Result<Vec<Change>> {
        let view = &self.view;
        let is_ignored = view.ignored();
        let (mut changes, mut gone) = (Vec::new(), self.entries.clone());
        let mut note = |path: &Path, now, ignored| {
            changes.push(Change { path: Word::new(prefix.join(path)), now, ignored });
        };
        view.walk(Path::new(""), |path, stat| {
            let before = gone.remove(path);
            if before.as_ref().is_some_and(|(_, then)| identity(then) == identity(stat)) {
                return Ok(true);
            }
            let ignored = is_ignored(path, FileType::from_raw_mode(stat.st_mode).is_dir());
            let now = content(view, path, stat, |mut file| {
                let digest = evidence::copy(&file, io::sink())?;
                let untouched =
                    matches!(&before, Some((Content::File(then), _)) if *then == digest);
                if untouched || ignored || stat.st_size > SMALL {
                    return Ok(digest);
                }
                let mut draft = evidence.draft()?;
                file.rewind()?;
                io::copy(&mut file, &mut draft)?;
                draft.seal()
            })?;
            let now = now.map(|content| (content, permissions(stat)));
            if now != before.map(|(content, then)| (content, permissions(&then))) {
                note(path, now, ignored);
            }
            io::Result::Ok(true)
        })?;
        for (path, (content, _)) in gone {
            note(&path, None, is_ignored(&path, content == Content::Directory));
        }
        Ok(changes)
    }
}

/// What differs in all the trees of a run, of which the first is the project.
pub fn changes(snapshots: &[Snapshot], evidence: &Evidence) -> io::Result<Vec<Change>> {
    let mut changes = Vec::new();
    for (number, snapshot) in snapshots.iter().enumerate() {
        let prefix = if number == 0 { Path::new("") } else { snapshot.root() };
        changes.extend(snapshot.changes(prefix, evidence)?);
    }
    Ok(changes)
}

/// Makes the tree that `digest` lists at `root`, which must not exist.
pub fn restore(evidence: &Evidence, digest: &str, root: &Path) -> io::Result<()> {
    let nodes: Vec<Node> = evidence.read_json(digest)?;
    for Node { path, content, .. } in &nodes {
        let path = root.join(path.path());
        match content {
            Content::Directory => fs::create_dir(path)?,
            Content::File(digest) => evidence.read_into(digest, File::create_new(path)?)?,
            Content::Link(target) => symlink(target.path(), path)?,
            Content::Fifo => rustix::fs::mkfifoat(CWD, path, Mode::RUSR)?,
            Content::Unreadable => drop(File::create_new(path)?),
        }
    }
    // Children first: their directory may be closed to its owner, and its time must come last.
    for Node { path, content, mode, mtime: (tv_sec, tv_nsec) } in nodes.into_iter().rev() {
        let (path, time) = (root.join(path.path()), Timespec { tv_sec, tv_nsec });
        let times = Timestamps { last_access: time, last_modification: time };
        rustix::fs::utimensat(CWD, &path, &times, AtFlags::SYMLINK_NOFOLLOW)?;
        match content {
            Content::Link(_) => {}
            Content::Unreadable => {
                fs::set_permissions(path, Permissions::from_mode(mode & !0o444))?
            }
            _ => fs::set_permissions(path, Permissions::from_mode(mode))?,
        }
    }
    Ok(())
}

/// `None` for a socket or a device.
fn content(
    view: &View,
    path: &Path,
    stat: &Stat,
    store: impl FnOnce(File) -> io::Result<Digest>,
) -> io::Result<Option<Content>> {
    Ok(match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => Some(Content::Directory),
        FileType::Symlink => Some(Content::Link(Word::new(view.target(path)?))),
        FileType::Fifo => Some(Content::Fifo),
        FileType::RegularFile => Some(match view.file(path) {
            Ok(file) => Content::File(store(file)?),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Content::Unreadable,
            Err(error) => return Err(error),
        }),
        _ => None,
    })
}

/// Without set-id bits, which a copy must not have.
fn permissions(stat: &Stat) -> u32 {
    stat.st_mode & 0o1777
}

/// No write leaves all of this as it was.
fn identity(stat: &Stat) -> impl PartialEq {
    (stat.st_ino, stat.st_size, stat.st_mode, stat.st_ctime, stat.st_ctime_nsec)
}
