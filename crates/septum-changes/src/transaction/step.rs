//! The single moves of a transaction, and how each is taken back.

use std::rc::Rc;

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::disk::{Node, RelPath, Root, Time};
use crate::error::{Error, Result};

/// A real tree, the store that feeds it and the store that takes what it gives up.
pub struct Lane {
    pub tree: Rc<Root>,
    pub from: Rc<Root>,
    pub to: Rc<Root>,
}

/// Whether a step was done is read off the stores, which nobody else touches.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Step {
    /// Lets the owner work in a directory, and remembers how it was.
    Open(Node),
    /// Takes an entry out of the tree, with all beneath it.
    Out(Node),
    Rmdir(Node),
    Mkdir(Node),
    /// Puts an entry into the tree, with all beneath it.
    In,
    /// Trades one file for another, with no moment in which the path is missing.
    Replace {
        old: Node,
        new: u64,
    },
    /// Gives a directory its mode, and perhaps its time.
    Close(u32, Option<Time>),
}

/// Someone has built on a step's result since the crash, so it has to stand.
pub struct Stuck;

impl Step {
    /// Whether a version leaves the tree for a store.
    pub fn displaces(self) -> bool {
        matches!(self, Self::Out(_) | Self::Replace { .. })
    }

    pub fn perform(self, path: &RelPath, Lane { tree, from, to }: &Lane) -> Result<()> {
        let unedited = |old: Node| match to.node(path)?.same(&old) {
            true => Ok(()),
            false => Err(Error::Edited(vec![tree.full(path)])),
        };
        match self {
            Self::Open(node) if node.mode & 0o700 == 0o700 => Ok(()),
            Self::Open(node) => match tree.set_mode(path, node.mode | 0o700) {
                // Another person's directory may need no opening.
                Err(error) if error.is(Errno::PERM) => Ok(()),
                other => other,
            },
            Self::Out(old) if old.is_dir() => tree.give(path, to, path),
            Self::Out(old) => tree.give(path, to, path).and_then(|()| unedited(old)),
            Self::Rmdir(_) => tree.rmdir(path),
            Self::Mkdir(node) => tree.mkdir(path).and_then(|()| tree.set_owner(path, node.owner)),
            Self::In => from.give(path, tree, path),
            Self::Replace { old, .. } => replace(path, from, tree, to).and_then(|()| unedited(old)),
            Self::Close(mode, time) => close(tree, path, mode, time),
        }
    }

    /// Takes the step back if it was done. Safe to repeat, also after being interrupted itself.
    /// `incoming` is what the step put into the tree, and `since` when the transaction began.
    pub fn revert(
        self,
        path: &RelPath,
        lane: &Lane,
        incoming: Option<Node>,
        since: Time,
    ) -> Result<Option<Stuck>> {
        let Lane { tree, from, to } = lane;
        let is_dir = || tree.stat(path).map(|node| node.is_some_and(|node| node.is_dir()));
        let edited = || is_edited(tree, path, incoming, since);
        let done = match self {
            Self::Open(node) if is_dir()? => close(tree, path, node.mode, Some(node.mtime)),
            Self::Out(_) if to.stat(path)?.is_some() => to.give(path, tree, path),
            Self::Rmdir(node) if !is_dir()? => Self::Mkdir(node).perform(path, lane),
            Self::Mkdir(_) if is_dir()? => tree.rmdir(path),
            Self::In if from.stat(path)?.is_none() => match edited()? {
                true => return Ok(Some(Stuck)),
                false => tree.give(path, from, path),
            },
            Self::Replace { new, .. } => {
                let is_new =
                    |store: &Root| Ok::<_, Error>(store.stat(path)?.map(|n| n.inode == new));
                match (is_new(from)?, is_new(to)?) {
                    (Some(true), None) => Ok(()),
                    (Some(true), Some(_)) => to.give(path, tree, path),
                    (_, Some(true)) => to.give(path, from, path),
                    (halfway, _) => {
                        if halfway.is_some() {
                            from.give(path, to, path)?;
                        }
                        if edited()? {
                            return Ok(Some(Stuck));
                        }
                        replace(path, to, tree, from)
                    }
                }
            }
            _ => Ok(()),
        };
        let in_the_way = [Errno::EXIST, Errno::NOTEMPTY, Errno::NOENT, Errno::NOTDIR, Errno::LOOP];
        match done {
            Err(error) if in_the_way.iter().any(|errno| error.is(*errno)) => Ok(Some(Stuck)),
            other => other.map(|()| None),
        }
    }
}

fn replace(path: &RelPath, from: &Root, tree: &Root, to: &Root) -> Result<()> {
    match from.exchange(path, tree) {
        // Not every filesystem can exchange.
        Err(error) if error.is(Errno::INVAL) => {
            tree.give(path, to, path)?;
            from.give(path, tree, path)
        }
        other => other.and_then(|()| from.give(path, to, path)),
    }
}

pub fn close(tree: &Root, path: &RelPath, mode: u32, time: Option<Time>) -> Result<()> {
    let now = tree.node(path)?;
    match time.filter(|time| *time != now.mtime).map(|time| tree.set_mtime(path, time)) {
        // Only its owner can set a directory's time.
        Some(Err(error)) if !error.is(Errno::PERM) => Err(error),
        _ if now.mode != mode => tree.set_mode(path, mode),
        _ => Ok(()),
    }
}

fn is_edited(tree: &Root, top: &RelPath, incoming: Option<Node>, since: Time) -> Result<bool> {
    let mut edited = match tree.stat(top)?.zip(incoming) {
        Some((now, incoming)) if incoming.is_dir() => !now.is_dir(),
        Some((now, incoming)) => return Ok(!now.same(&incoming)),
        None => true,
    };
    tree.walk(top, |_, node| {
        edited |= !node.is_dir() && node.mtime > since && node.ctime > since;
        Ok(!edited)
    })?;
    Ok(edited)
}
