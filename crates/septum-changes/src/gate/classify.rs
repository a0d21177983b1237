//! Tells work from build output and from git's own files.

use septum_project::{Git, Ignores};

use crate::batch::Batch;
use crate::change::{Change, Class, Side, parents};
use crate::disk::RelPath;
use crate::error::Result;
use crate::view::View;

/// Goes by the rules and the index as they were before the run, which could have changed both.
pub(crate) fn classify(batch: &mut Batch) -> Result<()> {
    let (stage, before) = (batch.stage, View(batch, Side::Before));
    let parents = parents(batch.changes());
    let mut classes: Vec<Class> = Vec::with_capacity(parents.len());
    for changes in batch.changes().chunk_by(|a, b| a.tree == b.tree) {
        let (tree, root) = (changes[0].tree, &stage.trees()[changes[0].tree].real);
        if stage.is_kept(tree) {
            classes.extend(changes.iter().map(|_| Class::Work));
            continue;
        }
        // A damaged repository ignores nothing, which errs towards holding.
        let ignores = Ignores::new(&before, root, &stage.places.home).ok();
        let git = Git::open(&before, root).ok().flatten();
        let git_dirs = stage.survey(tree).map_or(&[][..], |survey| &survey.git_dirs);
        for change in changes {
            let (at, path) = (classes.len(), change.path.as_path());
            let above = parents[at].map(|parent| (classes[parent], &batch.changes()[parent]));
            let is_dir = !change.has_leaf();
            let is_git =
                is_dir && (change.path.name() == b".git" || git_dirs.iter().any(|dir| dir == path));
            let ignored = || {
                let covered =
                    ignores.as_ref().is_some_and(|it| it.is_ignored(path, is_dir).unwrap_or(false));
                let tracked =
                    || git.as_ref().is_some_and(|git| git.is_tracked(path).unwrap_or(true));
                !change.path.is_root() && covered && (is_dir || !tracked())
            };
            classes.push(match above {
                Some((Class::Git, _)) => Class::Git,
                // Nothing in a directory that was not there is worth reading the index for.
                Some((Class::Ignored, dir)) if dir.before.is_none() && !is_git => Class::Ignored,
                _ if is_git => Class::Git,
                _ if ignored() || is_new_cache(batch, change) => Class::Ignored,
                _ => Class::Work,
            });
        }
    }
    for (change, class) in batch.ledger.changes.iter_mut().zip(classes) {
        change.class = class;
        // A git that was killed with the box must not leave the person's repository locked.
        if class == Class::Git
            && change.is_pending()
            && change.before.is_none()
            && change.path.name().ends_with(b".lock")
            && change.has_leaf()
        {
            change.set_moot();
        }
    }
    Ok(())
}

/// Whether a file at this path of the project would count as work.
pub(super) fn is_work(batch: &Batch, path: &RelPath) -> bool {
    let (root, before) = (&batch.stage.trees()[0].real, View(batch, Side::Before));
    let ignores = Ignores::new(&before, root, &batch.stage.places.home);
    let is_ignored = ignores.and_then(|it| it.is_ignored(path.as_path(), false)).unwrap_or(false);
    let git = || Git::open(&before, root).ok().flatten();
    path.names().all(|name| name != b".git")
        && (!is_ignored || git().is_some_and(|git| git.is_tracked(path.as_path()).unwrap_or(true)))
}

/// Tools such as pytest and uv make directories that ignore themselves.
fn is_new_cache(batch: &Batch, dir: &Change) -> bool {
    let has = |name: &str| batch.get(dir.tree, &dir.path.join(name)).is_some();
    let ignores_all = |file: &Change| {
        file.after.is_some_and(|node| node.size < 4096)
            && batch
                .read(file, Side::After)
                .is_ok_and(|text| text.split(|byte| *byte == b'\n').any(|line| line == b"*"))
    };
    dir.before.is_none()
        && dir.is_dir(Side::After)
        && dir.path.name().starts_with(b".")
        && (has("CACHEDIR.TAG") || has("pyvenv.cfg"))
        && batch.get(dir.tree, &dir.path.join(".gitignore")).is_some_and(ignores_all)
}
