//! Ignored files that both the host and the run have changed. Most are a tool's output, but not all.

use septum_project::{Host, Ignores, is_dependency, is_secret_name};

use crate::batch::Batch;
use crate::change::{Change, Side};
use crate::disk::RelPath;

const BUILT: [&[u8]; 9] =
    [b"target", b"build", b"dist", b"out", b"obj", b"bin", b"coverage", b"tmp", b"__pycache__"];
const DATABASES: [&[u8]; 4] = [b".db", b".sqlite", b".sqlite3", b".duckdb"];

#[derive(PartialEq)]
pub(super) enum Worth {
    /// A tool makes it again.
    Output,
    Unknown,
    /// Secrets, a database, or the work in a repository of its own.
    Precious,
}

pub(super) fn worth(batch: &Batch, change: &Change) -> Worth {
    let (path, dir) = (change.path.as_path(), change.path.parent().unwrap_or_default());
    if is_dependency(path) {
        Worth::Output
    } else if is_secret_name(path) || is_nested_work(batch, change) {
        Worth::Precious
    } else if dir.names().any(|name| BUILT.contains(&name) || name.starts_with(b".")) {
        Worth::Output
    } else if DATABASES.iter().any(|ending| change.path.name().ends_with(ending)) {
        Worth::Precious
    } else {
        Worth::Unknown
    }
}

/// Whether the run has only deleted it, so that the host's edit can count as having come later.
pub(super) fn is_only_deleted(batch: &Batch, change: &Change) -> bool {
    let makes_room = |path: RelPath| {
        batch.get(change.tree, &path).is_none_or(|above| above.leaf(Side::After).is_none())
    };
    change.after.is_none() && change.path.lineage().all(makes_room)
}

fn is_nested_work(batch: &Batch, change: &Change) -> bool {
    let Some(survey) = batch.stage.survey(change.tree) else { return false };
    let mut nested = survey.work_trees.iter().rev().filter(|top| !top.as_os_str().is_empty());
    let found = nested.find_map(|top| Some((top, change.path.as_path().strip_prefix(top).ok()?)));
    found.is_some_and(|(top, rel)| {
        let ignores = Ignores::new(&Host, &survey.root.join(top), &batch.stage.places.home);
        !ignores.and_then(|ignores| ignores.is_ignored(rel, false)).unwrap_or(false)
    })
}
