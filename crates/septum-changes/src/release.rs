//! What a person can do with the changes of a run that has ended: apply, discard, undo.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use septum_project::Approved;

use crate::Outcome;
use crate::batch::Batch;
use crate::change::{Change, Side, State};
use crate::disk::stored::Sync;
use crate::error::{Context, Error, Result, show};
use crate::put::put;
use crate::reconcile::{self, OnConflict};
use crate::stage::{Stage, is_final};
use crate::{renames, transaction, undo};

/// Which changes to act on, and how.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    /// Absolute paths, each with all beneath it. None at all means every change.
    pub paths: &'a [PathBuf],
    pub on_conflict: OnConflict,
    /// Another run may have made commits on top of this one's, so an undo leaves git's objects.
    pub built_on: bool,
    /// Is told the paths before they change. On an error they do not.
    pub announce: &'a dyn Fn(Action, &[PathBuf]) -> io::Result<()>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Apply,
    Discard,
    Undo,
    /// Takes an undo back.
    Redo,
}

impl Action {
    pub fn past(self) -> &'static str {
        match self {
            Self::Apply => "applied",
            Self::Discard => "discarded",
            Self::Undo => "undid",
            Self::Redo => "put back",
        }
    }
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

/// What an action did.
#[derive(Debug, serde::Serialize)]
pub struct Done {
    pub action: Action,
    /// How many listed paths it changed.
    pub changed: u64,
    /// How the run's changes stand now.
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl Stage {
    /// Applies held changes or, where there are none, undone or discarded ones. Right after a whole
    /// undo, it takes that back. Named paths are applied whatever their state.
    pub fn apply(&self, choice: Choice) -> Result<Done> {
        let lock = self.lock()?;
        let mut batches = self.final_batches()?;
        let has =
            |state| batches.iter().any(|batch| batch.listed().any(|change| change.state == state));
        let order = match batches.iter().any(Batch::is_taken_back) {
            true => [State::Undone, State::Held, State::Discarded],
            false => [State::Held, State::Undone, State::Discarded],
        };
        let states = match order {
            all if !choice.paths.is_empty() => all.to_vec(),
            all => all.into_iter().find(|state| has(*state)).into_iter().collect(),
        };
        let action = if states == [State::Undone] { Action::Redo } else { Action::Apply };
        pick(&mut batches, choice.paths, &states, Side::After)?;
        let mut changed = 0;
        for batch in batches.iter_mut().filter(|batch| batch.has_picks()) {
            prepare_apply(batch, choice.on_conflict)?;
            changed += announce(batch, action, choice)?;
            let approved = approvals(batch)?;
            batch.takes_back(false);
            put(batch, &lock)?;
            approved.map(|approved| approved.save()).transpose()?;
        }
        Ok(Done { action, changed, outcome: Outcome::of(&mut batches) })
    }

    /// Drops held changes. They can still be applied until the stage is removed.
    pub fn discard(&self, choice: Choice) -> Result<Done> {
        let _lock = self.lock()?;
        let (mut batches, mut changed) = (self.final_batches()?, 0);
        pick(&mut batches, choice.paths, &[State::Held], Side::Before)?;
        for batch in batches.iter_mut().filter(|batch| batch.has_picks()) {
            changed += announce(batch, Action::Discard, choice)?;
            let is_work_tree = |change: &Change| {
                change.picked && change.path.name() == b".git" && change.leaf(Side::After).is_some()
            };
            if batch.changes().iter().any(is_work_tree) {
                let remark = "git lists a discarded work tree until `git worktree prune`";
                batch.remarks.push(remark.into());
            }
            let picked = batch.ledger.changes.iter_mut().filter(|change| change.picked);
            picked.for_each(|change| change.state = State::Discarded);
            batch.save(Sync::Yes)?;
        }
        Ok(Done { action: Action::Discard, changed, outcome: Outcome::of(&mut batches) })
    }

    /// Whether all that was applied has been undone, so that undoing again puts it back.
    pub fn is_taken_back(&self) -> Result<bool> {
        Ok(self.batches()?.iter().any(Batch::is_taken_back))
    }

    /// Takes applied changes back, or else the undo that did so.
    pub fn undo(&self, choice: Choice) -> Result<Done> {
        let lock = self.lock()?;
        let (mut batches, mut changed) = (self.final_batches()?, 0);
        if choice.paths.is_empty() && batches.iter().any(Batch::is_taken_back) {
            drop((batches, lock));
            return self.apply(choice);
        }
        pick(&mut batches, choice.paths, &[State::Applied], Side::Before)?;
        if batches.iter().filter(|batch| batch.has_picks()).count() > 1 {
            let mut trial = self.batches()?;
            pick(&mut trial, choice.paths, &[State::Applied], Side::Before)?;
            undo::check_steps(trial, choice)?;
        }
        for batch in batches.iter_mut().rev().filter(|batch| batch.has_picks()) {
            undo::prepare(batch, choice)?;
            changed += announce(batch, Action::Undo, choice)?;
            batch.keep_copies(Side::Before, |change| change.picked)?;
            let all = choice.paths.is_empty() && batch.listed().any(|change| change.picked);
            batch.takes_back(all);
            transaction::run(batch, Side::Before, State::Undone, &lock)?;
        }
        Ok(Done { action: Action::Undo, changed, outcome: Outcome::of(&mut batches) })
    }

    fn final_batches(&self) -> Result<Vec<Batch<'_>>> {
        Some(self.batches()?).filter(|batches| is_final(batches)).ok_or(Error::Running)
    }
}

/// Picks the changes that are to end up on side `to`.
fn pick(batches: &mut [Batch], paths: &[PathBuf], states: &[State], to: Side) -> Result<()> {
    let mut unused: HashSet<&PathBuf> = paths.iter().collect();
    for batch in batches {
        for change in
            batch.ledger.changes.iter_mut().filter(|change| states.contains(&change.state))
        {
            change.picked = paths.is_empty() || {
                let full = batch.stage.full(change);
                let named = paths.iter().filter(|path| full.starts_with(path));
                named.inspect(|path| _ = unused.remove(path)).count() > 0
            };
        }
        if !paths.is_empty() {
            complete_renames(batch, states, to);
        }
    }
    paths
        .iter()
        .find(|path| unused.contains(path))
        .map_or(Ok(()), |path| Err(Error::NoSuchChange(path.clone())))
}

/// Half a rename must not leave a file with neither name.
fn complete_renames(batch: &mut Batch, states: &[State], to: Side) {
    let removes = |change: &Change| change.picked && change.has_leaf() && change.node(to).is_none();
    if !batch.changes().iter().any(removes) {
        return;
    }
    let comes = |change: &Change| change.node(to).is_some() && change.concern.is_none();
    let wanted = |it: &Change| states.contains(&it.state) && (removes(it) || comes(it));
    for (new, old) in renames::find(batch, wanted) {
        batch.ledger.changes[if to == Side::After { new } else { old }].picked = true;
    }
}

fn prepare_apply(batch: &mut Batch, on_conflict: OnConflict) -> Result<()> {
    reconcile::refresh(batch, Side::Before)?;
    reconcile::resolve(batch, on_conflict)?;
    let in_use = batch.shown_where(|change| change.picked && change.in_use);
    if !in_use.is_empty() {
        return batch.save(Sync::Yes).and(Err(Error::InUse(in_use)));
    }
    let conflicts = batch.shown_where(|change| change.picked && change.conflict);
    if !conflicts.is_empty() {
        return batch.save(Sync::Yes).and(Err(Error::Conflict(conflicts)));
    }
    let barred =
        |change: &Change| change.picked && change.denied && on_conflict != OnConflict::Overwrite;
    let (denied, why) =
        (batch.shown_where(barred), batch.changes().iter().find(|change| barred(change)));
    let refusal =
        why.map(|change| Error::Denied(denied, change.concern.clone().unwrap_or_default()));
    batch.ledger.changes.iter_mut().for_each(|change| change.picked &= !barred(change));
    batch.close_picks(Side::After);
    match refusal {
        Some(refusal) if !batch.listed().any(|change| change.picked) => return Err(refusal),
        refusal => batch.remarks.extend(refusal.map(|refusal| refusal.to_string())),
    }
    Ok(())
}

fn announce(batch: &Batch, action: Action, choice: Choice) -> Result<u64> {
    let paths: Vec<_> = batch
        .listed()
        .filter(|change| change.picked)
        .map(|change| batch.stage.shown(change))
        .collect();
    if !paths.is_empty() {
        (choice.announce)(action, &paths).on("record the change of", show(&paths[0]))?;
    }
    Ok(paths.len() as u64)
}

/// What a person applies to a protected path, and what they had there, passes the gate from then on.
fn approvals(batch: &Batch) -> Result<Option<Approved>> {
    let stage = batch.stage;
    let reviewed = |change: &&Change| {
        change.picked
            && change.concern.is_some()
            && !stage.is_kept(change.tree)
            && !stage.is_concealed(change)
    };
    if !batch.changes().iter().any(|change| reviewed(&change)) {
        return Ok(None);
    }
    let mut approved = Approved::load(&stage.places.project)?;
    for change in batch.changes().iter().filter(reviewed) {
        for side in [Side::Before, Side::After] {
            approved.remember(&crate::view::View(batch, side), &stage.full(change))?;
        }
    }
    Ok(Some(approved))
}
