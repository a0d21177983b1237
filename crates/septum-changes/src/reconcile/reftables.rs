//! Refs that are kept in reftables. A list names the tables, and either side may merge and remove
//! some, so only one side's can stay: the host's, with a table more for the run's commits.

use std::collections::BTreeMap;

use septum_project::{Files, Git, Host, ObjectId, reftable};

use super::refs;
use super::repository::Repository;
use crate::batch::Batch;
use crate::change::{Change, Class, Side};
use crate::disk::RelPath;
use crate::error::Result;
use crate::view::View;

const LIST: &str = "reftable/tables.list";
/// How the name of Septum's table ends.
const OURS: &str = "-septum.ref";
/// Within these, a table is one block, and git can merge it into its own.
const MOST_REFS: usize = 10_000;
const LONGEST_NAME: usize = 1000;

/// Whether both sides have changed refs.
pub(super) fn are_contested(batch: &Batch, repository: &Repository) -> bool {
    [&repository.dir, &repository.common].iter().any(|dir| {
        batch.get(repository.tree, &dir.join(LIST)).is_some_and(|it| it.is_pending() && it.edited)
    })
}

/// The run's refs that would be lost with its tables: new ones, and those with new commits.
pub(super) fn at_stake(
    batch: &Batch,
    repository: &Repository,
) -> Result<BTreeMap<String, ObjectId>> {
    let is_changed = |dir: &RelPath| refs::pending(batch, repository, &dir.join(LIST)).is_some();
    if !is_changed(&repository.common) && !is_changed(&repository.dir) {
        return Ok(BTreeMap::new());
    }
    let (after, work_tree) = (View(batch, Side::After), &repository.work_tree);
    let Some((host, run)) = Git::open(&Host, work_tree)?.zip(Git::open(&after, work_tree)?) else {
        return Ok(BTreeMap::new());
    };
    let (known, mut ours) = (host.refs()?, run.refs()?);
    let is_new = |id: &ObjectId| !matches!(host.object(id), Ok(Some(_)));
    ours.retain(|name, id| {
        known.get(name).is_none_or(|theirs| theirs != id && is_new(id))
            && refs::is_name(name)
            && name.len() <= LONGEST_NAME
            && !name.starts_with("refs/remotes/")
    });
    let detached =
        run.reference("HEAD")?.filter(|id| is_new(id) && ours.values().all(|it| it != id));
    Ok(ours.into_iter().take(MOST_REFS).chain(detached.map(|id| ("HEAD".into(), id))).collect())
}

/// Leaves the tables as the host has them, and keeps `at_stake` under `refs/septum/`.
pub(super) fn give_up(
    batch: &mut Batch,
    repository: &Repository,
    at_stake: BTreeMap<String, ObjectId>,
) -> Result<()> {
    let (tree, stack) = (repository.tree, repository.common.join("reftable"));
    for at in repository.range(batch) {
        let change = &mut batch.ledger.changes[at];
        if change.path.within(&stack) && change.is_pending() && change.has_leaf() {
            change.set_moot();
        }
    }
    if at_stake.is_empty() {
        return Ok(());
    }
    let real = batch.stage.trees()[tree].real.join(stack.as_path());
    let list = Host.read(&real.join("tables.list"))?.unwrap_or_default();
    let list = String::from_utf8_lossy(&list);
    let last = Host.read(&real.join(list.lines().next_back().unwrap_or_default()))?;
    let number = last.and_then(|last| reftable::last_update(&last)).unwrap_or(0).saturating_add(1);
    let kept = at_stake.into_iter().map(|(name, id)| (refs::rescued(batch, &name), id)).collect();
    let name = format!("0x{number:012x}-0x{number:012x}{OURS}");
    refs::add(batch, repository, stack.join(&name), &reftable::table(&kept, number))?;
    refs::add(batch, repository, repository.common.join(LIST), format!("{list}{name}\n").as_bytes())
}

/// The directories of tables in which nothing changes but for [`give_up`]'s addition.
pub(crate) fn rescues(batch: &Batch) -> Vec<RelPath> {
    let is_ours =
        |it: &&Change| it.class == Class::Git && it.path.name().ends_with(OURS.as_bytes());
    let stacks = batch.changes().iter().filter(is_ours).filter_map(|table| table.path.parent());
    stacks.filter(|stack| stack.name() == b"reftable").collect()
}

/// Before a forced undo: the list from before the run may name tables that the host has removed since.
pub(super) fn spare(batch: &mut Batch, repository: &Repository) {
    for dir in [&repository.common, &repository.dir] {
        if batch
            .get(repository.tree, &dir.join(LIST))
            .is_some_and(|list| list.picked && list.edited)
        {
            let (stack, range) = (dir.join("reftable"), repository.range(batch));
            batch.ledger.changes[range]
                .iter_mut()
                .for_each(|it| it.picked &= !it.path.within(&stack));
            batch.remarks.push("git's refs were changed later, and stay as they are".into());
        }
    }
}
