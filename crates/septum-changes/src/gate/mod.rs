//! The gate: reads a run's changes, judges them, and applies those that pass.

mod classify;
mod requests;
mod rules;

use septum_policy::text::escape;
use septum_policy::{Authorize, Mode, PathSet, Policy};

use crate::batch::{Batch, Origin};
use crate::change::{Side, State};
use crate::disk::stored::Sync;
use crate::error::{Result, list};
use crate::stage::{Stage, is_final};
use crate::transaction::Lock;
use crate::{Outcome, release, scan};

/// What a run's changes are judged by.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub policy: &'a Policy,
    pub mode: Mode,
    pub authority: &'a dyn Authorize,
}

impl Stage {
    /// Passes the changes through the gate, once the box is dead. `hold_all` is a reason to apply
    /// none. A stage without changes is removed.
    pub fn settle(&self, gate: Gate, hold_all: Option<String>) -> Result<Outcome> {
        self.conclude(Some(gate), hold_all)
    }

    /// Holds the changes of a run whose supervisor died. Safe to repeat.
    pub fn salvage(&self) -> Result<Outcome> {
        self.conclude(None, Some("the run was cut short".into()))
    }

    fn conclude(&self, gate: Option<Gate>, hold_all: Option<String>) -> Result<Outcome> {
        if self.is_idle()? {
            return self.remove().map(|()| Outcome::default());
        }
        let lock = self.lock()?;
        let mut batches = self.batches()?;
        let mut refused = false;
        if !is_final(&batches) {
            let mut batch = Batch::new(self, self.batch_dir(batches.len()), Origin::Upper);
            scan::uppers(&mut batch)?;
            if batches.is_empty()
                && batch.changes().iter().all(|change| change.state == State::Moot)
            {
                drop(batch);
                return self.remove().map(|()| Outcome::default());
            }
            batch.create_dir()?;
            classify::classify(&mut batch)?;
            refused = pass(&mut batch, gate, hold_all, &lock)?;
            batches.push(batch);
        }
        self.remove_work()?;
        Ok(Outcome { refused, ..Outcome::of(&mut batches) })
    }
}

/// Judges a fresh batch, applies what passes and saves the rest. Says whether all was held unasked.
fn pass(
    batch: &mut Batch,
    gate: Option<Gate>,
    hold_all: Option<String>,
    lock: &Lock,
) -> Result<bool> {
    let nothing = PathSet::default();
    rules::hold_alone(batch, gate.map_or(&nothing, |gate| &gate.policy.changes.protect))?;
    let mode = gate.map_or(Mode::Hold, |gate| gate.mode);
    if mode == Mode::Discard {
        let changes = batch.ledger.changes.iter_mut().filter(|change| change.state == State::Held);
        changes.for_each(|change| change.state = State::Discarded);
        return batch.save(Sync::No).map(|()| false);
    }
    for change in &mut batch.ledger.changes {
        change.conflict = change.edited && change.matters() && change.class == crate::Class::Work;
    }
    // A takeover has ended the leases, and their absence is no verdict on these changes.
    let gate = gate.filter(|_| hold_all.is_none());
    let objection = hold_all.or_else(|| rules::destruction(batch)).or_else(|| conflicts(batch));
    let refused = objection.is_some() && mode != Mode::Hold;
    let reason = objection
        .or_else(|| (mode == Mode::Hold).then(|| "the run was started with --hold".into()));
    if let Some(Gate { policy, authority, .. }) = gate {
        requests::ask(batch, authority, reason.as_deref(), !policy.rules.programs.is_empty());
    }
    batch.ledger.reason = reason.map(|reason| escape(&reason).into());
    if batch.ledger.reason.is_some() {
        return batch.save(Sync::No).map(|()| refused);
    }
    for change in &mut batch.ledger.changes {
        change.picked = change.state == State::Held && change.concern.is_none() && !change.conflict;
    }
    batch.close_picks(Side::After);
    let Err(error) = release::put(batch, lock) else { return Ok(false) };
    batch.ledger.reason = Some(format!("applying them failed: {error}"));
    batch.save(Sync::No).map(|()| true)
}

fn conflicts(batch: &Batch) -> Option<String> {
    let stage = batch.stage;
    let holds_all =
        |change: &&crate::change::Change| change.conflict && !stage.is_kept(change.tree);
    let paths: Vec<_> =
        batch.changes().iter().filter(holds_all).map(|change| stage.shown(change)).collect();
    (!paths.is_empty())
        .then(|| format!("conflict with edits made on the host meanwhile: {}", list(&paths)))
}
