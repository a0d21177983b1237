//! Git's files are not merged by lines. Objects are united, refs move by compare-and-swap, and the
//! index and `HEAD` stay the host's if the host has used them.

use std::ops::Range;
use std::path::PathBuf;

use septum_project::{Git, GitDirs, Host};

use super::{OnConflict, refs, reftables};
use crate::Choice;
use crate::batch::Batch;
use crate::change::{Change, Class, Side, State};
use crate::disk::{Node, RelPath};
use crate::error::Result;

/// What all work trees of a repository share. The rest of a git directory belongs to one checkout.
const SHARED: [&str; 14] = [
    "objects",
    "refs",
    "logs/refs",
    "packed-refs",
    "config",
    "config.worktree",
    "hooks",
    "info",
    "modules",
    "worktrees",
    "lfs",
    "shallow",
    "rr-cache",
    "description",
];
/// Where both sides wrote to one of these, nothing is lost if the host's version stays.
const EXPENDABLE: [&str; 7] =
    ["objects", "logs", "info/refs", "FETCH_HEAD", "ORIG_HEAD", "COMMIT_EDITMSG", "AUTO_MERGE"];

/// A work tree whose repository has changes.
pub(super) struct Repository {
    pub work_tree: PathBuf,
    pub tree: usize,
    /// Has the checkout's own files.
    pub dir: RelPath,
    pub common: RelPath,
}

/// Before applying: drops or reroutes the changes that would undo what the host did with git.
pub(crate) fn unite_repositories(batch: &mut Batch) -> Result<()> {
    for repository in Repository::all(batch) {
        let restaged = repository.restaged(batch, Side::Before);
        let head_moved = refs::is_touched(batch, &repository, &repository.dir.join("HEAD"))?;
        let lost = refs::swap(batch, &repository, restaged)?
            || reftables::are_contested(batch, &repository);
        let changed = |name| repository.own(batch, name).is_some_and(Change::is_pending);
        let switched = head_moved && (changed("HEAD") || changed("index"))
            || changed("HEAD") && refs::has_committed(batch, &repository)?;
        if lost || switched || restaged && changed("index") {
            repository.leave_checkout(batch)?;
        }
        let objects = repository.common.join("objects");
        let removes = |change: &Change| {
            change.is_pending() && change.after.is_none() && change.path.within(&objects)
        };
        let in_use = repository.changes(batch).any(removes) && repository.is_in_use(batch)?;
        for at in repository.range(batch) {
            let change = &mut batch.ledger.changes[at];
            let expendable = || {
                [&repository.dir, &repository.common]
                    .iter()
                    .any(|dir| is_among(&EXPENDABLE, dir, change))
            };
            if in_use && removes(change)
                || change.edited && change.is_pending() && change.has_leaf() && expendable()
            {
                change.set_moot();
            }
        }
    }
    Ok(())
}

/// Before undoing: a refreshed index is no edit, and objects stay if anything new may need them.
pub(crate) fn spare_repositories(batch: &mut Batch, choice: Choice) -> Result<()> {
    for repository in Repository::all(batch) {
        repository.restaged(batch, Side::After);
        if choice.on_conflict == OnConflict::Overwrite {
            reftables::spare(batch, &repository);
        }
        let objects = repository.common.join("objects");
        let in_use = choice.built_on || repository.is_in_use(batch)?;
        for at in repository.range(batch) {
            let change = &mut batch.ledger.changes[at];
            let expendable = [&repository.dir, &repository.common]
                .iter()
                .any(|dir| is_among(&EXPENDABLE, dir, change));
            let needed = in_use && change.path.within(&objects) && change.before.is_none();
            change.picked &= !(needed || change.edited && change.after.is_some() && expendable);
        }
    }
    Ok(())
}

impl Repository {
    fn all(batch: &Batch) -> Vec<Self> {
        let stage = batch.stage;
        if batch.changes().iter().all(|change| change.class != Class::Git) {
            return Vec::new();
        }
        let surveys = stage.trees().iter().filter_map(|tree| tree.survey.as_ref());
        let nested =
            surveys.flat_map(|survey| survey.work_trees.iter().map(|path| survey.root.join(path)));
        let mut work_trees: Vec<PathBuf> = nested.chain([stage.trees()[0].real.clone()]).collect();
        work_trees.sort();
        work_trees.dedup();
        let open = |work_tree: PathBuf| {
            let dirs = GitDirs::of(&Host, &work_tree).ok()??;
            let ((tree, common), (_, dir)) =
                (stage.locate(&dirs.common)?, stage.locate(&dirs.dir)?);
            // The removal of a whole repository is no operation of git's.
            let stays = batch.get(tree, &common)?.is_dir(Side::After);
            stays.then_some(Self { work_tree, tree, dir, common })
        };
        work_trees.into_iter().filter_map(open).collect()
    }

    pub(super) fn range(&self, batch: &Batch) -> Range<usize> {
        batch.search(self.tree, &self.common).map_or(0..0, |at| batch.subtree(at))
    }

    pub(super) fn changes<'b>(&self, batch: &'b Batch) -> impl Iterator<Item = &'b Change> {
        batch.changes()[self.range(batch)].iter()
    }

    fn own<'b>(&self, batch: &'b Batch, name: &str) -> Option<&'b Change> {
        batch.get(self.tree, &self.dir.join(name))
    }

    /// Whether the host has staged something, as opposed to refreshing the index's cached times.
    /// Where the run in turn only refreshed it, the host's stays.
    fn restaged(&self, batch: &mut Batch, side: Side) -> bool {
        let Ok(at) = batch.search(self.tree, &self.dir.join("index")) else { return false };
        let change = &batch.changes()[at];
        if !change.edited || change.in_tree() != side || change.state == State::Moot {
            return false;
        }
        let git = Git::open(&Host, &self.work_tree).ok().flatten();
        let parse = |content: Option<Vec<u8>>| git.as_ref()?.parse_index(&content?).ok();
        let expected = parse(batch.copy(change, side));
        let is_as_expected =
            |side| expected.is_some() && expected == parse(batch.read(change, side).ok());
        if is_as_expected(side) {
            batch.ledger.changes[at].edited = false;
        } else if side == Side::Before && is_as_expected(Side::After) {
            batch.ledger.changes[at].set_moot();
        }
        batch.changes()[at].edited
    }

    /// Drops the run's changes to the index, `HEAD` and the branch that the host has checked out:
    /// they only make sense together.
    fn leave_checkout(&self, batch: &mut Batch) -> Result<()> {
        let at_stake = reftables::at_stake(batch, self)?;
        refs::spare_head(batch, self)?;
        for at in self.range(batch) {
            let change = &mut batch.ledger.changes[at];
            let is_own = change.path.within(&self.dir) && !is_among(&SHARED, &self.dir, change);
            if is_own && change.is_pending() && change.has_leaf() {
                change.set_moot();
            }
        }
        reftables::give_up(batch, self, at_stake)?;
        let remark =
            "git was used on the host meanwhile, so its index and HEAD stay as they are there";
        batch.remarks.push(remark.into());
        Ok(())
    }

    /// Whether anyone but this run has, since its start, written something that names objects.
    fn is_in_use(&self, batch: &Batch) -> Result<bool> {
        let mut in_use = false;
        for name in ["HEAD", "index", "packed-refs", "refs", "reftable", "worktrees"] {
            batch.real(self.tree)?.walk(&self.common.join(name), |path, node: Node| {
                let known = batch.get(self.tree, path).filter(|change| change.state != State::Moot);
                in_use |= !node.is_dir()
                    && known.map_or(node.mtime > batch.stage.started, |change| change.edited);
                Ok(!in_use)
            })?;
        }
        Ok(in_use)
    }
}

fn is_among(names: &[&str], dir: &RelPath, change: &Change) -> bool {
    names.iter().any(|name| change.path.within(&dir.join(name)))
}
