//! Reads the changes out of an overlay's upper layer. Nothing is written, so the box may be up.

use std::collections::HashMap;

use rustix::io::Errno;

use crate::batch::Batch;
use crate::change::{Change, Side, State, prune};
use crate::disk::{Kind, Node, RelPath, Root};
use crate::error::Result;
use crate::stage::{Seen, Stage};

/// A directory with a longer path than this is not entered, since time and memory grow with the
/// square of the depth. The gate holds it.
pub(crate) const MAX_PATH: usize = 16 << 10;

/// Fills a batch with the changes that the upper layers make.
pub(crate) fn uppers(batch: &mut Batch) -> Result<()> {
    for tree in 0..batch.stage.trees().len() {
        if !is_untouched(batch.stage, tree)? {
            let changes = upper(batch, tree)?;
            batch.ledger.changes.extend(changes);
        }
    }
    Ok(())
}

/// Most runs leave most layers empty.
pub(crate) fn is_untouched(stage: &Stage, tree: usize) -> Result<bool> {
    let (upper, root) = match Root::open(stage.upper(tree)) {
        Err(error) if error.is(Errno::NOENT) => return Ok(true),
        other => (other?, RelPath::default()),
    };
    let notes = stage.notes();
    let mut seen = notes.seen.range((tree, root.clone())..(tree + 1, root.clone()));
    let first_mode = seen.next().and_then(|(_, seen)| seen.upper).map(|node| node.mode);
    Ok(seen.next().is_none()
        && upper.list(&root)?.iter().all(|path| !is_work(stage, tree, path))
        && (first_mode.is_none() || first_mode == Some(upper.node(&root)?.mode)))
}

/// A home's dot-directories hold the state of tools.
fn is_work(stage: &Stage, tree: usize, path: &RelPath) -> bool {
    !(stage.is_kept(tree) && path.bytes().starts_with(b"."))
}

/// The changes that one tree's upper layer makes, in order.
fn upper(batch: &Batch, tree: usize) -> Result<Vec<Change>> {
    let stage = batch.stage;
    let (upper, root) = (Root::open(stage.upper(tree))?, RelPath::default());
    let kept = stage.is_kept(tree);
    let mut seen = HashMap::new();
    let mut expected: HashMap<RelPath, Vec<RelPath>> = HashMap::new();
    for ((_, path), entry) in stage.notes().seen.iter().filter(|(key, _)| key.0 == tree) {
        seen.insert(path.clone(), *entry);
        if let Some(dir) = path.parent().filter(|_| entry.upper.is_some()) {
            expected.entry(dir).or_default().push(path.clone());
        }
    }
    // A home need not exist, and is needed only once something is to go there.
    let real = match batch.real(tree) {
        Err(error) if error.is(Errno::NOENT) && kept => None,
        other => Some(&**other?),
    };
    let mut scan =
        Scan { stage, tree, kept, upper: &upper, real, seen, expected, left: Vec::new() };
    scan.left.push((root, Above { merged: true, real: true, moved: false }));
    let mut changes = Vec::new();
    while let Some((path, above)) = scan.left.pop() {
        if !is_work(stage, tree, &path) {
            continue;
        }
        match scan.visit(path, above) {
            // A box that is still up may remove what was just listed.
            Err(error) if error.is(Errno::NOENT) => {}
            change => changes.extend(change?),
        }
    }
    // A directory that the host removed matters only if the box put something in it.
    prune(&mut changes, |change| {
        change.is_dir(Side::After)
            && (change.quiet || kept || change.edited && change.before.is_none())
    });
    Ok(changes)
}

struct Scan<'a> {
    stage: &'a Stage,
    tree: usize,
    kept: bool,
    upper: &'a Root,
    real: Option<&'a Root>,
    seen: HashMap<RelPath, Seen>,
    /// By directory, the entries that the upper layer had. One that was applied at a checkpoint
    /// leaves no whiteout when it is deleted, because the overlay never saw it in the real tree.
    expected: HashMap<RelPath, Vec<RelPath>>,
    left: Vec<(RelPath, Above)>,
}

/// What is known of an entry's directory.
#[derive(Clone, Copy)]
struct Above {
    /// The box saw the real directory's entries in it.
    merged: bool,
    /// It is a directory in the real tree.
    real: bool,
    /// The host moved it, or one above it, here during the run. That leaves no mark on its entries.
    moved: bool,
}

impl Scan<'_> {
    fn visit(&mut self, path: RelPath, above: Above) -> Result<Option<Change>> {
        let before = self.real.filter(|_| above.real).map_or(Ok(None), |real| real.stat(&path))?;
        let found = self.upper.stat(&path)?;
        let after = found.filter(|node| node.kind() != Kind::Whiteout);
        let seen = self.seen.get(&path).copied();
        let mut change = Change::new(self.tree, path, before, after);
        let unchanged = match (after, seen.map(|seen| seen.upper)) {
            (Some(node), _) if node.is_dir() => return self.directory(change, node, seen, above),
            (Some(node), Some(Some(earlier))) if node == earlier => true,
            (Some(node), _) => self.compare(&mut change, node)?,
            (None, earlier) => before.is_none() || earlier == Some(None),
        };
        if unchanged {
            // In a new directory it must at least keep that directory from moving as a whole.
            let moot =
                Change { state: State::Moot, ..Change::new(self.tree, change.path, None, None) };
            return Ok((!above.real && found.is_some()).then_some(moot));
        }
        if let Some(dir) = before.filter(Node::is_dir) {
            let moved =
                above.moved || dir.ctime != dir.mtime && self.stage.is_edited(&change.key(), &dir);
            let entries = self.real_entries(&change.path)?;
            self.enter(entries, Above { merged: false, real: true, moved });
        }
        self.note_edit(&mut change);
        change.edited |= above.moved && change.has_leaf();
        Ok(Some(change))
    }

    fn directory(
        &mut self,
        mut change: Change,
        mut after: Node,
        seen: Option<Seen>,
        above: Above,
    ) -> Result<Option<Change>> {
        let marks = self.upper.attribute_names(&change.path)?;
        let has = |mark: &[u8]| marks.iter().any(|name| name == mark);
        let opaque = has(b"user.overlay.opaque")
            && self.upper.attribute(&change.path, &after, b"user.overlay.opaque")? == b"y";
        let inside =
            Above { merged: above.merged && !opaque, real: change.is_dir(Side::Before), ..above };
        let earlier = seen.and_then(|seen| seen.upper).filter(Node::is_dir);
        match change.before.filter(Node::is_dir) {
            Some(before) => {
                let first_mode = earlier.unwrap_or(before).mode;
                let unset = self.kept || change.path.is_root() && earlier.is_none();
                change.quiet = unset || after.mode == first_mode || after.mode == before.mode;
                if change.quiet {
                    after.mode = before.mode;
                    change.after = Some(after);
                } else {
                    change.edited = self.stage.is_edited(&change.key(), &before);
                }
            }
            // It was copied up, so the real tree had it.
            None if earlier.is_some() || has(b"user.overlay.origin") => change.edited = true,
            None => self.note_edit(&mut change),
        }
        if change.path.bytes().len() <= MAX_PATH {
            let mut entries = self.upper.list(&change.path)?;
            entries.extend(self.expected.remove(&change.path).unwrap_or_default());
            if inside.real && !inside.merged {
                // What the host has put there since a checkpoint, the box has not deleted.
                let is_settled = earlier.is_some_and(|earlier| earlier.inode == after.inode);
                let is_later = |path: &RelPath| {
                    let node = self.real.and_then(|real| real.stat(path).ok()?);
                    node.is_some_and(|node| node.touched_since(self.stage.started))
                };
                let real = self.real_entries(&change.path)?.into_iter();
                entries.extend(real.filter(|path| !is_settled || !is_later(path)));
            }
            entries.sort();
            entries.dedup();
            self.enter(entries, inside);
        }
        Ok(Some(change))
    }

    fn real_entries(&self, dir: &RelPath) -> Result<Vec<RelPath>> {
        self.real.map_or(Ok(Vec::new()), |real| real.list(dir))
    }

    fn enter(&mut self, entries: Vec<RelPath>, above: Above) {
        self.left.extend(entries.into_iter().rev().map(|path| (path, above)));
    }

    /// Whether the entry was merely copied up. One with only new times or links is marked quiet.
    fn compare(&self, change: &mut Change, after: Node) -> Result<bool> {
        let path = &change.path;
        if let Some(secret) = self.stage.secret(change) {
            return Ok(change.before.is_none_or(|before| before.mode == after.mode)
                && after.size == secret.shown.len() as u64
                && self.upper.read(path, &after)? == secret.shown);
        }
        let Some((before, real)) = change.before.zip(self.real) else { return Ok(false) };
        change.quiet = (before.mode, before.size) == (after.mode, after.size)
            && !self.stage.is_hidden(change)
            && self.upper.same_content(path, &after, (real, path))?;
        Ok(change.quiet
            && before.mtime == after.mtime
            && after.links == 1
            && self.upper.attributes(path, &after)? == real.attributes(path, &before)?)
    }

    fn note_edit(&self, change: &mut Change) {
        if let Some(before) = change.leaf(Side::Before) {
            // The box never saw what the real home has.
            change.edited = self.kept || self.stage.is_edited(&change.key(), &before);
        }
    }
}
