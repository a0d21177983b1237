//! A run's changes: their way through the gate, and what a person does with them afterwards.

use septum_changes::{Gate, Stage};
pub use septum_changes::{Outcome, count};
use septum_policy::{Authorize, Mode, Policy};

use crate::store::{self, RunDir, Store};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Changes(#[from] septum_changes::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Audit(#[from] septum_audit::Error),
}

/// Passes the changes of a dead box through the gate. `hold_all` is a reason to apply none.
pub fn settle(
    stage: &Stage,
    policy: &Policy,
    mode: Mode,
    hold_all: Option<String>,
    authority: &dyn Authorize,
) -> Result<Outcome> {
    Ok(stage.settle(Gate { policy, mode, authority }, hold_all)?)
}

/// Rolls back every apply and undo that was interrupted. One that cannot be rolled back now stops
/// only the commands on its own run, which try again and say why.
pub fn recover(store: &Store) -> Result<()> {
    septum_changes::recover(store.root())?;
    Ok(())
}

/// Holds the changes of a run whose supervisor died, and says whether there are any.
pub fn salvage(store: &Store, run: &RunDir) -> Result<bool> {
    let Some(stage) = Stage::open(store.root(), run.path())? else { return Ok(false) };
    Ok(stage.salvage()?.has_held())
}
