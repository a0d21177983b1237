//! Files that a program on the host has open for writing. Were one replaced, all that the program
//! writes from then on would go to the old version.

use super::{databases, ignored};
use crate::batch::Batch;
use crate::change::{Change, Class, Side};
use crate::disk::{Kind, RelPath};

/// Whether the real tree's version of this change, or the database that it is part of, is such a
/// file. A tool's output that goes with its whole directory is not asked about.
pub(crate) fn is_in_use(batch: &Batch, change: &Change) -> bool {
    let has_writer = |path: &RelPath| {
        let file = batch.real(change.tree).and_then(|real| real.file(path));
        file.is_ok_and(septum_jail::has_writer)
    };
    let side = change.in_tree();
    let is_swept_away = || {
        let dir = change.path.parent().and_then(|dir| batch.get(change.tree, &dir));
        dir.is_some_and(|dir| !dir.is_dir(side.other())) && ignored::is_output(change)
    };
    let is_open = || {
        change.node(side).is_some_and(|node| node.kind() == Kind::File && node.mode & 0o400 != 0)
            && !is_swept_away()
            && has_writer(&change.path)
    };
    change.class != Class::Git
        && !batch.stage.is_kept(change.tree)
        && (is_open() || databases::of_journal(batch, change).is_some_and(|it| has_writer(&it)))
}

/// Makes a conflict of each unapplied change to such a file, unless it is `forced`.
pub(super) fn keep_back(batch: &mut Batch, forced: impl Fn(&Change) -> bool) {
    for at in 0..batch.changes().len() {
        let change = &batch.changes()[at];
        if change.is_pending() && !forced(change) && is_in_use(batch, change) {
            let change = &mut batch.ledger.changes[at];
            (change.conflict, change.in_use) = (true, true);
            if change.quiet && change.leaf(Side::After).is_some_and(|node| node.links == 1) {
                change.set_moot();
            }
        }
    }
    let follow = |part: &mut Change| part.conflict |= part.is_pending() && !forced(part);
    databases::spread(batch, |part| part.conflict, follow);
}
