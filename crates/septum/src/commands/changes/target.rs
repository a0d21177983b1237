//! Which run, and which of its paths, a command line means.

use std::path::{Component, Path, PathBuf};

use septum_run::review::Changes;
use septum_run::store::{self, RunDir, Store, current_project};

use crate::report::remark;

#[derive(clap::Args)]
pub struct Target {
    /// An id, a unique prefix or a name [default: this project's latest run]
    run: Option<PathBuf>,
    /// Only these files and directories
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Target {
    /// The run, and absolute paths. `to_change` it, a run that overlapped another has to be named.
    pub fn resolve(&self, to_change: bool) -> anyhow::Result<(RunDir, Vec<PathBuf>)> {
        let (store, project) = (Store::open()?, current_project()?);
        septum_run::recover(&store, &|text| remark(text))?;
        let latest = || {
            if to_change {
                store.resolve_to_change(None, &project)
            } else {
                store.resolve(None, &project)
            }
        };
        let Some(first) = &self.run else { return Ok((latest()?, Vec::new())) };
        let word = first.to_string_lossy();
        let named = match store.resolve(Some(&word), &project) {
            Ok(run) if run.id() == word || run.meta().name.as_deref() == Some(&word) => Ok(run),
            // A short name such as `db` can be a path as well as the start of an id.
            _ if store.resolve(None, &project).is_ok_and(|run| has_change_at(&run, first)) => {
                Err(latest()?)
            }
            Err(store::Error::Unknown(_)) if word.contains(['/', '.']) => Err(latest()?),
            found => Ok(found?),
        };
        let (run, first) = named.map_or_else(|latest| (latest, Some(first)), |named| (named, None));
        let paths = first.into_iter().chain(&self.paths).map(|path| absolute(&run, path)).collect();
        Ok((run, paths))
    }
}

fn has_change_at(run: &RunDir, path: &Path) -> bool {
    let listed = |changes: Changes| {
        changes.review(&[absolute(run, path)]).map(|review| !review.entries().is_empty())
    };
    Changes::of(run).and_then(listed).unwrap_or(false)
}

/// Starts at the current directory inside the run's project, and at the project's root elsewhere.
/// Follows no link, since the path need not exist.
fn absolute(run: &RunDir, path: &Path) -> PathBuf {
    let project = run.meta().project;
    let start =
        std::env::current_dir().ok().filter(|cwd| cwd.starts_with(&project)).unwrap_or(project);
    let mut whole = PathBuf::new();
    for part in start.join(path).components() {
        if part == Component::ParentDir { _ = whole.pop() } else { whole.push(part) }
    }
    whole
}
