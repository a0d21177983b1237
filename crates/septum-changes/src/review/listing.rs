//! A review as a short list.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Entry, Review, Verb};
use crate::change::{Class, State};
use crate::error::show;

/// A directory of build output or of git's files, shown as one line.
pub struct Fold {
    pub path: PathBuf,
    class: Class,
    counts: BTreeMap<Verb, u64>,
}

/// An entry as JSON has it.
#[derive(Debug, Serialize)]
pub struct Listed {
    pub path: String,
    pub change: Verb,
    /// The reason.
    pub held: Option<String>,
    pub state: State,
    pub class: Class,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Those added, and those removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<(u64, u64)>,
}

impl Review<'_> {
    pub fn folds(&self) -> Vec<Fold> {
        let mut folds = BTreeMap::new();
        for entry in &self.entries {
            if let Some(path) = &entry.folded_into {
                let new =
                    || Fold { path: path.clone(), class: entry.class, counts: BTreeMap::new() };
                *folds.entry(path).or_insert_with(new).counts.entry(entry.change).or_default() += 1;
            }
        }
        folds.into_values().collect()
    }

    /// Unless `unfolded`, one entry stands for each git directory in which more than the index changed.
    pub fn listing(&self, unfolded: bool, with_lines: bool) -> Vec<Listed> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let mut last_fold = None;
        let list = |entry: &Entry| {
            let listed = Listed {
                path: text(&entry.path),
                change: entry.change,
                held: entry.held.clone(),
                state: entry.state,
                class: entry.class,
                from: entry.from.as_deref().map(text),
                lines: with_lines.then(|| self.lines(entry)).flatten(),
            };
            let Some(top) =
                entry.folded_into.as_ref().filter(|_| !unfolded && entry.class == Class::Git)
            else {
                return Some(listed);
            };
            let is_first = !entry.path.ends_with("index")
                && last_fold.replace(top.clone()).as_ref() != Some(top);
            let batch = &self.batches[entry.batch];
            let dir = batch.stage.locate(&batch.stage.trees()[0].real.join(top));
            let change = match dir
                .and_then(|(tree, path)| batch.get(tree, &path))
                .map(|dir| (dir.before, dir.after))
            {
                Some((None, _)) => Verb::Added,
                Some((_, None)) => Verb::Deleted,
                _ => Verb::Modified,
            };
            is_first.then(|| Listed { path: text(top), change, lines: None, ..listed })
        };
        self.entries.iter().filter_map(list).collect()
    }
}

impl fmt::Display for Fold {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let class = if self.class == Class::Git { "git's own" } else { "ignored" };
        let counts: Vec<_> =
            self.counts.iter().map(|(verb, count)| format!("{count} {verb}")).collect();
        write!(f, "{} ({class}): {}", show(&self.path), counts.join(", "))
    }
}
