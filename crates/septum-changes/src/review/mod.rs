//! A run's changes, for a person to read.

mod binary;
mod listing;
mod patch;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use septum_policy::PathSet;

pub use listing::{Fold, Listed};
pub use patch::{Line, Look};

use crate::batch::{Batch, Origin};
use crate::change::{Change, Class, Side, State};
use crate::disk::Node;
use crate::error::Result;
use crate::stage::{Stage, is_final};
use crate::{lines, renames};

/// A larger file is named, and not shown.
const MAX_SHOWN: u64 = 128 << 20;

#[derive(Default)]
pub struct Review<'a> {
    batches: Vec<Batch<'a>>,
    entries: Vec<Entry>,
    /// Why everything is held.
    pub reason: Option<String>,
}

/// One changed path. Paths are relative inside the project, else absolute, and are hostile.
#[derive(Clone, Debug)]
pub struct Entry {
    pub path: PathBuf,
    /// The old name of a renamed file.
    pub from: Option<PathBuf>,
    pub change: Verb,
    pub state: State,
    pub class: Class,
    /// Why it is held. Safe to print.
    pub held: Option<String>,
    /// It is held on its own account, whatever becomes of the others.
    pub alone: bool,
    pub is_dir: bool,
    /// The directory of build output or of git's files that stands for this entry in a short list.
    pub folded_into: Option<PathBuf>,
    batch: usize,
    /// The positions of the changes that have its old and its new version.
    at: [usize; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Added,
    Modified,
    Deleted,
    Renamed,
}

impl std::fmt::Display for Verb {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

/// An entry's old and new content or, as the error, why that is not shown.
type Contents = Result<[Vec<u8>; 2], &'static str>;

impl Stage {
    /// All the run's changes, also while it is going.
    pub fn review(&self) -> Result<Review<'_>> {
        let mut batches = self.batches()?;
        let stored = batches.len();
        if !is_final(&batches) {
            batches.extend(self.peek(&PathSet::default())?);
        }
        let list = |(number, batch)| entries(batch, number, number < stored);
        let mut entries: Vec<Entry> = batches.iter().enumerate().flat_map(list).collect();
        entries.sort_by_key(|entry| (entry.batch, !entry.alone));
        let held = |batch: &&Batch| batch.listed().any(|change| change.state == State::Held);
        let reason = batches.iter().filter(held).find_map(|batch| batch.ledger.reason.clone());
        Ok(Review { batches, entries, reason })
    }
}

impl Review<'_> {
    /// In the order of the run's steps; within each, those that are held alone come first.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Keeps the entries of which either name is `wanted`.
    pub fn narrow(&mut self, wanted: impl Fn(&Path) -> bool) {
        self.entries
            .retain(|entry| entry.from.iter().chain([&entry.path]).any(|path| wanted(path)));
    }

    /// Keeps what the box may be shown: the entries of which every name is `wanted`, apart from the
    /// person's own edits to what a live box is kept from.
    pub fn retain(&mut self, wanted: impl Fn(&Path) -> bool) {
        self.entries.retain(|entry| {
            let batch = &self.batches[entry.batch];
            let is_private = batch.ledger.origin == Origin::Live
                && batch.stage.is_the_persons(&batch.changes()[entry.at[1]]);
            !is_private && entry.from.iter().chain([&entry.path]).all(|path| wanted(path))
        });
    }

    pub fn retain_state(&mut self, state: State) {
        self.entries.retain(|entry| entry.state == state);
    }

    /// How many lines an entry adds and removes; `None` unless it is text.
    pub fn lines(&self, entry: &Entry) -> Option<(u64, u64)> {
        let [old, new] =
            self.contents(entry).ok().filter(|both| !both.iter().any(|it| lines::is_binary(it)))?;
        Some(lines::tally(&old, &new))
    }

    fn nodes(&self, entry: &Entry) -> [Option<Node>; 2] {
        let changes = self.batches[entry.batch].changes();
        [changes[entry.at[0]].before, changes[entry.at[1]].after]
    }

    /// Real values never appear: a file with secrets is shown as the box saw it.
    fn contents(&self, entry: &Entry) -> Contents {
        let batch = &self.batches[entry.batch];
        let change = &batch.changes()[entry.at[1]];
        if entry.from.is_some() {
            return Ok(Default::default());
        }
        if !batch.stage.is_concealed(change) {
            return Ok([
                version(batch, change, Side::Before)?,
                version(batch, change, Side::After)?,
            ]);
        }
        let withheld = "it may hold secrets";
        let secret = batch.stage.secret(change).filter(|_| batch.ledger.origin != Origin::Live);
        let shown = secret.ok_or(withheld)?.shown.clone();
        let never_applied = change.written.is_none() && batch.ledger.revision == 0;
        let new = match change.leaf(Side::After) {
            Some(_) if !never_applied => batch.copy(change, Side::After).ok_or(withheld)?,
            _ => version(batch, change, Side::After)?,
        };
        Ok([shown, new])
    }
}

fn version(batch: &Batch, change: &Change, side: Side) -> Result<Vec<u8>, &'static str> {
    let Some(node) = change.leaf(side) else { return Ok(Vec::new()) };
    if node.size > MAX_SHOWN {
        return Err("it is too large");
    }
    if change.in_tree() == side {
        if let Some(copy) = batch.copy(change, side) {
            return Ok(copy);
        }
        let now = batch.real(change.tree).and_then(|real| real.stat(&change.path)).ok().flatten();
        now.filter(|now| now.same(&node)).ok_or("it has been edited since")?;
    }
    batch.read(change, side).or(Err("it cannot be read"))
}

fn entries(batch: &Batch, number: usize, is_stored: bool) -> Vec<Entry> {
    let (stage, changes) = (batch.stage, batch.changes());
    let renamed = renames::find(batch, |change| {
        change.class == Class::Work && change.concern.is_none() && !change.conflict
    });
    let sources: HashSet<usize> = renamed.values().copied().collect();
    let mut tops: HashMap<usize, usize> = HashMap::new();
    for (at, parent) in crate::change::parents(changes).into_iter().enumerate() {
        if changes[at].class != Class::Work {
            tops.insert(at, parent.and_then(|parent| tops.get(&parent).copied()).unwrap_or(at));
        }
    }
    let entry = |at: usize| {
        let (change, from) = (&changes[at], renamed.get(&at).copied());
        let alone = change.state == State::Held && (change.conflict || change.concern.is_some());
        let sides = if change.has_leaf() {
            [change.leaf(Side::Before), change.leaf(Side::After)]
        } else {
            [change.before, change.after]
        };
        Entry {
            path: stage.shown(change),
            from: from.map(|from| stage.shown(&changes[from])),
            change: match sides {
                _ if from.is_some() => Verb::Renamed,
                [None, _] => Verb::Added,
                [_, None] => Verb::Deleted,
                _ => Verb::Modified,
            },
            state: change.state,
            class: change.class,
            held: batch.why_held(change).filter(|_| is_stored || alone),
            alone,
            is_dir: !change.has_leaf(),
            folded_into: tops
                .get(&at)
                .filter(|_| change.concern.is_none() && !alone)
                .map(|top| stage.shown(&changes[*top])),
            batch: number,
            at: [from.unwrap_or(at), at],
        }
    };
    (0..changes.len())
        .filter(|at| batch.is_listed(*at) && !sources.contains(at))
        .map(entry)
        .collect()
}
