//! Checkpoints: the gate for a run that stays up, one step of its plan at a time.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use septum_policy::{Mode, PathSet, Policy};
use septum_project::{Files, Host};

use super::budget::{self, Budget, Spent};
use super::{Gate, classify, examine, pass};
use crate::batch::{Batch, Origin};
use crate::change::{Change, Class, Side, State, keep, needed, parents};
use crate::copies::MAX_FILE;
use crate::disk::{Copier, RelPath, Root, now, remove_tree, wait_past};
use crate::error::{Context, Result};
use crate::stage::{Seen, Stage};
use crate::{Outcome, scan};

impl Stage {
    /// How many steps are finished.
    pub fn steps_done(&self) -> usize {
        self.progress().step
    }

    /// Which scope or budget the changes so far exceed.
    pub fn objection(&self, policy: &Policy) -> Result<Option<String>> {
        if !Gate::limits_drift(policy) {
            return Ok(None);
        }
        let (batches, progress) = (self.peek(&policy.changes.protect)?, self.progress());
        let budget = Budget { policy, progress: &progress };
        Ok(budget.objection(&measure(&budget, &batches)?))
    }

    /// As [`Self::objection`], if the project's file at `path` had the content `new`, or were gone.
    /// A write that only lessens an excess meets none, so that there is a way back.
    pub fn objection_to(
        &self,
        policy: &Policy,
        path: &Path,
        new: Option<&[u8]>,
    ) -> Result<Option<String>> {
        let Some(rel) = RelPath::new(path).filter(|_| Gate::limits_drift(policy)) else {
            return Ok(None);
        };
        let (batches, progress) = (self.peek(&policy.changes.protect)?, self.progress());
        let (budget, batch) = (Budget { policy, progress: &progress }, &batches[0]);
        let change = batch.get(0, &rel).filter(|change| change.state != State::Moot);
        if !classify::is_work(batch, &rel)
            || self
                .survey(0)
                .is_some_and(|survey| survey.secret(path).is_some() || survey.is_hidden(path))
        {
            return Ok(None);
        }
        let old = match (progress.accepted.get(&(0, rel.clone())), change) {
            (Some((node, content)), _) => node.map(|_| content.clone()),
            (_, Some(change)) => {
                change.leaf(Side::Before).map(|_| batch.read(change, Side::Before)).transpose()?
            }
            _ => Host.read(&self.trees()[0].real.join(path))?,
        };
        let mut spent = measure(&budget, &batches)?;
        let so_far = spent.remove(rel.as_path());
        if old.as_deref() == new {
            return Ok(None);
        }
        let lines = budget::distance(&old.unwrap_or_default(), new.unwrap_or_default());
        spent.insert(rel.as_path().into(), Some(lines));
        Ok(budget.objection(&spent).filter(|_| so_far.is_none_or(|so_far| Some(lines) > so_far)))
    }

    /// The project's files that the run has changed so far, apart from ignored ones and git's own.
    pub fn changed_paths(&self) -> Result<Vec<PathBuf>> {
        let mut batches = self.batches()?;
        batches.extend(self.peek(&PathSet::default())?);
        let is_work =
            |change: &&Change| change.tree == 0 && change.class == Class::Work && change.has_leaf();
        let changes = batches.iter().flat_map(Batch::listed).filter(is_work);
        Ok(changes.map(|change| self.shown(change)).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// Ends the current step, unless the outcome has a reason against it. In a staged run its
    /// changes are applied, apart from build output and what is held alone: those wait for the
    /// run's end. Nothing in the box may run meanwhile.
    pub fn checkpoint(&self, gate: Gate) -> Result<Outcome> {
        let (batches, mut progress) = (self.peek(&gate.policy.changes.protect)?, self.progress());
        let budget = Budget { policy: gate.policy, progress: &progress };
        let spent = if Gate::limits_drift(gate.policy) {
            measure(&budget, &batches)?
        } else {
            Spent::new()
        };
        if let Some(reason) = budget.objection(&spent) {
            return Ok(Outcome {
                reason: Some(septum_policy::text::escape(&reason).into()),
                ..Outcome::default()
            });
        }
        let outcome =
            if gate.mode == Mode::Staged { self.apply_so_far(gate)? } else { Outcome::default() };
        if outcome.reason.is_some() {
            return Ok(outcome);
        }
        for batch in batches.iter().filter(|_| gate.mode != Mode::Staged) {
            for change in batch.changes().iter().filter(|change| budget::counts(change)) {
                let small = change.after.is_some_and(|node| node.size <= MAX_FILE);
                let content = if small { batch.read(change, Side::After)? } else { Vec::new() };
                progress.accepted.insert(change.key(), (change.after, content));
            }
            progress.commits.extend(budget::new_tips(batch)?.into_iter().map(|(_, tip)| tip));
        }
        progress.spent = budget::add(std::mem::take(&mut progress.spent), &spent);
        progress.step += 1;
        // What the box writes next must not look like the version that was just noted.
        wait_past(now());
        Ok(outcome)
    }

    /// The upper layers stay mounted, so what is applied is a copy of them.
    fn apply_so_far(&self, gate: Gate) -> Result<Outcome> {
        let lock = self.lock()?;
        let number = self.batches()?.len();
        let mut batch = Batch::new(self, self.batch_dir(number), Origin::Upper);
        scan::uppers(&mut batch)?;
        examine(&mut batch, &gate.policy.changes.protect)?;
        let mut changes = std::mem::take(&mut batch.ledger.changes);
        changes.retain(|change| !self.is_kept(change.tree));
        leave_ignored(&mut changes);
        if changes.is_empty() {
            return Ok(Outcome::default());
        }
        let mut batch = Batch::new(self, self.batch_dir(number), Origin::Checkpoint);
        batch.ledger.changes = changes;
        batch.create_dir()?;
        let mut seen = copy_out(&mut batch, number)?;
        let refused = pass(&mut batch, Some(gate), None, &lock)?;
        let outcome = Outcome::of(std::slice::from_mut(&mut batch));
        if refused && !batch.attempted {
            remove_tree(&batch.dir).on("remove", &batch.dir)?;
            return Ok(Outcome { remarks: Vec::new(), ..outcome });
        }
        for change in batch.changes() {
            let Some((mut entry, edited)) =
                seen.remove(&change.key()).filter(|_| change.state != State::Held)
            else {
                continue;
            };
            // A merged file differs from the box's, so the box's next edit has to be merged too.
            entry.real = if edited { None } else { batch.real(change.tree)?.stat(&change.path)? };
            self.notes().seen.insert(change.key(), entry);
        }
        batch
            .ledger
            .changes
            .iter_mut()
            .filter(|change| change.state == State::Held)
            .for_each(Change::set_moot);
        batch.save(crate::disk::stored::Sync::No)?;
        self.save().map(|()| outcome)
    }
}

/// Drops the changes to ignored files, but for those in a directory that has to go now.
fn leave_ignored(changes: &mut Vec<Change>) {
    let parents = parents(changes);
    let waits = |it: &Change| it.class == Class::Ignored || it.quiet && it.is_dir(Side::After);
    let mut due = needed(changes, &parents, waits);
    for (at, parent) in parents.into_iter().enumerate() {
        due[at] |= parent.is_some_and(|dir| due[dir] && !changes[dir].is_dir(Side::After));
    }
    keep(changes, due);
}

fn measure(budget: &Budget, batches: &[Batch]) -> Result<Spent> {
    batches
        .iter()
        .try_fold(Spent::new(), |total, batch| Ok(budget::add(total, &budget.measure(batch)?)))
}

/// Fills the batch's store from the upper layers. Returns how each entry was there, and whether it
/// has met an edit.
fn copy_out(batch: &mut Batch, number: usize) -> Result<HashMap<crate::change::Key, (Seen, bool)>> {
    let mut uppers = Vec::new();
    for changes in batch.ledger.changes.clone().chunk_by(|a, b| a.tree == b.tree) {
        let tree = changes[0].tree;
        let (upper, store) =
            (Root::open(batch.stage.upper(tree))?, batch.store(tree, Side::After)?.clone());
        let mut copier = Copier::new(&upper, &store);
        for change in changes {
            let node = upper.stat(&change.path)?.filter(|_| change.after.is_some());
            node.map(|node| copier.entry(&change.path, &change.path, node)).transpose()?;
            uppers.push(node);
        }
        copier.finish()?;
    }
    // What only marked an entry of the upper layer as unchanged has nothing to mark in the copy.
    let mut keep = batch
        .changes()
        .iter()
        .map(|change| change.state != State::Moot)
        .collect::<Vec<_>>()
        .into_iter();
    uppers.retain(|_| keep.next() == Some(true));
    batch.ledger.changes.retain(|change| change.state != State::Moot);
    batch.keep_copies(Side::After, |_| true)?;
    let entry = |(change, upper): (&Change, _)| {
        (
            change.key(),
            (
                Seen { upper, real: None, copy: change.written.map(|span| (number, span)) },
                change.edited,
            ),
        )
    };
    Ok(batch.changes().iter().zip(uppers).map(entry).collect())
}
