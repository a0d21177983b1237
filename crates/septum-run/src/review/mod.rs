//! A run's changes: their way through the gate, and what a person does with them afterwards.

mod changes;
mod retention;

pub use changes::Changes;
pub use retention::{Retention, Swept};
use septum_audit::{Event, Kind};
pub use septum_changes::{
    Action, Class, Done, Entry, Error as ChangeError, Line, Listed, Look, OnConflict, Outcome,
    Review, State, Verb, count, show,
};
use septum_changes::{Gate, Stage};
use septum_policy::{Authorize, Mode, Policy};
use serde_json::json;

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
    #[error("run {0} is still going; `septum stop {0}` ends it")]
    Running(String),
    #[error("the changes of run {0} are no longer kept")]
    Expired(String),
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
    let outcome = stage.salvage()?;
    note_size(run, &outcome).map(|()| outcome.has_held())
}

/// Notes the outcome in the register, and gives the record that sums it up. None for no changes.
pub fn sum_up(run: &RunDir, outcome: &Outcome) -> Result<Option<Event>> {
    let Outcome { applied, held, discarded, .. } = *outcome;
    let word = [(held, "held"), (applied, "applied"), (discarded, "discarded")]
        .into_iter()
        .find(|(count, _)| *count > 0);
    note_size(run, outcome)?;
    Ok(word.map(|(_, word)| Event {
        outcome: Some(word.into()),
        rule: outcome.reason.clone(),
        detail: Some(json!({ "applied": applied, "held": held, "discarded": discarded })),
        ..Event::new(Kind::Change)
    }))
}

fn note_size(run: &RunDir, outcome: &Outcome) -> Result<()> {
    if retention::kept_bytes(run) != outcome.kept_bytes {
        run.update(|meta| {
            _ = meta.notes.insert(retention::KEPT_BYTES.into(), outcome.kept_bytes.into())
        })?;
    }
    Ok(())
}
