//! One transaction, from its journal to its commit or its rollback.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::plan;
use super::step::{Lane, Step, close};
use crate::batch::{Batch, Origin};
use crate::change::{Class, Side, State};
use crate::disk::stored::{self, Sync};
use crate::disk::{Copier, Kind, Node, RelPath, Time, any_bytes, now};
use crate::error::{Context, Result};
use crate::stage::Stage;

/// Beyond this many files, writing out the whole filesystem is quicker than one at a time.
const SYNC_EACH: usize = 32;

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
    let entries = fs::read_dir(state.join("journals")).into_iter().flatten().flatten();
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
            steps.iter().any(|(_, step)| leaves(step) || matches!(step, Step::Rmdir(_)));
        let sync = if displaces || self.to == Side::Before { Sync::Yes } else { Sync::No };
        if self.copying {
            self.save(batch, Sync::No)?;
        }
        let lanes = self.lanes(batch)?;
        if self.copying {
            self.copy_in(batch, &lanes, &steps)?;
        }
        for (at, step) in &mut steps {
            let change = &mut batch.ledger.changes[*at];
            if let Step::Replace { new, .. } = step {
                let node = lanes[&change.tree].from.node(&change.path)?;
                *new = node.inode;
                change.set_node(self.to, Some(node));
            }
        }
        sync_replacements(batch, &lanes, &steps, self.to)?;
        if sync == Sync::Yes {
            batch.stage.sync()?;
        }
        batch.save(sync)?;
        (self.began, self.steps) = (now(), steps);
        self.save(batch, sync)?;
        if self.to == Side::After && !self.copying && batch.ledger.origin == Origin::Upper {
            unmark(batch, &lanes)?;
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
        for (tree, lane) in lanes.iter().filter(|_| self.copying) {
            let store = batch.store(*tree, self.to.other())?;
            let mut copier = Copier::new(&lane.to, store);
            for (at, _) in self.steps.iter().filter(|(at, step)| leaves(step) && done.contains(at))
            {
                let change = &batch.changes()[*at];
                if change.tree == *tree && lane.to.stat(&change.path)?.is_some() {
                    store.remove(&change.path)?;
                    copier.tree(&change.path)?;
                }
            }
            copier.finish()?;
            if sync == Sync::Yes {
                store.sync_all()?;
            }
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
            Self {
                steps: Vec::new(),
                batch: self.batch.clone(),
                trees: self.trees.clone(),
                ..*self
            }
            .save(batch, Sync::No)?;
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

    fn save(&self, batch: &Batch, sync: Sync) -> Result<()> {
        let state = &batch.stage.places.state;
        let dir = state.join("journals");
        fs::create_dir_all(&dir).on("create", &dir)?;
        stored::save(&journal_path(state, &batch.stage.id()), self, sync)?;
        if sync == Sync::Yes { stored::sync_dir(&dir) } else { Ok(()) }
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

    fn copy_in(
        &self,
        batch: &mut Batch,
        lanes: &BTreeMap<usize, Lane>,
        steps: &[(usize, Step)],
    ) -> Result<()> {
        for (tree, lane) in lanes {
            let store = batch.store(*tree, self.to)?.clone();
            let mut copier = Copier::new(&store, &lane.from);
            for (at, step) in steps.iter().filter(|(at, _)| batch.changes()[*at].tree == *tree) {
                let path = &batch.changes()[*at].path;
                if leaves(step) {
                    lane.to.mkdirs(&path.parent().unwrap_or_default())?;
                }
                if matches!(step, Step::In | Step::Replace { .. }) {
                    copier.tree(path)?;
                }
            }
            copier.finish()?;
            // This filesystem may keep times and modes less exactly.
            for change in &mut batch.ledger.changes {
                if change.picked && change.tree == *tree && change.leaf(self.to).is_some() {
                    change.set_node(self.to, Some(lane.from.node(&change.path)?));
                }
            }
        }
        Ok(())
    }
}

/// Takes the overlay's attributes off what is about to enter the tree. The ledger must have been
/// saved, since the upper layer cannot be read as one afterwards.
fn unmark(batch: &Batch, lanes: &BTreeMap<usize, Lane>) -> Result<()> {
    for change in batch.changes().iter().filter(|c| c.picked && c.state != State::Undone) {
        let enters = |node: &Node| !(node.is_dir() && change.is_dir(Side::Before));
        if let Some(node) = change.after.filter(enters) {
            lanes[&change.tree].from.unmark(&change.path, &node)?;
        }
    }
    Ok(())
}

fn leaves(step: &Step) -> bool {
    matches!(step, Step::Out(_) | Step::Replace { .. })
}

/// A file must be on disk before it takes another's place. Ignored files are left to the kernel,
/// as a build would leave them; what they replace is kept all the same.
fn sync_replacements(
    batch: &Batch,
    lanes: &BTreeMap<usize, Lane>,
    steps: &[(usize, Step)],
    to: Side,
) -> Result<()> {
    let files: Vec<_> = (steps.iter().filter(|(_, step)| matches!(step, Step::Replace { .. })))
        .map(|(at, _)| &batch.changes()[*at])
        .filter(|change| change.class != Class::Ignored)
        .filter(|change| change.node(to).is_some_and(|node| node.kind() == Kind::File))
        .collect();
    if files.len() > SYNC_EACH {
        return lanes.values().try_for_each(|lane| lane.from.sync_all());
    }
    files.into_iter().try_for_each(|change| {
        let store = &lanes[&change.tree].from;
        store.file(&change.path)?.sync_data().on("sync", store.full(&change.path))
    })
}

fn journal_path(state: &Path, id: &str) -> PathBuf {
    state.join("journals").join(format!("{id}.json"))
}

fn scratch(batch: &Batch) -> RelPath {
    RelPath::default().join(format!(".septum-{}", batch.stage.id()))
}
