//! One transaction, from its journal to its commit or its rollback.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::step::{Lane, Step, close};
use super::{plan, transfer};
use crate::batch::{Batch, Origin};
use crate::change::{Side, State};
use crate::disk::stored::{self, Draft, Sync};
use crate::disk::{Node, RelPath, Time, any_bytes, now};
use crate::error::{Context, Result};
use crate::stage::Stage;

const JOURNALS: &str = "journals";

#[derive(Serialize, Deserialize)]
pub struct Journal {
    /// Relative to the state directory.
    #[serde(with = "any_bytes")]
    batch: PathBuf,
    /// The ledger's revision once this is committed.
    revision: u64,
    to: Side,
    state: State,
    /// The stores are on another filesystem. Versions pass through a scratch directory in the
    /// tree, and are copied between there and the stores.
    copying: bool,
    began: Time,
    /// Each tree that changes, with its root directory as it was.
    trees: BTreeMap<usize, Node>,
    steps: Vec<(usize, Step)>,
}

/// The runs that have a journal.
pub fn pending(state: &Path) -> Vec<String> {
    let entries = fs::read_dir(state.join(JOURNALS)).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter_map(|name| name.strip_suffix(".json").map(str::to_owned)).collect()
}

impl Journal {
    pub fn new(batch: &Batch, to: Side, state: State, copying: bool) -> Result<Self> {
        let dir = batch.dir.strip_prefix(&batch.stage.places.state).unwrap_or(&batch.dir);
        let trees: BTreeSet<_> =
            batch.changes().iter().filter(|c| c.picked).map(|c| c.tree).collect();
        let root = |tree| Ok((tree, batch.real(tree)?.node(&RelPath::default())?));
        let (trees, revision) =
            (trees.into_iter().map(root).collect::<Result<_>>()?, batch.ledger.revision + 1);
        Ok(Self {
            batch: dir.into(),
            revision,
            to,
            state,
            copying,
            began: now(),
            trees,
            steps: vec![],
        })
    }

    pub fn run(mut self, batch: &mut Batch) -> Result<()> {
        batch.relock();
        let steps = plan::steps(batch, self.to, self.copying)?;
        if steps.is_empty() {
            return batch.save(Sync::Yes);
        }
        plan::make_room(batch, &steps, self.to)?;
        match self.attempt(batch, steps) {
            Ok(()) => self.clear(batch),
            Err(error) => self.roll_back(batch).and(Err(error)),
        }
    }

    /// Returns whether anything had to be rolled back.
    pub fn recover(state: &Path, id: &str) -> Result<bool> {
        let path = journal_path(state, id);
        // A power cut empties only a journal that was not synced, and that one only added files.
        if path.metadata().is_ok_and(|file| file.len() == 0) {
            fs::remove_file(&path).on("remove", &path)?;
        }
        let Some(journal) = stored::load::<Self>(&path)? else { return Ok(false) };
        let dir = state.join(&journal.batch);
        let stage = Stage::open(state, dir.parent().unwrap_or(state))?;
        match stage.as_ref().map(|stage| Batch::load(stage, dir)).transpose()?.flatten() {
            None => fs::remove_file(&path).on("remove", &path).map(|()| false),
            Some(batch) if batch.ledger.revision >= journal.revision => {
                journal.clear(&batch).map(|()| false)
            }
            Some(mut batch) => journal.roll_back(&mut batch).map(|()| true),
        }
    }

    fn attempt(&mut self, batch: &mut Batch, mut steps: Vec<(usize, Step)>) -> Result<()> {
        // If nothing leaves the tree, a power cut can lose nothing that was there.
        let displaces =
            steps.iter().any(|(_, step)| step.displaces() || matches!(step, Step::Rmdir(_)));
        let sync = if displaces || self.to == Side::Before { Sync::Yes } else { Sync::No };
        if self.copying {
            self.draft(batch)?.publish()?;
        }
        let lanes = self.lanes(batch)?;
        if self.copying {
            transfer::copy_in(batch, &lanes, &steps, self.to)?;
        }
        for (at, step) in &mut steps {
            let change = &mut batch.ledger.changes[*at];
            if let Step::Replace { new, .. } = step {
                let node = lanes[&change.tree].from.node(&change.path)?;
                *new = node.inode;
                change.set_node(self.to, Some(node));
            }
        }
        (self.began, self.steps) = (now(), steps);
        self.begin(batch, &lanes, sync).inspect_err(|_| self.steps.clear())?;
        if self.to == Side::After && !self.copying && batch.ledger.origin == Origin::Upper {
            transfer::unmark(batch, &lanes)?;
        }
        lanes.values().for_each(|lane| lane.from.relock());
        for (at, step) in &self.steps {
            let change = &batch.changes()[*at];
            step.perform(&change.path, &lanes[&change.tree])?;
        }
        lanes.values().for_each(|lane| lane.tree.relock());
        let picked = (0..batch.changes().len()).filter(|at| batch.changes()[*at].picked).collect();
        self.commit(batch, &lanes, picked, sync)
    }

    fn commit(
        &self,
        batch: &mut Batch,
        lanes: &BTreeMap<usize, Lane>,
        done: BTreeSet<usize>,
        sync: Sync,
    ) -> Result<()> {
        if self.copying {
            transfer::copy_out(batch, lanes, &self.steps, &done, self.to, sync)?;
        }
        let ledger = &mut batch.ledger;
        let earlier: Vec<_> = done.iter().map(|at| ledger.changes[*at].state).collect();
        done.iter().for_each(|at| ledger.changes[*at].state = self.state);
        (ledger.revision, ledger.moved) = (self.revision, now());
        batch.save(sync).inspect_err(|_| {
            batch.ledger.revision -= 1;
            done.iter()
                .zip(earlier)
                .for_each(|(at, state)| batch.ledger.changes[*at].state = state);
        })
    }

    fn roll_back(&self, batch: &mut Batch) -> Result<()> {
        if self.steps.is_empty() {
            return self.clear(batch);
        }
        let (lanes, mut stuck) = (self.lanes(batch)?, BTreeSet::new());
        for (at, step) in self.steps.iter().rev() {
            let change = &batch.changes()[*at];
            let (lane, incoming) = (&lanes[&change.tree], change.node(self.to));
            if step.revert(&change.path, lane, incoming, self.began)?.is_some() {
                let whole = matches!(step, Step::In | Step::Out(_));
                stuck.extend(if whole { batch.subtree(*at) } else { *at..*at + 1 });
            }
        }
        if !stuck.is_empty() {
            self.commit(batch, &lanes, stuck, Sync::Yes)?;
        }
        drop(lanes);
        // From here on, the scratch directory says nothing about what was done.
        if self.copying {
            let (batch_dir, trees) = (self.batch.clone(), self.trees.clone());
            Self { steps: Vec::new(), batch: batch_dir, trees, ..*self }.draft(batch)?.publish()?;
        }
        self.clear(batch)
    }

    /// Removes the scratch directories and the journal.
    fn clear(&self, batch: &Batch) -> Result<()> {
        for (tree, was) in self.trees.iter().filter(|_| self.copying) {
            let (real, root) = (batch.real(*tree)?, RelPath::default());
            real.remove(&scratch(batch))?;
            real.relock();
            let is_root = |at: usize| batch.changes()[at].key() == (*tree, root.clone());
            match self.steps.iter().rfind(|(at, _)| is_root(*at)) {
                Some((_, Step::Close(mode, time))) if batch.ledger.revision >= self.revision => {
                    close(real, &root, *mode, *time)?
                }
                _ => close(real, &root, was.mode, Some(was.mtime))?,
            }
        }
        batch.relock();
        let path = journal_path(&batch.stage.places.state, &batch.stage.id());
        crate::remove_tree(&path).on("remove", &path)
    }

    /// Stores the ledger, and then the journal that refers to it.
    fn begin(&self, batch: &Batch, lanes: &BTreeMap<usize, Lane>, sync: Sync) -> Result<()> {
        let (ledger, journal) = (batch.draft()?, self.draft(batch)?);
        if sync == Sync::Yes {
            // Without the stage's manifest, nothing could be put back.
            let manifest = File::open(batch.stage.manifest()).on("open", batch.stage.manifest())?;
            let files = transfer::replacements(batch, lanes, &self.steps, self.to)?;
            stored::sync_together(files.iter().chain([&manifest, &ledger.file, &journal.file]))
                .on("sync", &batch.dir)?;
        }
        ledger.publish().and_then(|()| journal.publish())?;
        // One filesystem keeps its renames in order. Two do not.
        match sync == Sync::Yes && self.copying {
            true => stored::sync_dir(&batch.stage.places.state.join(JOURNALS)),
            false => Ok(()),
        }
    }

    fn draft(&self, batch: &Batch) -> Result<Draft> {
        let state = &batch.stage.places.state;
        fs::create_dir_all(state.join(JOURNALS)).on("create", state.join(JOURNALS))?;
        Draft::new(&journal_path(state, &batch.stage.id()), self)
    }

    fn lanes(&self, batch: &Batch) -> Result<BTreeMap<usize, Lane>> {
        let lane = |number: &usize| {
            let tree = batch.real(*number)?.clone();
            let store = |side: Side| match self.copying {
                true => {
                    let dir = scratch(batch).join(format!("{side:?}"));
                    tree.mkdirs(&dir)?;
                    tree.beneath(&dir).map(Rc::new)
                }
                false => batch.store(*number, side).cloned(),
            };
            let (from, to) = (store(self.to)?, store(self.to.other())?);
            Ok((*number, Lane { tree, from, to }))
        };
        self.trees.keys().map(lane).collect()
    }
}

fn journal_path(state: &Path, id: &str) -> PathBuf {
    state.join(JOURNALS).join(format!("{id}.json"))
}

fn scratch(batch: &Batch) -> RelPath {
    RelPath::default().join(format!(".septum-{}", batch.stage.id()))
}
