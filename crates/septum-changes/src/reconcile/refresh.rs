//! Finds out what has happened to the real tree since a batch was stored.

use crate::batch::Batch;
use crate::change::{Change, Side, State};
use crate::disk::Node;
use crate::error::Result;

/// For the changes whose `side` is in the tree, makes that version the one that is there now, and
/// marks those that someone has edited.
pub(crate) fn refresh(batch: &mut Batch, side: Side) -> Result<()> {
    let (mut strangers, state) =
        (Vec::new(), if side == Side::Before { State::Held } else { State::Applied });
    for at in 0..batch.changes().len() {
        let change = &batch.changes()[at];
        let serves = change.is_dir(side.other())
            && batch.changes()[batch.subtree(at)].iter().any(|c| c.picked);
        if change.state == State::Moot || change.in_tree() != side && !serves {
            continue;
        }
        let now = batch.real(change.tree)?.stat(&change.path)?;
        let mut change = change.clone();
        match (now.filter(Node::is_dir), change.node(side.other()).filter(Node::is_dir)) {
            (Some(_), _) if change.in_tree() != side => continue,
            (Some(now), Some(mut other)) => {
                let expected = change.node(side).filter(Node::is_dir);
                // A mode that someone has set since is theirs to keep.
                if expected.is_none_or(|expected| expected.mode != now.mode) {
                    other.mode = now.mode;
                    change.set_node(side, Some(Node { mode: now.mode, ..expected.unwrap_or(now) }));
                    change.set_node(side.other(), Some(other));
                    (change.quiet, change.edited, change.conflict) = (true, false, false);
                }
            }
            (Some(now), None) => {
                change.edited |= !change.is_dir(side);
                change.set_node(side, Some(now));
                let found = strangers_in(batch, &change, side, state)?;
                // Undoing has no need to remove a directory that others have put files in.
                match side == Side::After && change.before.is_none() {
                    true => change.picked &= found.is_empty(),
                    false => strangers.extend(found),
                }
            }
            (None, other) => {
                if change.in_tree() != side {
                    (change.state, change.picked) = (state, true);
                    change.set_node(side, None);
                }
                if !change.edited {
                    change.base_mode = change.leaf(side).map(|node| node.permissions());
                }
                change.edited |= !is_unchanged(batch, &change, side, now);
                change.base_mode = change.base_mode.filter(|_| change.edited);
                change.quiet &= other.is_none();
                change.set_node(side, now);
            }
        }
        batch.ledger.changes[at] = change;
    }
    batch.insert(strangers)
}

fn is_unchanged(batch: &Batch, change: &Change, side: Side, now: Option<Node>) -> bool {
    let (Some(now), Some(expected)) = (now, change.node(side)) else {
        return now == change.node(side);
    };
    // An edit can keep both size and time.
    let touched = now.ctime != expected.ctime && now.ctime > batch.ledger.moved;
    let copy =
        (touched && !batch.stage.is_concealed(change)).then(|| batch.copy(change, side)).flatten();
    now.same(&expected)
        && (change.edited
            || copy.is_none_or(|copy| batch.read(change, side).is_ok_and(|it| it == copy)))
}

/// What a directory that is to go holds beside the batch's own entries, as changes that remove it.
fn strangers_in(batch: &Batch, dir: &Change, side: Side, state: State) -> Result<Vec<Change>> {
    let (real, mut found) = (batch.real(dir.tree)?, Vec::new());
    let is_stranger = |path| {
        batch.get(dir.tree, path).is_none_or(|known| {
            known.state == State::Moot && (side == Side::After || known.before.is_none())
        })
    };
    let entries = real.list(&dir.path)?;
    for entry in entries.iter().filter(|entry| is_stranger(entry)) {
        real.walk(entry, |path, node| {
            let mut change = Change::new(dir.tree, path.clone(), None, None);
            change.set_node(side, Some(node));
            (change.state, change.class, change.picked, change.edited) =
                (state, dir.class, dir.picked, !node.is_dir());
            found.push(change);
            Ok(true)
        })?;
    }
    Ok(found)
}
