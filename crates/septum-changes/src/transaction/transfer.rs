//! Getting versions ready to enter the tree, and carrying them between filesystems.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use super::step::{Lane, Step};
use crate::batch::Batch;
use crate::change::{Class, Side, State};
use crate::disk::stored::Sync;
use crate::disk::{Copier, Kind, Node};
use crate::error::Result;

/// Beyond this many files, writing out the whole filesystem is quicker than one at a time.
const SYNC_EACH: usize = 32;

type Lanes = BTreeMap<usize, Lane>;
type Steps = [(usize, Step)];

/// Takes the overlay's attributes off what is about to enter the tree. The ledger must have been
/// saved, since the upper layer cannot be read as one afterwards.
pub fn unmark(batch: &Batch, lanes: &Lanes) -> Result<()> {
    for change in batch.changes().iter().filter(|c| c.picked && c.state != State::Undone) {
        let enters = |node: &Node| !(node.is_dir() && change.is_dir(Side::Before));
        if let Some(node) = change.after.filter(enters) {
            lanes[&change.tree].from.unmark(&change.path, &node)?;
        }
    }
    Ok(())
}

/// The files that have to be synced before they take the place of others. Ignored files are left to
/// the kernel, as a build would leave them; what they replace is kept all the same.
pub fn replacements(batch: &Batch, lanes: &Lanes, steps: &Steps, to: Side) -> Result<Vec<File>> {
    let files: Vec<_> = (steps.iter().filter(|(_, step)| matches!(step, Step::Replace { .. })))
        .map(|(at, _)| &batch.changes()[*at])
        .filter(|change| change.class != Class::Ignored)
        .filter(|change| change.node(to).is_some_and(|node| node.kind() == Kind::File))
        .collect();
    if files.len() > SYNC_EACH {
        return lanes.values().try_for_each(|lane| lane.from.sync_all()).map(|()| Vec::new());
    }
    files.into_iter().map(|change| lanes[&change.tree].from.file(&change.path)).collect()
}

/// Copies what is to enter the tree from its store into the scratch directory.
pub fn copy_in(batch: &mut Batch, lanes: &Lanes, steps: &Steps, to: Side) -> Result<()> {
    for (tree, lane) in lanes {
        let store = batch.store(*tree, to)?.clone();
        let mut copier = Copier::new(&store, &lane.from);
        for (at, step) in steps.iter().filter(|(at, _)| batch.changes()[*at].tree == *tree) {
            let path = &batch.changes()[*at].path;
            if step.displaces() {
                lane.to.mkdirs(&path.parent().unwrap_or_default())?;
            }
            if matches!(step, Step::In | Step::Replace { .. }) {
                copier.tree(path)?;
            }
        }
        copier.finish()?;
        // This filesystem may keep times and modes less exactly.
        for change in &mut batch.ledger.changes {
            if change.picked && change.tree == *tree && change.leaf(to).is_some() {
                change.set_node(to, Some(lane.from.node(&change.path)?));
            }
        }
    }
    Ok(())
}

/// Copies what the steps that are `done` took out of the tree from the scratch directory into its store.
pub fn copy_out(
    batch: &Batch,
    lanes: &Lanes,
    steps: &Steps,
    done: &BTreeSet<usize>,
    to: Side,
    sync: Sync,
) -> Result<()> {
    for (tree, lane) in lanes {
        let store = batch.store(*tree, to.other())?;
        let mut copier = Copier::new(&lane.to, store);
        for (at, _) in steps.iter().filter(|(at, step)| step.displaces() && done.contains(at)) {
            let change = &batch.changes()[*at];
            if change.tree == *tree && lane.to.stat(&change.path)?.is_some() {
                store.remove(&change.path)?;
                copier.tree(&change.path)?;
            }
        }
        copier.finish()?;
        if sync == Sync::Yes {
            store.sync_all()?;
        }
    }
    Ok(())
}
