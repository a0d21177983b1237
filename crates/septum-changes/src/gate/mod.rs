//! The gate: reads a run's changes, judges them, and applies those that pass.

pub(crate) mod budget;
mod classify;
mod live;
mod requests;
mod rules;
mod steps;

use septum_policy::text::escape;
use septum_policy::{Authorize, Mode, PathSet, Policy};

use crate::batch::{Batch, Origin};
use crate::change::{Change, Class, Side, State};
use crate::disk::stored::Sync;
use crate::error::{Error, Result, list};
use crate::outcome::ASKED;
use crate::put::put;
use crate::reconcile::{self, OnConflict, base, reftables};
use crate::stage::{Stage, is_final};
use crate::transaction::Lock;
use crate::{Outcome, scan};
use budget::Budget;

/// What a run's changes are judged by.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub policy: &'a Policy,
    pub mode: Mode,
    pub authority: &'a dyn Authorize,
}

impl Gate<'_> {
    /// Whether a policy has a scope, a budget or a plan.
    pub fn limits_drift(policy: &Policy) -> bool {
        let changes = &policy.changes;
        changes.only.is_some()
            || changes.max_files.or(changes.max_lines).is_some()
            || !policy.plan.is_empty()
    }
}

/// Why all of a batch's changes are held.
enum Objection {
    /// Someone else's reason, given before anything was judged.
    Given(String),
    Found(String),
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

    /// What the box has changed and the gate has not seen, while it is up. Stores nothing.
    pub(crate) fn peek(&self, protect: &PathSet) -> Result<Vec<Batch<'_>>> {
        let mut batches = Vec::new();
        if self.is_live() {
            let mut batch = Batch::temporary(self, Origin::Live)?;
            crate::live::scan(&mut batch, None)?;
            batches.push(batch);
        }
        let mut batch = Batch::new(self, self.places.run.join("unsaved"), Origin::Upper);
        scan::uppers(&mut batch)?;
        batches.push(batch);
        batches.iter_mut().try_for_each(|batch| examine(batch, protect))?;
        Ok(batches)
    }

    fn conclude(&self, gate: Option<Gate>, hold_all: Option<String>) -> Result<Outcome> {
        if self.is_idle()? {
            return self.remove().map(|()| Outcome::default());
        }
        let lock = self.lock()?;
        let (mut batches, mut refused) = (self.batches()?, false);
        if self.is_live() && batches.is_empty() {
            batches.push(live::conclude(self, gate, hold_all.as_deref(), &lock)?);
        }
        if is_final(&batches) {
            // The supervisor was killed at the gate.
            for batch in batches
                .iter_mut()
                .filter(|batch| batch.ledger.revision == 0 && batch.ledger.reason.is_none())
            {
                batch.ledger.reason.clone_from(&hold_all);
                batch.save(Sync::Yes)?;
            }
        } else {
            let mut batch = Batch::new(self, self.batch_dir(batches.len()), Origin::Upper);
            scan::uppers(&mut batch)?;
            let is_empty =
                |batch: &Batch| batch.changes().iter().all(|change| change.state == State::Moot);
            if batches.iter().chain([&batch]).all(is_empty) {
                drop((batch, batches));
                return self.remove().map(|()| Outcome::default());
            }
            batch.create_dir()?;
            examine(
                &mut batch,
                gate.map_or(&PathSet::default(), |gate| &gate.policy.changes.protect),
            )?;
            let objection = match (hold_all, gate) {
                (Some(reason), _) => Some(Objection::Given(reason)),
                (None, Some(gate)) => {
                    self.last_objection(&batch, gate.policy).map(Objection::Found)
                }
                (None, None) => None,
            };
            refused = pass(&mut batch, gate, objection, &lock)?;
            batches.push(batch);
        }
        self.remove_workings()?;
        Ok(Outcome { refused, ..Outcome::of(&mut batches) })
    }

    /// What speaks against the changes at the end of a run, when no check can be run any more.
    fn last_objection(&self, batch: &Batch, policy: &Policy) -> Option<String> {
        if !Gate::limits_drift(policy) {
            return None;
        }
        let progress = self.progress();
        let budget = Budget { policy, progress: &progress };
        let spent = match budget.measure(batch) {
            Ok(spent) => spent,
            Err(error) => return Some(format!("the changes cannot be measured: {error}")),
        };
        let unchecked =
            policy.plan.get(progress.step).filter(|step| step.check.is_some() && !spent.is_empty());
        let unchecked = unchecked.map(|step| {
            format!("step {} ({}) has not passed its check", progress.step + 1, step.goal)
        });
        budget.objection(&spent).or(unchecked)
    }
}

/// Gives each change of a fresh batch its class, and its concern if it has one.
fn examine(batch: &mut Batch, protect: &PathSet) -> Result<()> {
    classify::classify(batch)?;
    rules::hold_alone(batch, protect)?;
    let is_exempt =
        |change: &&mut Change| change.state == State::Applied && batch.stage.is_the_persons(change);
    batch.ledger.changes.iter_mut().filter(is_exempt).for_each(|change| change.concern = None);
    Ok(())
}

/// Applies what passes of an examined batch, and saves the rest. Says whether all was held unasked.
fn pass(
    batch: &mut Batch,
    gate: Option<Gate>,
    objection: Option<Objection>,
    lock: &Lock,
) -> Result<bool> {
    let mode = gate.map_or(Mode::Hold, |gate| gate.mode);
    rules::unlink_protected(batch)?;
    base::attach(batch)?;
    if mode == Mode::Discard {
        let held = batch.ledger.changes.iter_mut().filter(|change| change.state == State::Held);
        held.for_each(|change| change.state = State::Discarded);
        return hold(batch).map(|()| false);
    }
    let (objection, gate) = match objection {
        // A takeover has ended the leases, and their absence is no verdict on these changes.
        Some(Objection::Given(reason)) => (Some(reason), None),
        Some(Objection::Found(reason)) => (Some(reason), gate),
        None => (rules::destruction(batch), gate),
    };
    let failure = reconcile::resolve(batch, OnConflict::Refuse).err();
    let objection =
        objection.or(failure.map(|error| format!("the host's edits cannot be compared: {error}")));
    let only_conflicts = objection.is_none() && mode != Mode::Hold;
    let objection = objection.or_else(|| conflicts(batch));
    let refused = objection.is_some() && mode != Mode::Hold;
    let reason = objection.or_else(|| (mode == Mode::Hold).then(|| ASKED.into()));
    batch.ledger.reason = reason.map(|reason| escape(&reason).into());
    // Commits that lost a race are safe under a ref of their own, whatever becomes of the files.
    let rescues = batch.rescued && only_conflicts && batch.ledger.origin == Origin::Upper;
    let stacks = if rescues { reftables::rescues(batch) } else { Vec::new() };
    let is_inert = |change: &Change| {
        let is_in = |name: &[u8]| change.path.names().any(|it| it == name);
        let is_addition = change.before.is_none() && (is_in(b"objects") || is_in(b"septum"));
        change.class == Class::Git
            && (is_addition || stacks.iter().any(|stack| change.path.within(stack)))
    };
    let held_all = batch.ledger.reason.is_some();
    let passes = |change: &Change| !held_all || rescues && is_inert(change);
    if let Some(gate) = gate {
        requests::ask(batch, gate, passes);
    }
    for change in &mut batch.ledger.changes {
        change.picked = change.state == State::Held
            && change.concern.is_none()
            && !change.conflict
            && passes(change);
    }
    batch.close_picks(Side::After);
    if !batch.has_picks() {
        return hold(batch).map(|()| refused);
    }
    let Err(error) = put(batch, lock) else { return Ok(refused) };
    batch.ledger.reason = Some(match error {
        Error::Edited(_) => format!("conflict: {error}"),
        _ => format!("applying them failed: {error}"),
    });
    hold(batch).map(|()| true)
}

fn hold(batch: &mut Batch) -> Result<()> {
    // On a full disk the ledger matters, and the copies do not.
    let _ = batch.keep_copies(Side::Before, |change| change.is_pending() && !change.edited);
    batch.save(Sync::Yes)
}

/// Only an edit to the project's work holds more than its own file.
fn conflicts(batch: &Batch) -> Option<String> {
    let paths = batch.shown_where(|change| {
        let is_work = change.class == Class::Work && !batch.stage.is_kept(change.tree);
        change.conflict && !change.in_use && is_work
    });
    (!paths.is_empty())
        .then(|| format!("conflict with edits made on the host meanwhile: {}", list(&paths)))
}
