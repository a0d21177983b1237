//! What became of a run's changes.

use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::change::{Class, State};
use crate::error::show;

/// How many of the changes that are held on their own account are named.
const NAMED: usize = 8;

/// The reason for holding changes that need no explanation.
pub(crate) const ASKED: &str = "the run was started with --hold";

/// Counts are of the paths that a diff lists. All text is safe to print.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub applied: u64,
    /// Of those applied, how many are ignored files or git's own.
    pub incidental: u64,
    pub held: u64,
    /// Of those held, how many conflict with an edit made on the host.
    pub conflicts: u64,
    pub undone: u64,
    pub discarded: u64,
    /// Why everything is held, unless that was asked for.
    pub reason: Option<String>,
    /// The first of the changes that are held on their own account.
    pub concerns: Vec<Held>,
    /// What else the person should know.
    pub remarks: Vec<String>,
    /// The size of the versions that Septum keeps for this run.
    pub kept_bytes: u64,
    pub(crate) refused: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Held {
    pub path: String,
    pub reason: String,
}

impl Outcome {
    pub fn has_held(&self) -> bool {
        self.held > 0
    }

    /// Whether the gate held all changes without being asked to.
    pub fn refused(&self) -> bool {
        self.refused && self.has_held()
    }

    /// Takes the remarks out of the batches.
    pub(crate) fn of(batches: &mut [Batch]) -> Self {
        let mut outcome = Self::default();
        for batch in batches {
            outcome.remarks.append(&mut batch.remarks);
            outcome.add(batch);
        }
        outcome
    }

    fn add(&mut self, batch: &Batch) {
        let stored =
            batch.changes().iter().filter_map(|change| change.leaf(change.in_tree().other()));
        self.kept_bytes = stored.fold(self.kept_bytes, |sum, node| sum.saturating_add(node.size));
        let mut last_named = None;
        for change in batch.listed() {
            match change.state {
                State::Applied => self.applied += 1,
                State::Held => self.held += 1,
                State::Undone => self.undone += 1,
                State::Discarded => self.discarded += 1,
                State::Moot => {}
            }
            self.incidental +=
                u64::from(change.state == State::Applied && change.class != Class::Work);
            if change.state != State::Held {
                continue;
            }
            self.conflicts += u64::from(change.conflict && !change.in_use);
            if self.reason.is_none() {
                self.reason = batch.ledger.reason.clone().filter(|reason| reason != ASKED);
            }
            if self.concerns.len() < NAMED && (change.conflict || change.concern.is_some()) {
                // Work outside the project is named by its topmost directory.
                let top = change.path.lineage().find(|dir| {
                    batch
                        .get(change.tree, dir)
                        .is_some_and(|dir| !dir.quiet && batch.stage.is_kept(dir.tree))
                });
                let named = top.and_then(|top| batch.get(change.tree, &top)).unwrap_or(change);
                if last_named.replace(named.key()) != Some(named.key()) {
                    let reason = batch.why_held(change).unwrap_or_default();
                    self.concerns.push(Held { path: show(&batch.stage.shown(named)), reason });
                }
            }
        }
    }
}
