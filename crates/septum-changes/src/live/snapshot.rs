//! A copy of a live tree, of which each run makes only what has changed since the last.
//!
//! ```text
//! projects/P/snapshot-H/manifest.json   every entry of the tree, and where its content is
//! projects/P/snapshot-H/N.pack          contents, end to end; never written again
//! runs/ID/snapshotT/                    hard links to both, so that later runs can move on
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FileType;
use rustix::io::Errno;
use septum_project::{Host, Ignores};
use serde::{Deserialize, Serialize};

use crate::disk::stored::{self, Sync};
use crate::disk::{Kind, Node, RelPath, Root, now, pour, wait_past};
use crate::error::{Context, Result};
use crate::stage::Stage;

const MANIFEST: &str = "manifest.json";
/// Ignored directories of these names are filled by a tool, as is one with a `CACHEDIR.TAG`.
const REBUILT: [&str; 4] = ["node_modules", "__pycache__", ".gradle", ".next"];
/// Such a directory is left out if it has more entries or bytes than this.
const SMALL: (u64, u64) = (2000, 32 << 20);
/// A larger file starts at a block's boundary, where a filesystem can share it instead of copying.
const BUFFERED: u64 = 256 << 10;
const MAX_PACKS: usize = 24;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// In order.
    pub entries: Vec<Entry>,
    /// Mounts, what can be rebuilt and what cannot be read.
    pub left_out: BTreeSet<RelPath>,
    rebuilt: BTreeSet<RelPath>,
}

/// A path, what is there, the pack and offset of its content, and its extended attributes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entry(pub RelPath, pub Node, pub Option<(u64, u64)>, pub Vec<(Vec<u8>, Vec<u8>)>);

impl Snapshot {
    pub fn dir(stage: &Stage, tree: usize) -> PathBuf {
        stage.places.run.join(format!("snapshot{tree}"))
    }

    pub fn pack(dir: &Path, number: u64) -> PathBuf {
        dir.join(format!("{number}.pack"))
    }

    /// The snapshot that a run began with.
    pub fn of(stage: &Stage, tree: usize) -> Result<Arc<Self>> {
        let path = Self::dir(stage, tree).join(MANIFEST);
        let load =
            || stored::load::<Self>(&path)?.map(Arc::new).ok_or(Errno::NOENT).on("read", &path);
        stage.snapshots.get(&tree).cloned().map_or_else(load, Ok)
    }

    pub fn directories(&self) -> impl Iterator<Item = &RelPath> {
        self.entries.iter().filter(|entry| entry.1.is_dir()).map(|entry| &entry.0)
    }

    /// Brings the project's snapshot of a tree up to date, and gives the run its links to it.
    pub fn take(stage: &Stage, tree: usize) -> Result<Self> {
        let real = Root::open(&stage.trees()[tree].real)?;
        let mut hasher = DefaultHasher::new();
        stage.trees()[tree].real.hash(&mut hasher);
        let dir = stage.places.project.join(format!("snapshot-{:016x}", hasher.finish()));
        fs::create_dir_all(&dir).on("create", &dir)?;
        let lock = File::open(&dir).on("open", &dir)?;
        lock.lock().on("lock", &dir)?;
        // It only saves time, so one that cannot be read is made again.
        let last: Self = stored::load(&dir.join(MANIFEST)).ok().flatten().unwrap_or_default();
        let mut next = Self::list(stage, tree, &real, &last)?;
        let missing = next.reuse(&last, &dir);
        if !missing.is_empty()
            || next.entries.len() != last.entries.len()
            || next.left_out != last.left_out
        {
            next.fill(&real, &missing, &dir)?;
            stored::save(&dir.join(MANIFEST), &next, Sync::Yes)?;
        }
        let packs: BTreeSet<_> =
            next.entries.iter().filter_map(|entry| entry.2).map(|(pack, _)| pack).collect();
        let used: Vec<_> = packs
            .into_iter()
            .map(|pack| Self::pack(&dir, pack))
            .chain([dir.join(MANIFEST)])
            .collect();
        let own = Self::dir(stage, tree);
        fs::create_dir(&own).on("create", &own)?;
        for entry in fs::read_dir(&dir).on("list", &dir)? {
            let entry = entry.on("list", &dir)?;
            match used.contains(&entry.path()) {
                true => fs::hard_link(entry.path(), own.join(entry.file_name()))
                    .on("link", entry.path())?,
                false => fs::remove_file(entry.path()).on("remove", entry.path())?,
            }
        }
        // Its time tells when it was last of use.
        lock.set_modified(std::time::SystemTime::now()).on("touch", &dir).map(|()| next)
    }

    fn list(stage: &Stage, tree: usize, real: &Root, last: &Self) -> Result<Self> {
        let mounts = stage.survey(tree).into_iter().flat_map(|survey| &survey.mounts);
        let mut next = Self {
            left_out: mounts.filter_map(|path| RelPath::new(path)).collect(),
            ..Self::default()
        };
        let ignores = Ignores::new(&Host, &stage.trees()[tree].real, &stage.places.home).ok();
        let is_ignored = |path: &RelPath| {
            ignores.as_ref().is_some_and(|it| it.is_ignored(path.as_path(), true).unwrap_or(false))
        };
        real.walk_expecting(&last.directories().collect::<Vec<_>>(), |path, node| {
            if next.left_out.contains(path) || !is_kept(&node) {
                return Ok(false);
            }
            let by_a_tool = || {
                REBUILT.iter().any(|name| name.as_bytes() == path.name())
                    || real.stat(&path.join("CACHEDIR.TAG")).is_ok_and(|tag| tag.is_some())
            };
            if node.is_dir()
                && by_a_tool()
                && is_ignored(path)
                && (last.rebuilt.contains(path) || !is_small(real, path)?)
            {
                next.rebuilt.insert(path.clone());
                next.left_out.insert(path.clone());
                return Ok(false);
            }
            next.entries.push(Entry(path.clone(), node, None, Vec::new()));
            Ok(true)
        })?;
        Ok(next)
    }

    /// Takes over what has not changed. Returns the positions of the entries that have.
    fn reuse(&mut self, last: &Self, dir: &Path) -> Vec<usize> {
        let mut old = last.entries.iter().peekable();
        let mut earlier = |new: &Entry| {
            while old.next_if(|old| old.0 < new.0).is_some() {}
            old.next_if(|old| old.0 == new.0).filter(|old| old.1 == new.1)
        };
        let found: Vec<Option<&Entry>> = self.entries.iter().map(&mut earlier).collect();
        let mut in_use: BTreeMap<u64, u64> = BTreeMap::new();
        for Entry(_, node, place, _) in found.iter().flatten() {
            place.inspect(|(pack, _)| *in_use.entry(*pack).or_default() += node.size + 4096);
        }
        // A pack that is mostly dead, or one too many, is given up and its files are copied anew.
        in_use.retain(|pack, bytes| {
            Self::pack(dir, *pack).metadata().is_ok_and(|file| *bytes >= file.len() / 3)
        });
        let mut packs: Vec<_> = in_use.into_iter().collect();
        packs.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        packs.truncate(if packs.len() < MAX_PACKS { MAX_PACKS } else { MAX_PACKS / 2 });
        let usable = |old: &&Entry| {
            old.2.is_none_or(|(pack, _)| packs.iter().any(|(kept, _)| *kept == pack))
        };
        let mut missing = Vec::new();
        for (at, old) in found.into_iter().enumerate() {
            match old.filter(usable) {
                Some(old) => (self.entries[at].2, self.entries[at].3) = (old.2, old.3.clone()),
                None => missing.push(at),
            }
        }
        missing
    }

    /// Copies the missing entries into a new pack.
    fn fill(&mut self, real: &Root, missing: &[usize], dir: &Path) -> Result<()> {
        // Until the clock has ticked, a file could be edited again and keep its times.
        wait_past(missing.iter().map(|at| self.entries[*at].1.ctime).max().unwrap_or_default());
        let (seconds, nanoseconds) = now();
        let number = (seconds * 1_000_000_000 + nanoseconds).unsigned_abs();
        let path = Self::pack(dir, number);
        let mut pack =
            BufWriter::with_capacity(1 << 20, File::create_new(&path).on("create", &path)?);
        let mut end = 0;
        for at in missing {
            let Entry(source, node, place, attributes) = &mut self.entries[*at];
            let mut copy = || {
                *attributes = real.attributes(source, node)?;
                if node.kind() == Kind::File && node.size > BUFFERED {
                    let (file, start) = (real.file(source)?, u64::next_multiple_of(end, 4096));
                    pack.flush()
                        .and_then(|()| pour(&file, 0, pack.get_ref(), start, node.size))
                        .on("write", &path)?;
                    (*place, end) = (Some((number, start)), start + node.size);
                } else if matches!(node.kind(), Kind::File | Kind::Link) {
                    let content = real.read(source, node)?;
                    pack.write_all(&content).on("write", &path)?;
                    node.size = content.len() as u64;
                    (*place, end) = (Some((number, end)), end + node.size);
                }
                Ok::<_, crate::Error>(())
            };
            match copy() {
                Err(error) if error.is(Errno::ACCESS) || error.is(Errno::NOENT) => {
                    _ = self.left_out.insert(source.clone())
                }
                other => other?,
            }
        }
        self.entries.retain(|entry| !self.left_out.contains(&entry.0));
        pack.flush().and_then(|()| pack.get_ref().sync_data()).on("write", &path)
    }
}

/// Removes the snapshots in a project's directory that no run has used for some time. Runs that
/// need one have links of their own.
pub fn drop_snapshots(project: &Path, unused_for: std::time::Duration) -> Result<()> {
    let entries = fs::read_dir(project).into_iter().flatten().flatten();
    for dir in entries
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"snapshot-"))
        .map(|entry| entry.path())
    {
        let lock = File::open(&dir).on("open", &dir)?;
        let used = lock.metadata().and_then(|dir| dir.modified()).on("examine", &dir)?;
        if used.elapsed().unwrap_or_default() >= unused_for && lock.try_lock().is_ok() {
            crate::remove_tree(&dir).on("remove", &dir)?;
        }
    }
    Ok(())
}

/// A socket belongs to the program that listens on it, and only root can make a device.
pub(super) fn is_kept(node: &Node) -> bool {
    matches!(node.kind(), Kind::File | Kind::Dir | Kind::Link)
        || FileType::from_raw_mode(node.mode) == FileType::Fifo
}

fn is_small(real: &Root, dir: &RelPath) -> Result<bool> {
    let (mut entries, mut bytes) = (0, 0);
    real.walk(dir, |_, node| {
        (entries, bytes) = (entries + 1, node.size.saturating_add(bytes));
        Ok(entries <= SMALL.0 && bytes <= SMALL.1)
    })?;
    Ok(entries <= SMALL.0 && bytes <= SMALL.1)
}
