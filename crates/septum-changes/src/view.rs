//! The file system as it is on one side of a batch.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use septum_project::{Files, Host, Result};

use crate::batch::Batch;
use crate::change::{Change, Side, State};
use crate::disk::{Kind, Node};

pub(crate) struct View<'a>(pub &'a Batch<'a>, pub Side);

enum Place {
    Host,
    Nowhere,
    /// The position of the change, and its version on this side.
    Changed(usize, Node),
}

impl View<'_> {
    fn place(&self, path: &Path) -> Place {
        let Self(batch, side) = *self;
        let Some((tree, rel)) = batch.stage.locate(path) else { return Place::Host };
        let find = |path| batch.search(tree, path).ok().map(|at| (at, &batch.changes()[at]));
        if let Some((at, change)) = find(&rel).filter(|(_, change)| change.state != State::Moot) {
            return change.node(side).map_or(Place::Nowhere, |node| Place::Changed(at, node));
        }
        let above: Vec<_> = rel.lineage().collect();
        match above.iter().rev().filter_map(find).find(|(_, dir)| dir.state != State::Moot) {
            Some((_, dir)) if !dir.is_dir(side) => Place::Nowhere,
            _ => Place::Host,
        }
    }

    fn change(&self, at: usize) -> &Change {
        &self.0.changes()[at]
    }
}

impl Files for View<'_> {
    fn kind(&self, path: &Path) -> Result<Option<septum_project::Kind>> {
        use septum_project::Kind as Their;
        match self.place(path) {
            Place::Host => Host.kind(path),
            Place::Nowhere => Ok(None),
            Place::Changed(_, node) => Ok(Some(match node.kind() {
                Kind::Dir => Their::Dir,
                Kind::File => Their::File { executable: node.mode & 0o111 != 0 },
                Kind::Link => Their::Link,
                Kind::Special | Kind::Whiteout => Their::Other,
            })),
        }
    }

    fn open(&self, path: &Path) -> Result<Option<File>> {
        match self.place(path) {
            Place::Host => Host.open(path),
            Place::Changed(at, node) if node.kind() == Kind::File => {
                let change = self.change(at);
                let file = self.0.home_of(change, self.1).and_then(|root| root.file(&change.path));
                file.map(Some).map_err(|error| unreadable(path, error))
            }
            _ => Ok(None),
        }
    }

    fn link(&self, path: &Path) -> Result<Option<PathBuf>> {
        match self.place(path) {
            Place::Host => Host.link(path),
            Place::Changed(at, node) if node.kind() == Kind::Link => {
                let target = self.0.read(self.change(at), self.1);
                Ok(Some(OsString::from_vec(target.map_err(|e| unreadable(path, e))?).into()))
            }
            _ => Ok(None),
        }
    }

    fn list(&self, path: &Path) -> Result<Vec<OsString>> {
        let at = match self.place(path) {
            Place::Host => return Host.list(path),
            Place::Changed(at, node) if node.is_dir() => at,
            _ => return Ok(Vec::new()),
        };
        let mut names = BTreeSet::from_iter(Host.list(path)?);
        for child in self.0.children(at).map(|at| self.change(at)) {
            let name = OsStr::from_bytes(child.path.name());
            match child.node(self.1) {
                _ if child.state == State::Moot => false,
                Some(_) => names.insert(name.to_owned()),
                None => names.remove(name),
            };
        }
        Ok(names.into_iter().collect())
    }
}

fn unreadable(path: &Path, error: crate::Error) -> septum_project::Error {
    let source = match error {
        crate::Error::Io { cause, .. } => cause,
        other => io::Error::other(other),
    };
    septum_project::Error::Io { operation: "read", path: path.to_owned(), source }
}
