//! A tree at the start of a run, and what differs at its end.
//!
//! Trees are read through the box, so a recording has stand-ins for secrets and no hidden file.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Stat};

use super::View;
use super::evidence::{self, Evidence};
use super::format::{Change, Content, Digest, Node, Part, Word};
use super::host::Layers;
use crate::spread;

/// Larger results are compared by digest alone.
const SMALL: i64 = 1 << 20;
/// A file up to this size is read sooner than a piece of its own could be linked.
const PACKED: i64 = 32 << 10;
/// How many entries a part has on average, and at most.
const PART: (u64, usize) = (128, 512);

pub struct Snapshot {
    view: View,
    entries: HashMap<OsString, (Content, Stat)>,
    pub digest: Digest,
    /// Only where the host may change the tree.
    pub layers: Option<Layers>,
}

impl Snapshot {
    pub fn take(view: View, evidence: &Evidence, earlier: &Evidence) -> io::Result<Self> {
        let taken = in_parts(&view, |found| keep(&view, found, evidence, earlier));
        let (parts, stats): (Vec<_>, Vec<_>) = taken.into_iter().collect::<io::Result<_>>()?;
        let digest = evidence.put_json(&parts)?;
        Ok(Self::new(view, parts, stats, digest))
    }

    /// The tree of `parts`, of which `view` shows an untouched copy.
    pub fn restored(view: View, parts: Vec<Part>, digest: Digest) -> io::Result<Self> {
        let inspect = |parts: Vec<&Part>| {
            let (nodes, mut nearby) = (parts.iter().flat_map(|part| &part.nodes), view.nearby());
            nodes.map(|node| nearby.with(&node.path.path(), View::stat)).collect()
        };
        let ((), stats) = spread(|push| parts.iter().for_each(|part| push(part, true)), inspect);
        let stats = stats.into_iter().collect::<io::Result<_>>()?;
        Ok(Self::new(view, parts, stats, digest))
    }

    pub fn root(&self) -> &Path {
        self.view.root()
    }

    fn new(view: View, parts: Vec<Part>, stats: Vec<Vec<Stat>>, digest: Digest) -> Self {
        let mut entries = HashMap::with_capacity(stats.iter().map(Vec::len).sum());
        let nodes = parts.into_iter().flat_map(|part| part.nodes).zip(stats.into_iter().flatten());
        entries.extend(nodes.map(|(node, stat)| (node.path.os(), (node.content, stat))));
        Self { view, entries, digest, layers: None }
    }

    /// What differs now, whatever the gate has made of it. Each path starts with `prefix`.
    fn changes(&self, prefix: &Path, evidence: &Evidence) -> io::Result<Vec<Change>> {
        let view = &self.view;
        let is_ignored = view.ignored();
        let mut gone: HashMap<_, _> = self.entries.iter().map(|(path, it)| (&**path, it)).collect();
        let mut changes = Vec::new();
        let mut note = |path: &Path, now, ignored| {
            let existed = self.entries.contains_key(path.as_os_str());
            let origin =
                self.layers.as_ref().map(|it| it.origin(path, existed)).unwrap_or_default();
            changes.push(Change { path: Word::new(prefix.join(path)), now, ignored, origin });
        };
        for (path, stat) in in_parts(view, |found| found).iter().flatten() {
            let before = gone.remove(path.as_os_str());
            if before.is_some_and(|(_, then)| identity(then) == identity(stat)) {
                continue;
            }
            let before = before.map(|(content, then)| (content.clone(), permissions(then)));
            let ignored = is_ignored(path, FileType::from_raw_mode(stat.st_mode).is_dir());
            let now = content(view, path, stat, |mut file| {
                let digest = evidence::copy(&file, io::sink())?;
                let untouched = before == Some((Content::File(digest.clone()), permissions(stat)));
                if untouched || ignored || stat.st_size > SMALL {
                    return Ok(digest);
                }
                let mut draft = evidence.draft()?;
                file.rewind()?;
                io::copy(&mut file, &mut draft)?;
                draft.seal()
            })?;
            let now = now.map(|content| (content, permissions(stat)));
            if now != before {
                note(path, now, ignored);
            }
        }
        for (path, (content, _)) in gone {
            note(path.as_ref(), None, is_ignored(path.as_ref(), *content == Content::Directory));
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

/// Gives `work` every entry of a tree. A part ends where a path says so, and not after a count: a
/// new file then changes one part, and the packs of all others are shared with the last recording.
fn in_parts<R: Send>(view: &View, work: impl Fn(Vec<(PathBuf, Stat)>) -> R + Sync) -> Vec<R> {
    let (hasher, mut length) = (BuildHasherDefault::<DefaultHasher>::new(), 0);
    let list = |push: &mut dyn FnMut(PathBuf, bool)| {
        view.walk(Path::new(""), |path, _| {
            let is_last =
                length == PART.1 || hasher.hash_one(path.as_os_str()).is_multiple_of(PART.0);
            length = if is_last { 0 } else { length + 1 };
            push(path.to_owned(), is_last);
            Ok::<_, Infallible>(true)
        })
    };
    let inspect = |paths: Vec<PathBuf>| {
        let mut nearby = view.nearby();
        let stat = |path: PathBuf| nearby.with(&path, View::stat).ok().map(|stat| (path, stat));
        work(paths.into_iter().filter_map(stat).collect())
    };
    spread(list, inspect).1
}

/// Stores the files of one part.
fn keep(
    view: &View,
    found: Vec<(PathBuf, Stat)>,
    evidence: &Evidence,
    earlier: &Evidence,
) -> io::Result<(Part, Vec<Stat>)> {
    let (mut pack, mut nodes, mut stats) = (Vec::new(), Vec::new(), Vec::new());
    let mut nearby = view.nearby();
    for (path, stat) in found {
        let mut packed = None;
        let store = |file: File| {
            if stat.st_size > PACKED {
                return evidence.put_file(file, earlier);
            }
            let start = pack.len();
            pack.reserve(stat.st_size as usize);
            packed = Some(file.take(stat.st_size as u64).read_to_end(&mut pack)?);
            Ok(evidence::digest_of(&pack[start..]))
        };
        if let Some(content) = nearby.with(&path, |view, name| content(view, name, &stat, store))? {
            let (mode, mtime) = (permissions(&stat), (stat.st_mtime, stat.st_mtime_nsec as i64));
            nodes.push(Node { path: Word::new(path), content, mode, mtime, packed });
            stats.push(stat);
        }
    }
    let pack = (!pack.is_empty()).then(|| evidence.put_file(Cursor::new(pack), earlier));
    Ok((Part { pack: pack.transpose()?, nodes }, stats))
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
