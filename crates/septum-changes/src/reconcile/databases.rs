//! SQLite keeps part of a database in files beside it. One side's database with the other side's
//! journal is corrupt, so they move together or not at all.

use crate::batch::Batch;
use crate::change::{Change, Class, Side, State};
use crate::disk::{Kind, RelPath};
use crate::error::Result;

/// How their names end. The last holds no data.
const JOURNALS: [&[u8]; 3] = [b"-journal", b"-wal", b"-shm"];

/// The database in the real tree that this change is a journal of.
pub(super) fn of_journal(batch: &Batch, change: &Change) -> Option<RelPath> {
    let name = JOURNALS.iter().find_map(|ending| change.path.name().strip_suffix(*ending))?;
    let path = change.path.parent().filter(|_| !matches!(name, b"" | b"." | b".."))?.join(name);
    let node = batch.real(change.tree).ok()?.stat(&path).ok()??;
    (node.kind() == Kind::File).then_some(path)
}

/// Where a version on `side` is to be replaced and someone else's journal would stay beside it,
/// adds that journal as an edit that would have to go.
pub(crate) fn add_journals(batch: &mut Batch, side: Side) -> Result<()> {
    let is_replaced = |change: &&Change| {
        let moves = if side == Side::Before { change.is_pending() } else { change.picked };
        moves && change.matters() && change.class != Class::Git && change.replaces_leaf()
    };
    let mut journals = Vec::new();
    for database in batch.changes().iter().filter(is_replaced) {
        for path in beside(&database.path).take(2) {
            if batch.get(database.tree, &path).is_some_and(|known| known.state != State::Moot) {
                continue;
            }
            // A name that is too long is no journal's.
            let found = batch.real(database.tree)?.stat(&path).ok().flatten();
            if let Some(node) = found.filter(|node| node.kind() == Kind::File && node.size > 0) {
                let Change { tree, state, class, picked, .. } = *database;
                let mut journal = Change::new(tree, path, None, None);
                journal.set_node(side, Some(node));
                journals.push(Change { state, class, picked, edited: true, ..journal });
            }
        }
    }
    batch.insert(journals)
}

/// Calls `mark` on each change to a database and its journals, if one of them is `marked`.
pub(crate) fn spread(batch: &mut Batch, marked: fn(&Change) -> bool, mark: impl Fn(&mut Change)) {
    for at in 0..batch.changes().len() {
        let journal = &batch.changes()[at];
        let Some(database) = of_journal(batch, journal) else { continue };
        let paths = beside(&database).chain([database.clone()]);
        let parts: Vec<_> = paths.filter_map(|it| batch.search(journal.tree, &it).ok()).collect();
        if parts.iter().any(|part| marked(&batch.changes()[*part])) {
            parts.into_iter().for_each(|part| mark(&mut batch.ledger.changes[part]));
        }
    }
}

fn beside(database: &RelPath) -> impl Iterator<Item = RelPath> {
    let dir = database.parent().unwrap_or_default();
    JOURNALS.into_iter().map(move |ending| dir.join([database.name(), ending].concat()))
}
