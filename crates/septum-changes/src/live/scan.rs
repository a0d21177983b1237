//! Compares live trees with their snapshots.

use std::collections::HashSet;
use std::collections::hash_map::{self, HashMap};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::fs::{self, FileType, Mode};
use rustix::io::Errno;

use super::snapshot::{Entry, Snapshot, is_kept};
use crate::batch::Batch;
use crate::change::{Change, Key, Side, State, prune};
use crate::disk::{Kind, Node, RelPath, Root, pour};
use crate::error::{Context, Result};
use crate::scan::MAX_PATH;
use crate::stage::TreeKind;

/// Fills a batch with what has changed in the live trees, or only `within` one path. The versions
/// that were replaced go into its store, so that it is like any batch that was applied.
pub(crate) fn scan(batch: &mut Batch, within: Option<&Key>) -> Result<()> {
    let stage = batch.stage;
    let is_wanted = |tree: &usize| {
        stage.trees()[*tree].kind == TreeKind::Live && within.is_none_or(|key| key.0 == *tree)
    };
    for tree in (0..stage.trees().len()).filter(is_wanted) {
        let snapshot = Snapshot::of(stage, tree)?;
        let top = within.map(|key| key.1.clone()).unwrap_or_default();
        let (real, store) = (batch.real(tree)?.clone(), batch.store(tree, Side::Before)?.clone());
        let mut packs =
            Packs { dir: Snapshot::dir(stage, tree), open: HashMap::new(), linked: HashMap::new() };
        let mut found = compare(&snapshot, &real, tree, &top)?;
        found.retain_mut(|(change, entry)| {
            entry.is_none_or(|entry| packs.differs(&real, change, entry))
        });
        let (mut changes, entries): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let entries: HashMap<_, _> =
            entries.into_iter().flatten().map(|entry| (&entry.0, entry)).collect();
        // A directory's time is put back with the rest, but is no change by itself.
        let is_idle = |change: &Change| change.quiet && change.is_dir(Side::After);
        let all_idle = changes.iter().all(is_idle);
        let mtime = |node: Option<Node>| node.map(|node| node.mtime);
        prune(&mut changes, |change| {
            all_idle || is_idle(change) && mtime(change.before) == mtime(change.after)
        });
        let replaced = changes
            .iter()
            .filter(|change| !(change.is_dir(Side::Before) && change.is_dir(Side::After)));
        let replaced: Vec<&Entry> =
            replaced.filter_map(|change| entries.get(&change.path).copied()).collect();
        replaced.iter().try_for_each(|entry| packs.restore(&store, entry))?;
        replaced
            .iter()
            .rev()
            .filter(|entry| entry.1.is_dir())
            .try_for_each(|entry| store.dress(&entry.0, &entry.1))?;
        // The box can rename the directory of a file that it cannot read.
        let concealed = changes.iter().filter(|change| stage.is_concealed(change));
        let concealed: HashSet<u64> = concealed
            .filter_map(|change| change.leaf(Side::Before))
            .map(|node| node.inode)
            .collect();
        for change in &mut changes {
            change.concealed =
                change.leaf(Side::After).is_some_and(|node| concealed.contains(&node.inode));
        }
        batch.ledger.changes.extend(changes);
    }
    Ok(())
}

/// Every directory, and every other entry whose `stat` differs, with what the snapshot has of it.
fn compare<'s>(
    snapshot: &'s Snapshot,
    real: &Root,
    tree: usize,
    top: &RelPath,
) -> Result<Vec<(Change, Option<&'s Entry>)>> {
    let matters = |path: &RelPath| path.within(top) || top.within(path);
    let mut old = snapshot.entries.iter().filter(|entry| matters(&entry.0)).peekable();
    let mut found = Vec::new();
    let mut note = |path: &RelPath, entry: Option<&'s Entry>, after: Option<Node>| {
        let before = entry.map(|entry| entry.1);
        if before != after || after.is_some_and(|node| node.is_dir()) {
            found.push((
                Change { state: State::Applied, ..Change::new(tree, path.clone(), before, after) },
                entry,
            ));
        }
    };
    let expected: Vec<_> = snapshot.directories().filter(|dir| matters(dir)).collect();
    real.walk_expecting(&expected, |path, node| {
        if !matters(path) || snapshot.left_out.contains(path) || !is_kept(&node) {
            return Ok(false);
        }
        while let Some(gone) = old.next_if(|entry| entry.0 < *path) {
            note(&gone.0, Some(gone), None);
        }
        note(path, old.next_if(|entry| entry.0 == *path), Some(node));
        Ok(path.bytes().len() <= MAX_PATH)
    })?;
    old.for_each(|gone| note(&gone.0, Some(gone), None));
    Ok(found)
}

struct Packs {
    dir: PathBuf,
    open: HashMap<u64, File>,
    /// The first restored name of each file that had several.
    linked: HashMap<u64, RelPath>,
}

impl Packs {
    fn open(&mut self, number: u64) -> Result<&File> {
        let path = Snapshot::pack(&self.dir, number);
        Ok(match self.open.entry(number) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(new) => new.insert(File::open(&path).on("open", &path)?),
        })
    }

    /// Marks a change of times or links alone as quiet, and says whether there is any at all.
    fn differs(&mut self, real: &Root, change: &mut Change, entry: &Entry) -> bool {
        let (before, Some(after)) = (entry.1, change.after) else { return true };
        let alike = before.mode == after.mode && (after.is_dir() || before.size == after.size);
        change.quiet = alike && (after.is_dir() || self.has_content(real, entry).unwrap_or(false));
        let untouched = || {
            (before.mtime, before.inode, before.links, before.owner)
                == (after.mtime, after.inode, after.links, after.owner)
                && before.links == 1
                && real.attributes(&entry.0, &after).is_ok_and(|attributes| attributes == entry.3)
        };
        !change.quiet || after.is_dir() || !untouched()
    }

    fn has_content(&mut self, real: &Root, Entry(path, node, place, _): &Entry) -> Result<bool> {
        let Some((pack, start)) = *place else { return Ok(true) };
        if node.kind() == Kind::Link {
            return Ok(real.read(path, node)? == self.read(pack, start, node.size)?);
        }
        let file = real.file(path)?;
        for offset in (0..node.size).step_by(1 << 20) {
            let old = self.read(pack, start + offset, (node.size - offset).min(1 << 20))?;
            let mut new = vec![0; old.len()];
            if file.read_exact_at(&mut new, offset).is_err() || new != old {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn read(&mut self, pack: u64, start: u64, length: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        let read = self.open(pack)?.read_exact_at(&mut bytes, start);
        read.on("read", Snapshot::pack(&self.dir, pack)).map(|()| bytes)
    }

    /// Makes an entry in the store as it was in the tree. A directory still has to be dressed.
    fn restore(
        &mut self,
        store: &Root,
        Entry(path, node, place, attributes): &Entry,
    ) -> Result<()> {
        store.mkdirs(&path.parent().unwrap_or_default())?;
        if let Some(first) = self.linked.get(&node.inode) {
            return store.link(first, path);
        }
        match (node.kind(), *place) {
            (Kind::Dir, _) => store.mkdirs(path)?,
            (Kind::File, Some((pack, start))) => {
                pour(self.open(pack)?, start, &store.create_file(path)?, 0, node.size)
                    .on("write", store.full(path))?;
            }
            (Kind::Link, Some((pack, start))) => {
                let target = self.read(pack, start, node.size)?;
                store.at("create", path, |dir, name| fs::symlinkat(&target[..], dir, name))?;
            }
            (Kind::Special, _) => store.at("create", path, |dir, name| {
                fs::mknodat(dir, name, FileType::Fifo, Mode::RUSR, 0)
            })?,
            _ => Err(Errno::NODATA).on("restore", store.full(path))?,
        }
        store.set_attributes(path, attributes);
        if node.is_dir() {
            return Ok(());
        }
        if node.links > 1 {
            self.linked.insert(node.inode, path.clone());
        }
        store.dress(path, node)
    }
}
