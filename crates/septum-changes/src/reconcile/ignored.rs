//! Ignored files that both the host and the run have changed. Most are a tool's output, but not all.

use septum_project::{Host, Ignores, is_dependency, is_secret_name};

use super::databases;
use crate::batch::Batch;
use crate::change::{Change, Class, Side};
use crate::disk::RelPath;

/// Directories that tools fill, as they do any with `cache` in its name.
const BUILT: &str = "target build dist out obj bin coverage .build .next .nuxt .output .gradle .turbo \
    .svelte-kit .angular .vite .dart_tool .stack-work _build";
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
    let path = change.path.as_path();
    if !is_dependency(path) && (is_secret_name(path) || is_nested_work(batch, change)) {
        Worth::Precious
    } else if is_output(change) {
        Worth::Output
    } else if DATABASES.iter().any(|ending| change.path.name().ends_with(ending)) {
        Worth::Precious
    } else {
        Worth::Unknown
    }
}

pub(super) fn is_output(change: &Change) -> bool {
    let is_built = |name: &[u8]| {
        BUILT.split(' ').any(|built| built.as_bytes() == name)
            || name.windows(5).any(|part| part == b"cache")
    };
    change.class == Class::Ignored
        && (is_dependency(change.path.as_path())
            || change.path.split().0.split(|byte| *byte == b'/').any(is_built))
}

/// Whether the run has only deleted it, so that the host's edit can count as having come later.
pub(super) fn is_only_deleted(batch: &Batch, change: &Change) -> bool {
    let makes_room = |path: RelPath| {
        batch.get(change.tree, &path).is_none_or(|above| above.leaf(Side::After).is_none())
    };
    change.after.is_none()
        && databases::of_journal(batch, change).is_none()
        && change.path.lineage().all(makes_room)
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
