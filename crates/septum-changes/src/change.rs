//! One path's part in a run.

use serde::{Deserialize, Serialize};

use crate::disk::stored::Span;
use crate::disk::{Node, RelPath};

/// Where a change stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Held,
    Applied,
    Undone,
    Discarded,
    /// There is nothing left to do, or the host's version stays.
    Moot,
}

/// What a path is to the project.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    #[default]
    Work,
    /// Ignored by the rules that held before the run, and not tracked.
    Ignored,
    /// Inside a git directory.
    Git,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Side {
    Before,
    After,
}

/// A tree's number and a path in it.
pub(crate) type Key = (usize, RelPath);

/// Of the two versions of a changed path, one is in the real tree and the other in a store.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Change {
    #[serde(skip_serializing_if = "is_default")]
    pub tree: usize,
    pub path: RelPath,
    #[serde(skip_serializing_if = "is_default")]
    pub before: Option<Node>,
    #[serde(skip_serializing_if = "is_default")]
    pub after: Option<Node>,
    #[serde(skip_serializing_if = "is_default")]
    pub state: State,
    #[serde(skip_serializing_if = "is_default")]
    pub class: Class,
    /// Only times, links or attributes differ; or this is a directory with changes inside.
    #[serde(skip_serializing_if = "is_default")]
    pub quiet: bool,
    /// Why this change is held on its own account.
    #[serde(skip_serializing_if = "is_default")]
    pub concern: Option<String>,
    /// A rule said no, rather than "ask".
    #[serde(skip_serializing_if = "is_default")]
    pub denied: bool,
    /// The version in the real tree is not the one that this change started from.
    #[serde(skip_serializing_if = "is_default")]
    pub edited: bool,
    /// That edit and this change cannot both be had.
    #[serde(skip_serializing_if = "is_default")]
    pub conflict: bool,
    /// The conflict is with a program on the host that has the file open for writing.
    #[serde(skip_serializing_if = "is_default")]
    pub in_use: bool,
    /// The box moved a file here whose content it must not see.
    #[serde(skip_serializing_if = "is_default")]
    pub concealed: bool,
    /// A copy of the content that the run started from.
    #[serde(skip_serializing_if = "is_default")]
    pub base: Option<Span>,
    /// The permissions that the run started from, where an edit has met them and they are known.
    #[serde(skip_serializing_if = "is_default")]
    pub base_mode: Option<u32>,
    /// A copy of the content that the run wrote.
    #[serde(skip_serializing_if = "is_default")]
    pub written: Option<Span>,
    /// Part of the transaction being put together.
    #[serde(skip)]
    pub picked: bool,
}

impl Side {
    pub fn other(self) -> Self {
        match self {
            Self::Before => Self::After,
            Self::After => Self::Before,
        }
    }
}

impl Change {
    pub fn new(tree: usize, path: RelPath, before: Option<Node>, after: Option<Node>) -> Self {
        Self { tree, path, before, after, ..Self::default() }
    }

    pub fn key(&self) -> Key {
        (self.tree, self.path.clone())
    }

    pub fn node(&self, side: Side) -> Option<Node> {
        match side {
            Side::Before => self.before,
            Side::After => self.after,
        }
    }

    pub fn set_node(&mut self, side: Side, node: Option<Node>) {
        match side {
            Side::Before => self.before = node,
            Side::After => self.after = node,
        }
    }

    pub fn is_dir(&self, side: Side) -> bool {
        self.node(side).is_some_and(|node| node.is_dir())
    }

    /// The version on `side`, unless that is a directory.
    pub fn leaf(&self, side: Side) -> Option<Node> {
        self.node(side).filter(|node| !node.is_dir())
    }

    pub fn has_leaf(&self) -> bool {
        self.leaf(Side::Before).or(self.leaf(Side::After)).is_some()
    }

    /// Whether both versions exist, and neither is a directory.
    pub fn replaces_leaf(&self) -> bool {
        self.leaf(Side::Before).and(self.leaf(Side::After)).is_some()
    }

    /// Which version the real tree has.
    pub fn in_tree(&self) -> Side {
        if self.state == State::Applied { Side::After } else { Side::Before }
    }

    /// Whether it makes a difference that a person would care about.
    pub fn matters(&self) -> bool {
        !self.quiet && self.state != State::Moot
    }

    /// Whether applying it would do anything.
    pub fn is_pending(&self) -> bool {
        !matches!(self.state, State::Applied | State::Moot)
    }

    pub fn set_moot(&mut self) {
        (self.state, self.picked, self.edited) = (State::Moot, false, false);
        (self.conflict, self.in_use) = (false, false);
    }
}

/// For each change in a sorted list, the position of its directory.
pub(crate) fn parents(changes: &[Change]) -> Vec<Option<usize>> {
    let mut open: Vec<usize> = Vec::new();
    let find = |(at, change): (usize, &Change)| {
        let outside = |dir: &mut usize| {
            changes[*dir].tree != change.tree || !change.path.within(&changes[*dir].path)
        };
        while open.pop_if(outside).is_some() {}
        let parent = open.last().copied();
        open.push(at);
        parent
    };
    changes.iter().enumerate().map(find).collect()
}

/// Drops the directories that `optional` picks, unless something that stays lies beneath them.
pub(crate) fn prune(changes: &mut Vec<Change>, optional: impl Fn(&Change) -> bool) {
    let stays = needed(changes, &parents(changes), optional);
    keep(changes, stays);
}

/// For each change, whether it or anything beneath it is not `optional`.
pub(crate) fn needed(
    changes: &[Change],
    parents: &[Option<usize>],
    optional: impl Fn(&Change) -> bool,
) -> Vec<bool> {
    let mut stays: Vec<bool> = changes.iter().map(|change| !optional(change)).collect();
    for at in (0..changes.len()).rev() {
        if let Some(parent) = parents[at].filter(|_| stays[at]) {
            stays[parent] = true;
        }
    }
    stays
}

pub(crate) fn keep(changes: &mut Vec<Change>, stays: Vec<bool>) {
    let mut stays = stays.into_iter();
    changes.retain(|_| stays.next() == Some(true));
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
