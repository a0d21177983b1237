//! Moves the picked changes of a batch into or out of the real tree, all or none.
//!
//! Every step is a rename, so a version is always either in the tree or in a store and none is
//! ever deleted. The steps go into a journal first; saving the ledger commits them. A journal
//! that is ahead of its ledger is rolled back.

mod journal;
mod plan;
mod step;
mod transfer;

use std::fs::{self, File};
use std::path::Path;

use rustix::io::Errno;

use crate::batch::Batch;
use crate::change::{Side, State};
use crate::error::{Context, Error, Result};
use journal::Journal;

/// Held while real trees or ledgers change. There is one for the whole state directory, because
/// different projects can share a tree.
pub(crate) struct Lock {
    _file: File,
}

impl Lock {
    /// Waits for the lock, then clears up after whoever was killed holding it. Fails only if that
    /// cannot be done for the run `id`.
    pub fn take(state: &Path, id: &str) -> Result<Self> {
        let (lock, results) = lock_and_recover(state)?;
        let own = results.into_iter().filter(|(run, _)| run == id);
        own.into_iter().try_for_each(|(_, result)| result.map(drop)).map(|()| lock)
    }
}

/// Rolls back every apply and undo that was interrupted. Returns the id of each run whose tree
/// was put back, or whose tree could not be. With nothing to do, this is one directory listing.
pub fn recover(state: &Path) -> Result<Vec<(String, Result<(), Error>)>> {
    if journal::pending(state).is_empty() {
        return Ok(Vec::new());
    }
    let notable = |(id, result): (String, Result<bool>)| match result {
        Ok(rolled_back) => rolled_back.then_some((id, Ok(()))),
        // The tree may be on a drive that is not there now.
        Err(error) if error.is(Errno::NOENT) => None,
        Err(error) => Some((id, Err(error))),
    };
    Ok(lock_and_recover(state)?.1.into_iter().filter_map(notable).collect())
}

/// Gives the real tree the version on side `to` of each picked change, which is then in `state`.
pub(crate) fn run(batch: &mut Batch, to: Side, state: State, _: &Lock) -> Result<()> {
    batch.attempted = true;
    let result = match Journal::new(batch, to, state, false)?.run(batch) {
        Err(error) if error.is(Errno::XDEV) => Journal::new(batch, to, state, true)?.run(batch),
        other => other,
    };
    batch.ledger.changes.iter_mut().for_each(|change| change.picked = false);
    result
}

/// For each run with a journal, whether it had to be rolled back.
type Recovered = Vec<(String, Result<bool>)>;

fn lock_and_recover(state: &Path) -> Result<(Lock, Recovered)> {
    let path = state.join("gate.lock");
    let file = fs::OpenOptions::new().append(true).create(true).open(&path).on("open", &path)?;
    file.lock().on("lock", &path)?;
    let recover = |id: String| {
        let result = Journal::recover(state, &id);
        (id, result)
    };
    Ok((Lock { _file: file }, journal::pending(state).into_iter().map(recover).collect()))
}
