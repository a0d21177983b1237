//! The changes that reach the gate together: those of a whole run, or of one step.
//!
//! ```text
//! changes-N/ledger.json   every change, in path order, with every directory above it
//! changes-N/beforeT/      what applied changes replaced in tree T, at the same paths
//! changes-N/afterT/       what unapplied changes would put there (for the last batch: upperT/)
//! changes-N/copies        small versions again, for diffs and merges after the tree has moved on
//! ```

use std::cell::OnceCell;
use std::collections::{BTreeMap, btree_map};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::change::{Change, Key, Side, State, parents};
use crate::disk::stored::{self, Draft, Sync};
use crate::disk::{Node, RelPath, Root, Time, now, remove_tree};
use crate::error::{Context, Result};
use crate::stage::Stage;

const LEDGER: &str = "ledger.json";

pub(crate) struct Batch<'a> {
    pub stage: &'a Stage,
    pub dir: PathBuf,
    pub ledger: Ledger,
    /// What the person should be told once.
    pub remarks: Vec<String>,
    /// Commits of the run were given a ref of their own.
    pub rescued: bool,
    /// A transaction was begun, so the stores may hold files of the real tree.
    pub attempted: bool,
    /// For each tree: the two stores, and the real one.
    roots: Vec<[OnceCell<Rc<Root>>; 3]>,
    _scratch: Option<Scratch>,
}

/// A directory that goes when this does.
struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_tree(&self.0);
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub origin: Origin,
    /// Counts the transactions that were committed.
    pub revision: u64,
    /// When the real tree last changed on this batch's account.
    pub moved: Time,
    /// Why everything is held.
    pub reason: Option<String>,
    /// The revision that an undo of the whole batch led to, or will once it is committed.
    taken_back: Option<u64>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Origin {
    /// The upper layers, which serve as the store of new versions. No batch follows this one.
    #[default]
    Upper,
    /// A copy of the upper layers of a box that is still up.
    Checkpoint,
    /// A comparison of live trees with their snapshot.
    Live,
}

impl<'a> Batch<'a> {
    pub fn new(stage: &'a Stage, dir: PathBuf, origin: Origin) -> Self {
        let roots = stage.trees().iter().map(|_| Default::default()).collect();
        Self {
            stage,
            dir,
            ledger: Ledger { origin, ..Ledger::default() },
            remarks: Vec::new(),
            rescued: false,
            attempted: false,
            roots,
            _scratch: None,
        }
    }

    /// A batch that is only looked at.
    pub fn temporary(stage: &'a Stage, origin: Origin) -> Result<Self> {
        let dir = stage.places.run.join(format!("peek-{}-{}", std::process::id(), now().1));
        std::fs::create_dir(&dir).on("create", &dir)?;
        Ok(Self { _scratch: Some(Scratch(dir.clone())), ..Self::new(stage, dir, origin) })
    }

    pub fn load(stage: &'a Stage, dir: PathBuf) -> Result<Option<Self>> {
        let ledger = stored::load(&dir.join(LEDGER))?;
        Ok(ledger.map(|ledger| Self { ledger, ..Self::new(stage, dir, Origin::Upper) }))
    }

    /// Makes the directory afresh: a killed attempt may have left one without a ledger.
    pub fn create_dir(&self) -> Result<()> {
        remove_tree(&self.dir).on("remove", &self.dir)?;
        std::fs::create_dir(&self.dir).on("create", &self.dir)
    }

    pub fn save(&self, sync: Sync) -> Result<()> {
        stored::save(&self.dir.join(LEDGER), &self.ledger, sync)
    }

    pub fn draft(&self) -> Result<Draft> {
        Draft::new(&self.dir.join(LEDGER), &self.ledger)
    }

    pub fn changes(&self) -> &[Change] {
        &self.ledger.changes
    }

    /// Whether the last thing done with this batch was to undo all of it.
    pub fn is_taken_back(&self) -> bool {
        self.ledger.taken_back == Some(self.ledger.revision)
    }

    /// Says whether the next transaction is such an undo.
    pub fn takes_back(&mut self, all: bool) {
        let revision = self.ledger.revision;
        self.ledger.taken_back =
            if all { Some(revision + 1) } else { self.is_taken_back().then_some(revision) };
    }

    pub fn has_picks(&self) -> bool {
        self.changes().iter().any(|change| change.picked)
    }

    /// The paths of some changes, as they are shown.
    pub fn shown_where(&self, wanted: impl Fn(&Change) -> bool) -> Vec<PathBuf> {
        self.changes()
            .iter()
            .filter(|change| wanted(change))
            .map(|change| self.stage.shown(change))
            .collect()
    }

    /// Adds or replaces changes, with the directories above them.
    pub fn insert(&mut self, new: Vec<Change>) -> Result<()> {
        let mut all: BTreeMap<Key, Change> =
            new.into_iter().map(|change| (change.key(), change)).collect();
        let innermost: Vec<Change> = all.values().cloned().collect();
        for change in &innermost {
            for dir in change.path.lineage().filter(|dir| self.get(change.tree, dir).is_none()) {
                if let btree_map::Entry::Vacant(place) = all.entry((change.tree, dir.clone())) {
                    let before = self.real(change.tree)?.stat(&dir)?;
                    let after = self.store(change.tree, Side::After)?.stat(&dir)?;
                    let after = before
                        .filter(Node::is_dir)
                        .or(after.map(|node| Node { mode: node.mode | 0o055, ..node }));
                    let (class, quiet) = (change.class, before == after);
                    place.insert(Change {
                        class,
                        quiet,
                        ..Change::new(change.tree, dir, before, after)
                    });
                }
            }
        }
        if !all.is_empty() {
            self.ledger.changes.retain(|change| !all.contains_key(&change.key()));
            self.ledger.changes.extend(all.into_values());
            self.ledger.changes.sort_by(|a, b| (a.tree, &a.path).cmp(&(b.tree, &b.path)));
        }
        Ok(())
    }

    pub fn real(&self, tree: usize) -> Result<&Rc<Root>> {
        opened(&self.roots[tree][2], || Root::open(&self.stage.trees()[tree].real))
    }

    pub fn store(&self, tree: usize, side: Side) -> Result<&Rc<Root>> {
        opened(&self.roots[tree][side as usize], || match side {
            Side::After if self.ledger.origin == Origin::Upper => {
                Root::open(self.stage.upper(tree))
            }
            Side::After => Root::create(self.dir.join(format!("after{tree}"))),
            Side::Before => Root::create(self.dir.join(format!("before{tree}"))),
        })
    }

    /// Where one version of a change is now.
    pub fn home_of(&self, change: &Change, side: Side) -> Result<&Rc<Root>> {
        if change.in_tree() == side {
            self.real(change.tree)
        } else {
            self.store(change.tree, side)
        }
    }

    /// The content of one version; empty for a directory or an absent one.
    pub fn read(&self, change: &Change, side: Side) -> Result<Vec<u8>> {
        match change.leaf(side) {
            Some(node) => self.home_of(change, side)?.read(&change.path, &node),
            None => Ok(Vec::new()),
        }
    }

    /// Puts back every mode that was loosened in order to look.
    pub fn relock(&self) {
        self.roots.iter().flatten().filter_map(OnceCell::get).for_each(|root| root.relock());
    }

    /// The position of a path, or else where it would go.
    pub fn search(&self, tree: usize, path: &RelPath) -> Result<usize, usize> {
        self.changes().binary_search_by(|change| (change.tree, &change.path).cmp(&(tree, path)))
    }

    pub fn get(&self, tree: usize, path: &RelPath) -> Option<&Change> {
        self.search(tree, path).ok().map(|at| &self.changes()[at])
    }

    /// The positions of a change and of all beneath it.
    pub fn subtree(&self, at: usize) -> Range<usize> {
        let Change { tree, path, .. } = &self.changes()[at];
        let inside = |change: &Change| change.tree == *tree && change.path.within(path);
        match self.changes().get(at + 1).is_some_and(inside) {
            true => at..at + self.changes()[at..].partition_point(inside),
            false => at..at + 1,
        }
    }

    /// The positions of the changes directly in a directory.
    pub fn children(&self, dir: usize) -> impl Iterator<Item = usize> {
        let end = self.subtree(dir).end;
        let next = move |at: &usize| Some(self.subtree(*at).end).filter(|next| *next < end);
        std::iter::successors(Some(dir + 1).filter(|first| *first < end), next)
    }

    /// Whether a person is shown this change: a directory is only if nothing in it speaks for it.
    pub fn is_listed(&self, at: usize) -> bool {
        let change = &self.changes()[at];
        let remoded = change.is_dir(Side::Before) && change.is_dir(Side::After);
        let is_empty = || self.subtree(at).len() == 1;
        change.matters() && (change.has_leaf() || remoded || change.conflict || is_empty())
    }

    pub fn listed(&self) -> impl Iterator<Item = &Change> {
        (0..self.changes().len()).filter(|at| self.is_listed(*at)).map(|at| &self.changes()[at])
    }

    /// Why a change is held, if it is.
    pub fn why_held(&self, change: &Change) -> Option<String> {
        let conflict = change.conflict.then_some(match change.in_use {
            true => "a program on the host has it open for writing",
            false => "conflicts with an edit made on the host",
        });
        let reason = conflict.or(change.concern.as_deref()).or(self.ledger.reason.as_deref());
        (change.state == State::Held).then(|| reason.unwrap_or("waits for other changes").into())
    }

    /// Makes the picked changes a set that can move `to` one side on its own: nothing goes into a
    /// directory that is not there, no directory goes while something stays in it, and a
    /// directory that only serves its entries moves when one of them does.
    pub fn close_picks(&mut self, to: Side) {
        let parents = parents(self.changes());
        let changes = &mut self.ledger.changes;
        let stays = |change: &Change| !change.picked && change.in_tree() != to;
        // For each directory with changes inside, whether any of those is picked.
        let mut needed: Vec<Option<bool>> = vec![None; changes.len()];
        for at in (0..changes.len()).rev() {
            let change = &mut changes[at];
            let serves = change.quiet || change.node(to.other()).is_none();
            if let Some(needed) = needed[at].filter(|_| change.is_dir(to) && serves) {
                let barred = change.concern.is_some() && !change.picked;
                change.picked = needed && !barred && change.in_tree() != to;
            }
            let Some(parent) = parents[at] else { continue };
            let inside = change.picked || needed[at] == Some(true);
            needed[parent] = Some(inside || needed[parent] == Some(true));
            let in_the_way = stays(change) && change.node(to.other()).is_some();
            if in_the_way && changes[parent].picked && !changes[parent].is_dir(to) {
                follow(changes, parent, at);
            }
        }
        for (at, parent) in parents.into_iter().enumerate() {
            let absent = |dir: &usize| stays(&changes[*dir]) && !changes[*dir].is_dir(to.other());
            if let Some(parent) = parent.filter(absent).filter(|_| changes[at].picked) {
                follow(changes, at, parent);
            }
        }
    }
}

/// Keeps one change back, for the same reason as another.
fn follow(changes: &mut [Change], at: usize, leader: usize) {
    let Change { concern, state, .. } = changes[leader].clone();
    changes[at].picked = false;
    changes[at].concern = changes[at].concern.take().or(concern);
    if state == State::Moot {
        changes[at].set_moot();
    }
}

fn opened(cell: &OnceCell<Rc<Root>>, open: impl FnOnce() -> Result<Root>) -> Result<&Rc<Root>> {
    match cell.get() {
        Some(root) => Ok(root),
        None => open().map(|root| cell.get_or_init(|| Rc::new(root))),
    }
}
