//! Scopes and budgets: how far the changes reach, and how far they may.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use septum_policy::{Policy, Scope};
use septum_project::{Files, Git, ObjectId};

use crate::batch::Batch;
use crate::change::{Change, Class, Key, Side};
use crate::disk::Node;
use crate::error::{Result, count, list};
use crate::view::View;
use crate::{lines, renames};

/// A larger file is not read to count its lines.
const MAX_COUNTED: u64 = 16 << 20;
/// What such a file's lines are taken to be long.
const LINE: u64 = 40;

/// Each changed path, with its added plus removed lines. The old name of a renamed file has none.
pub(crate) type Spent = BTreeMap<PathBuf, Option<u64>>;

/// How far a run has come.
#[derive(Default)]
pub(crate) struct Progress {
    /// How many steps are finished.
    pub step: usize,
    /// By those steps.
    pub spent: Spent,
    /// The versions that they ended with and that are not in the real tree.
    pub accepted: HashMap<Key, (Option<Node>, Vec<u8>)>,
    pub commits: HashSet<ObjectId>,
}

/// The limits in force.
pub(crate) struct Budget<'a> {
    pub policy: &'a Policy,
    pub progress: &'a Progress,
}

impl Budget<'_> {
    /// What exceeds what, if the current step has changed this much.
    pub fn objection(&self, spent: &Spent) -> Option<String> {
        let (changes, plan, number) = (&self.policy.changes, &self.policy.plan, self.progress.step);
        let of_step = match plan.get(number) {
            Some(step) => excess(spent, step.only.as_ref(), step.max_files, step.max_lines)
                .map(|excess| format!("{excess} in step {} ({})", number + 1, step.goal)),
            None if plan.is_empty() || spent.is_empty() => None,
            None => {
                Some(format!("{} changed after the plan's last step", count(spent.len(), "file")))
            }
        };
        let total = add(self.progress.spent.clone(), spent);
        of_step
            .or_else(|| excess(&total, changes.only.as_ref(), changes.max_files, changes.max_lines))
    }

    /// What the batch has changed since the last finished step. Build output, git's own files and
    /// what is held anyway do not count; what was committed does.
    pub fn measure(&self, batch: &Batch) -> Result<Spent> {
        let stage = batch.stage;
        let is_new = |change: &Change| {
            let accepted = self.progress.accepted.get(&change.key());
            counts(change) && accepted.is_none_or(|(node, _)| *node != change.after)
        };
        let renamed = renames::find(batch, is_new);
        let (sources, mut spent): (HashSet<_>, _) = (renamed.values().collect(), Spent::new());
        for (at, change) in batch.changes().iter().enumerate().filter(|(_, change)| is_new(change))
        {
            let size = [change.before, change.after]
                .iter()
                .flatten()
                .map(|node| node.size)
                .max()
                .unwrap_or(0);
            let lines = match (sources.contains(&at), renamed.contains_key(&at)) {
                (true, _) => None,
                (_, true) => Some(0),
                _ if size > MAX_COUNTED => Some(size / LINE),
                _ => Some(distance(
                    &self.start_of(batch, change)?,
                    &batch.read(change, Side::After)?,
                )),
            };
            spent.insert(stage.shown(change), lines);
        }
        for (path, lines) in self.committed(batch)? {
            spent
                .entry(path)
                .and_modify(|known| *known = (*known).max(Some(lines)))
                .or_insert(Some(lines));
        }
        Ok(spent)
    }

    /// The content that the current step started from.
    pub fn start_of(&self, batch: &Batch, change: &Change) -> Result<Vec<u8>> {
        let accepted =
            self.progress.accepted.get(&change.key()).map(|(_, content)| content.clone());
        accepted
            .or_else(|| batch.copy(change, Side::Before))
            .map_or_else(|| batch.read(change, Side::Before), Ok)
    }

    /// The files of new commits that the work tree does not account for.
    fn committed(&self, batch: &Batch) -> Result<Vec<(PathBuf, u64)>> {
        let (root, mut found) = (&batch.stage.trees()[0].real, Vec::new());
        let (before, after) = (View(batch, Side::Before), View(batch, Side::After));
        let tips = new_tips(batch)?;
        let Some(git) = (!tips.is_empty()).then(|| Git::open(&after, root)).transpose()?.flatten()
        else {
            return Ok(found);
        };
        let blob = |id: Option<ObjectId>| {
            id.and_then(|id| git.object(&id).ok()?).map(|object| object.data)
        };
        for (old, new) in tips.into_iter().filter(|(_, new)| !self.progress.commits.contains(new)) {
            for (path, old, new) in git.changed_between(old.as_ref(), Some(&new))? {
                let (new, full) = (blob(new), root.join(&path));
                let change =
                    batch.stage.locate(&full).and_then(|(tree, rel)| batch.get(tree, &rel));
                let is_ignored = change.is_some_and(|change| change.class == Class::Ignored);
                let has = |view: &View| view.read(&full).is_ok_and(|content| content == new);
                if !has(&before) && (is_ignored || !has(&after)) {
                    found.push((
                        path,
                        distance(&blob(old).unwrap_or_default(), &new.unwrap_or_default()),
                    ));
                }
            }
        }
        Ok(found)
    }
}

/// Each branch of the project that leads to a commit made in the run: where it was, and where it is.
pub(crate) fn new_tips(batch: &Batch) -> Result<Vec<(Option<ObjectId>, ObjectId)>> {
    let root = &batch.stage.trees()[0].real;
    let (before, after) = (View(batch, Side::Before), View(batch, Side::After));
    let has_git = batch.changes().iter().any(|change| change.class == Class::Git);
    let Some(new) = has_git.then(|| Git::open(&after, root)).transpose()?.flatten() else {
        return Ok(Vec::new());
    };
    let old = Git::open(&before, root)?;
    let was = |name: &str| old.as_ref().and_then(|git| git.reference(name).ok()?);
    let is_old =
        |id: &ObjectId| old.as_ref().is_some_and(|git| matches!(git.object(id), Ok(Some(_))));
    let branches = new.refs()?.into_iter().filter(|(name, _)| name.starts_with("refs/heads/"));
    let tips = branches.chain(new.reference("HEAD")?.map(|id| ("HEAD".into(), id)));
    let mut known = HashSet::new();
    let fresh = tips.filter(|(_, id)| !is_old(id) && known.insert(*id));
    Ok(fresh.map(|(name, id)| (was(&name).or_else(|| was("HEAD")), id)).collect())
}

pub(crate) fn counts(change: &Change) -> bool {
    change.class == Class::Work && change.matters() && change.has_leaf() && change.concern.is_none()
}

pub(crate) fn distance(old: &[u8], new: &[u8]) -> u64 {
    let (added, removed) = lines::tally(old, new);
    added + removed
}

pub(crate) fn add(mut total: Spent, more: &Spent) -> Spent {
    for (path, lines) in more {
        let sum = total.entry(path.clone()).or_default();
        *sum = lines.map(|lines| lines + sum.unwrap_or(0)).or(*sum);
    }
    total
}

fn excess(
    spent: &Spent,
    only: Option<&Scope>,
    files: Option<u64>,
    lines: Option<u64>,
) -> Option<String> {
    let over = |used: u64, limit: Option<u64>, noun| {
        limit
            .filter(|limit| used > *limit)
            .map(|limit| format!("{} changed, {limit} allowed", count(used, noun)))
    };
    let strays = only.and_then(|only| {
        let outside: Vec<_> = spent.keys().filter(|path| !only.contains(path)).cloned().collect();
        (!outside.is_empty())
            .then(|| format!("{} changed, outside the scope {only}", list(&outside)))
    });
    let used = spent.values().flatten();
    let all =
        [over(used.clone().count() as u64, files, "file"), over(used.sum(), lines, "line"), strays];
    Some(all.into_iter().flatten().collect::<Vec<_>>().join("; ")).filter(|text| !text.is_empty())
}
