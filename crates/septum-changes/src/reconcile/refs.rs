//! Moves refs by compare-and-swap. The commits of a run that lost stay under `refs/septum/`.

use std::collections::{BTreeMap, BTreeSet};

use septum_policy::text::escape;
use septum_project::{Files, Git, Host, ObjectId};

use super::repository::Repository;
use crate::batch::Batch;
use crate::change::{Change, Class, Side, State};
use crate::disk::RelPath;
use crate::error::Result;
use crate::view::View;

const STASH: &str = "refs/stash";
const MAX_STASHES: usize = 100;

/// Returns whether the run lost the branch that the host has checked out. A branch that the host is
/// working on neither moves nor goes.
pub(super) fn swap(batch: &mut Batch, repository: &Repository, restaged: bool) -> Result<bool> {
    let (common, packed) = (&repository.common, repository.common.join("packed-refs"));
    let repacks = pending(batch, repository, &packed).is_some();
    let mut names: Vec<String> = (repository.changes(batch))
        .filter(|change| {
            change.is_pending() && change.has_leaf() && change.path.within(&common.join("refs"))
        })
        .filter_map(|change| {
            change.path.as_path().strip_prefix(common.as_path()).ok()?.to_str().map(Into::into)
        })
        .collect();
    if names.is_empty() && !repacks {
        return Ok(false);
    }
    let [host_packed, run_packed] =
        [Side::Before, Side::After].map(|side| unpack(&text(batch, repository, &packed, side)));
    names.extend(run_packed.keys().filter(|_| repacks).cloned());
    let head = head_of(batch, repository);
    let is_on = |name: &str, side, packed: &BTreeMap<_, _>| {
        packed.contains_key(name) || !text(batch, repository, &common.join(name), side).is_empty()
    };
    let mut taken = taken_up(batch, repository)?;
    taken.extend(head.clone().filter(|_| restaged));
    let is_deleted = |name: &&String| {
        is_on(name, Side::Before, &host_packed) && !is_on(name, Side::After, &run_packed)
    };
    let spared: Vec<String> = taken.iter().filter(is_deleted).cloned().collect();
    let repacked = is_touched(batch, repository, &packed)?
        || spared.iter().any(|name| host_packed.contains_key(name));
    for name in &spared {
        let remark = format!("the run deleted {name}, which stays: the host has it checked out");
        batch.remarks.push(escape(&remark).into());
        names.push(name.clone());
    }
    names.retain(|name| is_name(name));
    names.sort();
    names.dedup();
    let mut lost_head = false;
    for name in names {
        let path = common.join(&name);
        let loose = |side| Some(text(batch, repository, &path, side)).filter(|id| !id.is_empty());
        let written =
            pending(batch, repository, &path).is_some().then(|| loose(Side::After)).flatten();
        let (host_loose, is_written) = (loose(Side::Before), written.is_some());
        // The host's `packed-refs` stays, so what the run has only there or deleted there is void.
        let void = repacks && repacked && !is_written || spared.contains(&name);
        let is_hosts = is_written && taken.contains(&name)
            || name == STASH && is_touched(batch, repository, &log_of(repository, &name))?;
        let contested = void
            || is_hosts
            || is_touched(batch, repository, &path)?
            || repacked && host_loose.is_none();
        let ours = written.or_else(|| run_packed.get(&name).cloned());
        let theirs = host_loose.or_else(|| host_packed.get(&name).cloned());
        if !contested {
            continue;
        }
        if is_written
            && !is_hosts
            && theirs != ours
            && theirs.as_ref().is_none_or(|id| built_on(batch, repository, &name, id))
        {
            for path in [path, common.join("logs").join(&name)] {
                edit(batch, repository, &path, |change| change.edited = false);
            }
        } else {
            let moved =
                is_written || pending(batch, repository, &log_of(repository, &name)).is_some();
            let lost = ours.filter(|id| Some(id) != theirs.as_ref() && (moved || void));
            lost_head |= moved && lost.is_some() && head.as_ref() == Some(&name);
            give_up(batch, repository, &name, lost)?;
        }
    }
    if repacked {
        edit(batch, repository, &packed, Change::set_moot);
    }
    Ok(lost_head)
}

/// The branches that the host has checked out or begun to rebase during the run, in any work tree.
fn taken_up(batch: &Batch, repository: &Repository) -> Result<BTreeSet<String>> {
    let (common, mut names) = (&repository.common, BTreeSet::new());
    let linked = batch.real(repository.tree)?.list(&common.join("worktrees")).unwrap_or_default();
    for dir in linked.iter().chain([common]) {
        for file in ["HEAD", "rebase-merge/head-name", "rebase-apply/head-name"] {
            if is_touched(batch, repository, &dir.join(file))? {
                let text = text(batch, repository, &dir.join(file), Side::Before);
                names.insert(text.trim_start_matches("ref: ").to_owned());
            }
        }
    }
    names.retain(|name| is_name(name));
    Ok(names)
}

/// Keeps the run's commits that the host's checkout leaves no room for: those on a detached `HEAD`
/// and those on the host's branch.
pub(super) fn spare_head(batch: &mut Batch, repository: &Repository) -> Result<()> {
    let head = repository.dir.join("HEAD");
    let written = |batch: &Batch, path: &RelPath| {
        pending(batch, repository, path).map(|_| text(batch, repository, path, Side::After))
    };
    if let Some(id) = written(batch, &head) {
        rescue(batch, repository, "HEAD", &id)?;
    }
    match head_of(batch, repository) {
        Some(name) => {
            give_up(batch, repository, &name, written(batch, &repository.common.join(&name)))
        }
        None => Ok(()),
    }
}

/// Whether the host has written one of git's files since the run began.
pub(super) fn is_touched(batch: &Batch, repository: &Repository, path: &RelPath) -> Result<bool> {
    if let Some(change) =
        batch.get(repository.tree, path).filter(|change| change.state != State::Moot)
    {
        return Ok(change.edited);
    }
    let node = batch.real(repository.tree)?.stat(path)?;
    Ok(node.is_some_and(|node| batch.stage.is_edited(&(repository.tree, path.clone()), &node)))
}

/// Whether the host has moved the branch that it has checked out.
pub(super) fn has_committed(batch: &Batch, repository: &Repository) -> Result<bool> {
    let branch = head_of(batch, repository).map(|name| repository.common.join(name));
    branch.map_or(Ok(false), |branch| is_touched(batch, repository, &branch))
}

/// The run's reflog knows which values the ref had in the box.
fn built_on(batch: &Batch, repository: &Repository, name: &str, id: &str) -> bool {
    let log = log_of(repository, name);
    let is_recent = |line: &str| {
        let time =
            line.split('\t').next().and_then(|entry| entry.rsplit(' ').nth(1)?.parse::<i64>().ok());
        time.is_some_and(|time| time >= batch.stage.started.0)
    };
    pending(batch, repository, &log).is_some()
        && text(batch, repository, &log, Side::After)
            .lines()
            .any(|line| line.starts_with(id) && is_recent(line))
}

/// Leaves a ref as the host has it.
fn give_up(
    batch: &mut Batch,
    repository: &Repository,
    name: &str,
    ours: Option<String>,
) -> Result<()> {
    if name == STASH {
        rescue_older_stashes(batch, repository)?;
    }
    for path in [repository.common.join(name), log_of(repository, name)] {
        edit(batch, repository, &path, Change::set_moot);
    }
    // What a remote has can be fetched again, and what the host's own reflog has is not the run's.
    let known = text(batch, repository, &log_of(repository, name), Side::Before);
    let ours = ours.filter(|id| !name.starts_with("refs/remotes/") && !known.contains(id));
    ours.map_or(Ok(()), |id| rescue(batch, repository, name, &id))
}

/// All stashes but the latest are known only to the reflog.
fn rescue_older_stashes(batch: &mut Batch, repository: &Repository) -> Result<()> {
    let log = text(batch, repository, &log_of(repository, STASH), Side::After);
    let Some(host) = Git::open(&Host, &repository.work_tree)? else { return Ok(()) };
    let is_new = |id| ObjectId::from_hex(id).is_some_and(|id| matches!(host.object(&id), Ok(None)));
    let ids = log.lines().rev().filter_map(|line| line.split(' ').nth(1)).enumerate().skip(1);
    ids.take(MAX_STASHES)
        .filter(|(_, id)| is_new(*id))
        .try_for_each(|(age, id)| rescue(batch, repository, &format!("{STASH}-{age}"), id))
}

fn rescue(batch: &mut Batch, repository: &Repository, name: &str, id: &str) -> Result<()> {
    let Some(id) = ObjectId::from_hex(id) else { return Ok(()) };
    let path = repository.common.join(rescued(batch, name));
    add(batch, repository, path, format!("{id}\n").as_bytes())
}

/// The name under which the run's value of a ref is kept. The person is told of it.
pub(super) fn rescued(batch: &mut Batch, name: &str) -> String {
    let under = format!("refs/septum/{}/", batch.stage.id());
    let short = [&under, "refs/heads/", "refs/"].iter().find_map(|start| name.strip_prefix(start));
    let short = short.unwrap_or(name);
    let remark =
        format!("git was used on the host meanwhile, so the run's {short} is at {under}{short}");
    batch.remarks.push(escape(&remark).into());
    batch.rescued = true;
    under + short
}

/// Writes one of git's files, as a change of the run's.
pub(super) fn add(
    batch: &mut Batch,
    repository: &Repository,
    path: RelPath,
    content: &[u8],
) -> Result<()> {
    let (tree, store) = (repository.tree, batch.store(repository.tree, Side::After)?);
    store.mkdirs(&path.parent().unwrap_or_default())?;
    let node = store.write(&path, content, 0o644)?;
    let change = Change::new(tree, path.clone(), batch.real(tree)?.stat(&path)?, Some(node));
    let picked = repository.changes(batch).any(|change| change.picked);
    batch.insert(vec![Change { class: Class::Git, picked, ..change }])
}

/// The branch that the host has checked out.
fn head_of(batch: &Batch, repository: &Repository) -> Option<String> {
    let head = text(batch, repository, &repository.dir.join("HEAD"), Side::Before);
    head.strip_prefix("ref: ").filter(|name| is_name(name)).map(Into::into)
}

/// Whether a ref's name, which the box may have made up, is a plain path.
pub(super) fn is_name(name: &str) -> bool {
    name.starts_with("refs/")
        && !name.contains('\0')
        && RelPath::new(name.as_ref()).is_some_and(|path| path.bytes() == name.as_bytes())
}

fn log_of(repository: &Repository, name: &str) -> RelPath {
    repository.common.join("logs").join(name)
}

pub(super) fn pending(batch: &Batch, repository: &Repository, path: &RelPath) -> Option<usize> {
    batch.search(repository.tree, path).ok().filter(|at| batch.changes()[*at].is_pending())
}

fn edit(batch: &mut Batch, repository: &Repository, path: &RelPath, edit: impl Fn(&mut Change)) {
    if let Some(at) = pending(batch, repository, path) {
        edit(&mut batch.ledger.changes[at]);
    }
}

/// Empty if there is no such file.
fn text(batch: &Batch, repository: &Repository, path: &RelPath, side: Side) -> String {
    let full = batch.stage.trees()[repository.tree].real.join(path.as_path());
    let content = match side {
        Side::Before => Host.read(&full),
        Side::After => View(batch, side).read(&full),
    };
    String::from_utf8_lossy(&content.ok().flatten().unwrap_or_default()).trim().into()
}

fn unpack(text: &str) -> BTreeMap<String, String> {
    let entries = text.lines().filter_map(|line| line.split_once(' '));
    entries
        .filter(|(_, name)| name.starts_with("refs/"))
        .map(|(id, name)| (name.into(), id.into()))
        .collect()
}
