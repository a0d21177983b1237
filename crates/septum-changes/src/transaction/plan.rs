//! Turns picked changes into steps.

use super::step::Step;
use crate::batch::Batch;
use crate::change::{Change, Side, parents};
use crate::disk::{Node, RelPath, Root, now};
use crate::error::Result;

/// The steps in order, each with the position of its change. A directory that comes or goes with
/// all that is in it takes one rename, except that none leaves whole when `copying`: a tree that
/// is itself an overlay cannot rename its directories.
pub fn steps(batch: &Batch, to: Side, copying: bool) -> Result<Vec<(usize, Step)>> {
    let (changes, from) = (batch.changes(), to.other());
    let parents = parents(changes);
    let mut involved: Vec<bool> = changes.iter().map(|change| change.picked).collect();
    let mut all_picked = involved.clone();
    for (at, parent) in parents.iter().enumerate().rev() {
        if let Some(parent) = *parent {
            involved[parent] |= involved[at];
            all_picked[parent] &= all_picked[at];
        }
    }
    let [mut opens, mut outs, mut ins, mut closes] = [const { Vec::new() }; 4];
    // Whether an entry moves as part of a directory, its own or one above it.
    let mut whole = vec![false; changes.len()];
    for (at, change) in changes.iter().enumerate().filter(|(at, _)| involved[*at]) {
        let carried = parents[at].is_some_and(|parent| whole[parent]);
        let (old, new) = match change.picked {
            true => (change.node(from), change.node(to)),
            false => (change.node(change.in_tree()), change.node(change.in_tree())),
        };
        let (old_dir, new_dir) = (old.filter(|n| n.is_dir()), new.filter(|n| n.is_dir()));
        let now = match old_dir {
            Some(_) => Some(batch.real(change.tree)?.node(&change.path)?),
            None => None,
        };
        opens.extend(now.map(|now| (at, Step::Open(now))));
        if let Some(new) = new_dir {
            // The time of a directory in which someone else has worked is theirs.
            let undisturbed = now.zip(old).is_none_or(|(now, old)| {
                now.mtime == old.mtime || to == Side::Before && now.mtime <= batch.ledger.moved
            });
            let mode = now.filter(|_| change.quiet || !change.picked).unwrap_or(new).mode;
            closes
                .push((at, Step::Close(mode, (change.picked && undisturbed).then_some(new.mtime))));
        }
        let comes_or_goes = old_dir.is_some() != new_dir.is_some();
        whole[at] = carried || comes_or_goes && all_picked[at] && !(copying && old_dir.is_some());
        if carried || !change.picked || old_dir.and(new_dir).is_some() {
            continue;
        }
        if let (Some(old), Some(new)) = (change.leaf(from), change.leaf(to)) {
            ins.push((at, Step::Replace { old, new: new.inode }));
            continue;
        }
        let by_entry = |node: Node| node.is_dir() && !whole[at];
        outs.extend(
            old.map(|old| (at, if by_entry(old) { Step::Rmdir(old) } else { Step::Out(old) })),
        );
        ins.extend(new.map(|new| (at, if by_entry(new) { Step::Mkdir(new) } else { Step::In })));
    }
    outs.reverse();
    closes.reverse();
    Ok([opens, outs, ins, closes].concat())
}

/// Makes room in the stores for all that the steps take out of the tree.
pub fn make_room(batch: &Batch, steps: &[(usize, Step)], to: Side) -> Result<()> {
    for (at, step) in steps.iter().rev() {
        let Change { tree, path, .. } = &batch.changes()[*at];
        let dir = match step {
            Step::Out(_) | Step::Replace { .. } => path.parent().unwrap_or_default(),
            Step::Rmdir(_) => path.clone(),
            // The store has no directory that was in the tree until someone removed it there.
            Step::In if batch.changes()[*at].is_dir(to) => {
                batch.store(*tree, to)?.mkdirs(path)?;
                continue;
            }
            _ => continue,
        };
        let store = batch.store(*tree, to.other())?;
        if store.mkdirs(&dir).is_err() || !store.node(&dir)?.is_dir() {
            for above in dir.lineage() {
                if store.stat(&above)?.is_some_and(|node| !node.is_dir()) {
                    set_aside(batch, store, &above)?;
                }
            }
            store.mkdirs(&dir)?;
        }
        if dir != *path && store.stat(path)?.is_some() {
            set_aside(batch, store, path)?;
        }
    }
    Ok(())
}

/// What is in the way in a store can only be a leftover, but nothing is deleted on the strength of that.
fn set_aside(batch: &Batch, store: &Root, path: &RelPath) -> Result<()> {
    let name = RelPath::default().join(format!("{:?}-{}", now(), store.node(path)?.inode));
    store.give(path, &Root::create(batch.dir.join("stale"))?, &name)
}
