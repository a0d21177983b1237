//! Files that a program on the host has open for writing. Were one replaced, all that the program
//! writes from then on would go to the old version.

use crate::batch::Batch;
use crate::change::{Change, Class, Side};
use crate::disk::{Kind, RelPath};

/// SQLite keeps part of a database in files with these endings beside it.
const JOURNALS: [&[u8]; 3] = [b"-journal", b"-wal", b"-shm"];

/// Whether the real tree's version of this change, or the database that it is part of, is such a
/// file. One that goes with its whole directory is not asked about.
pub(crate) fn is_in_use(batch: &Batch, change: &Change) -> bool {
    let has_writer = |path: &RelPath| {
        let file = batch.real(change.tree).and_then(|real| real.file(path));
        file.is_ok_and(septum_jail::has_writer)
    };
    let side = change.in_tree();
    let is_open = || {
        let dir = change.path.parent().and_then(|dir| batch.get(change.tree, &dir));
        change.node(side).is_some_and(|node| node.kind() == Kind::File && node.mode & 0o400 != 0)
            && dir.is_some_and(|dir| dir.is_dir(side.other()))
            && has_writer(&change.path)
    };
    change.class != Class::Git
        && !batch.stage.is_kept(change.tree)
        && (is_open() || database_of(change).is_some_and(|database| has_writer(&database)))
}

/// Makes a conflict of each unapplied change to such a file, unless it is `forced`.
pub(super) fn keep_back(batch: &mut Batch, forced: impl Fn(&Change) -> bool) {
    for at in 0..batch.changes().len() {
        let change = &batch.changes()[at];
        if !change.is_pending() || !change.has_leaf() || forced(change) {
            continue;
        }
        let in_use = is_in_use(batch, change);
        // A database comes before its journals.
        let database = database_of(change).and_then(|path| batch.get(change.tree, &path));
        let follows = database.is_some_and(|database| database.conflict);
        let change = &mut batch.ledger.changes[at];
        if in_use && change.quiet && change.leaf(Side::After).is_some_and(|it| it.links == 1) {
            change.set_moot();
        } else if in_use || follows {
            (change.conflict, change.in_use) = (true, in_use);
        }
    }
}

fn database_of(change: &Change) -> Option<RelPath> {
    let name = JOURNALS.iter().find_map(|ending| change.path.name().strip_suffix(*ending))?;
    Some(change.path.parent()?.join(name)).filter(|_| !matches!(name, b"" | b"." | b".."))
}
