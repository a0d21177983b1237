//! Live trees, which the box writes directly. Their changes are found by comparing with a snapshot.

mod scan;
mod snapshot;

use std::path::{Path, PathBuf};

use rustix::io::Errno;

pub(crate) use scan::scan;
pub(crate) use snapshot::Snapshot;
pub use snapshot::drop_snapshots;

use crate::batch::{Batch, Origin};
use crate::change::{Change, Key, Side};
use crate::disk::{Copier, RelPath, Root, now};
use crate::error::{Error, Result};
use crate::stage::{Seen, Stage, TreeKind};

impl Stage {
    /// Declares paths of live trees that the box cannot change. What changes there is the person's
    /// own work, and is never taken out.
    pub fn guard(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        self.notes().guarded.extend(paths.into_iter().filter_map(|path| self.locate(&path)));
        self.save()
    }

    /// Stores the box's version of a guarded file, which meets the gate at the end like a staged
    /// change. Call it as soon as the edit is seen: from then on, an edit on the host conflicts.
    pub fn divert(&self, path: &Path, content: &[u8], permissions: u32) -> Result<()> {
        let ((tree, rel), upper) = self.make_way(path)?;
        let real = Root::open(&self.trees()[tree].real)?.stat(&rel)?;
        upper.write(&rel, content, permissions)?;
        self.notes().seen.entry((tree, rel)).or_insert(Seen { upper: None, real, copy: None });
        self.save()
    }

    /// Gives `path` in a live tree, with all beneath it, its state at the start of the run. The
    /// box's versions meet the gate at the end like staged changes.
    pub fn take_out(&self, path: &Path) -> Result<()> {
        let (top, upper) = self.make_way(path)?;
        let mut batch = Batch::temporary(self, Origin::Live)?;
        scan(&mut batch, Some(&top))?;
        let (real, mut at) = (batch.real(top.0)?, 0);
        while let Some(change) = batch.changes().get(at) {
            let stays = change.is_dir(Side::Before) && change.is_dir(Side::After);
            if stays || change.quiet || !change.path.within(&top.1) {
                at += 1;
                continue;
            }
            at = batch.subtree(at).end;
            self.make_way(&self.full(change))?;
            self.move_out(real, &change.path, &upper)?;
            if change.before.is_some() {
                carry(batch.store(change.tree, Side::Before)?, &change.path, real)?;
                let seen = Seen { upper: None, real: real.stat(&change.path)?, copy: None };
                self.notes().seen.insert(change.key(), seen);
            }
        }
        self.save()
    }

    /// Moves an entry onto what was taken out earlier.
    fn move_out(&self, real: &Root, top: &RelPath, upper: &Root) -> Result<()> {
        let (mut left, mut emptied) = (vec![top.clone()], Vec::new());
        while let Some(path) = left.pop() {
            let Some(node) = real.stat(&path)? else { continue };
            match upper.stat(&path)? {
                Some(earlier) if earlier.is_dir() && node.is_dir() => {
                    left.extend(real.list(&path)?);
                    emptied.push(path);
                    continue;
                }
                // It may have been the person's, so even a superseded version is kept.
                Some(_) => {
                    let name = RelPath::default().join(format!("{:?}", now()));
                    upper.give(&path, &Root::create(self.places.run.join("superseded"))?, &name)?;
                }
                None => {}
            }
            match carry(real, &path, upper) {
                Err(error) if error.is(Errno::NOENT) => {}
                other => other?,
            }
        }
        // One that is not empty has new entries, for which the caller will come again.
        emptied.iter().rev().for_each(|dir| drop(real.rmdir(dir)));
        Ok(())
    }

    /// Whether the box cannot have made this change to a live tree.
    pub(crate) fn is_the_persons(&self, change: &Change) -> bool {
        let covers = |(tree, path): &Key| *tree == change.tree && change.path.within(path);
        self.is_concealed(change) || self.notes().guarded.iter().any(covers)
    }

    /// Makes the directories above `path` in its tree's upper layer.
    fn make_way(&self, path: &Path) -> Result<(Key, Root)> {
        let is_live =
            |(tree, rel): &Key| self.trees()[*tree].kind == TreeKind::Live && !rel.is_root();
        let (tree, rel) =
            self.locate(path).filter(is_live).ok_or_else(|| Error::NoSuchChange(path.into()))?;
        let (upper, dir) = (Root::open(self.upper(tree))?, rel.parent().unwrap_or_default());
        self.copy_up(tree, [dir.clone()].into_iter())?;
        upper.mkdirs(&dir).map(|()| ((tree, rel), upper))
    }
}

/// Moves an entry to the same path of another root, on any filesystem.
fn carry(from: &Root, path: &RelPath, to: &Root) -> Result<()> {
    match from.give(path, to, path) {
        Err(error) if error.is(Errno::XDEV) => {
            let mut copier = Copier::new(from, to);
            copier.tree(path).and_then(|()| copier.finish()).and_then(|()| to.sync_all())?;
            from.remove(path)
        }
        other => other,
    }
}
