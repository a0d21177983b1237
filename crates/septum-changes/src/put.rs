//! Putting a run's versions into the real tree.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use septum_project::{Git, Host, Secret, has_stand_in, is_secret_name};

use crate::batch::Batch;
use crate::change::{Change, Class, Key, Side, State, parents};
use crate::copies::MAX_FILE;
use crate::disk::stored::Sync;
use crate::disk::{Kind, Node, RelPath};
use crate::error::{Result, list};
use crate::transaction::{self, Lock};
use crate::view::View;

/// The search for stand-ins must not slow a large change down.
const SEARCHED_FILES: usize = 200;
const SEARCHED_SIZE: u64 = 64 << 10;

/// Applies the picked changes.
pub(crate) fn put(batch: &mut Batch, lock: &Lock) -> Result<()> {
    batch.keep_copies(Side::After, |change| change.picked)?;
    batch.keep_copies(Side::Before, |change| {
        !change.picked && change.is_pending() && !change.edited
    })?;
    restore_secrets(batch)?;
    restore_owners(batch)?;
    let remark = stray_stand_ins(batch, |change| change.picked);
    transaction::run(batch, Side::After, State::Applied, lock)?;
    let in_git = held_but_in_git(batch).into_iter().chain(stand_ins_in_git(batch));
    batch.remarks.extend(remark.into_iter().chain(in_git));
    Ok(())
}

/// After a checkout or a commit, git knows the run's version of a file that is held alone. The
/// person would take what git then shows for an edit, and undoing that would release the file.
fn held_but_in_git(batch: &Batch) -> Option<String> {
    let is_held = |change: &&Change| {
        change.tree == 0 && change.state == State::Held && change.concern.is_some()
    };
    let held = batch.changes().iter().filter(is_held).filter(|it| it.class != Class::Git);
    let mut held = held.filter(|change| change.has_leaf()).take(SEARCHED_FILES).peekable();
    held.peek()?;
    let (before, root) = (View(batch, Side::Before), &batch.stage.trees()[0].real);
    let (then, now) = (Git::open(&before, root).ok()??, Git::open(&Host, root).ok()??);
    let is_in_git = |change: &&Change| {
        let [was, is] = [&then, &now].map(|git| git.index_blob(change.path.as_path()).ok());
        let small = change.leaf(Side::After).filter(|node| node.size <= MAX_FILE);
        let content = || small.and_then(|_| batch.read(change, Side::After).ok());
        was != is && is == Some(content().map(|content| now.blob_id(&content)))
    };
    let paths: Vec<_> = held.filter(is_in_git).map(|change| batch.stage.shown(change)).collect();
    (!paths.is_empty()).then(|| {
        format!(
            "git has the run's version of {} and your tree still has yours, so `git status` shows \
             a change. Applying ends that. So would `git restore`, `stash` or `reset --hard`, \
             unreviewed; to keep yours, discard and then commit it",
            list(&paths)
        )
    })
}

/// `git add -A` takes in a secret-bearing file that nothing ignores, as the box sees it.
pub(crate) fn stand_ins_in_git(batch: &Batch) -> Option<String> {
    let survey = batch.stage.survey(0).filter(|survey| !survey.secrets.is_empty())?;
    let is_index = |change: &&Change| change.class == Class::Git && change.path.name() == b"index";
    batch.changes().iter().filter(is_index).find(|change| change.state == State::Applied)?;
    let git = Git::open(&Host, &survey.root).ok()??;
    let is_in_git = |secret: &&Secret| {
        let id = git.blob_id(&secret.shown);
        has_stand_in(&secret.shown)
            && git.object(&id).is_ok_and(|object| object.is_some())
            && git.index_blob(&secret.path).ok() == Some(Some(id))
    };
    let paths: Vec<_> = survey.secrets.iter().filter(is_in_git).map(|it| it.path.clone()).collect();
    (!paths.is_empty()).then(|| {
        format!(
            "git now tracks {} with stand-ins. `git rm --cached` ends that; until then \
             `git restore`, `stash` or `reset --hard` would write them over your real values",
            list(&paths)
        )
    })
}

/// Names the files that have stand-ins, as a copy of a secret-bearing file does.
pub(crate) fn stray_stand_ins(batch: &Batch, arrives: fn(&Change) -> bool) -> Option<String> {
    let mut surveys = batch.stage.trees().iter().filter_map(|tree| tree.survey.as_ref());
    surveys.find(|survey| !survey.secrets.is_empty())?;
    let is_small = |node: Node| node.kind() == Kind::File && node.size <= SEARCHED_SIZE;
    let files = batch
        .changes()
        .iter()
        .filter(|change| arrives(change) && !change.quiet && change.after.is_some_and(is_small));
    let named = files.clone().filter(|change| is_secret_name(change.path.as_path()));
    let work = files.filter(|change| change.class == Class::Work).take(SEARCHED_FILES);
    let has_one = |change: &&Change| {
        batch.read(change, Side::After).is_ok_and(|content| has_stand_in(&content))
    };
    let found = named.chain(work).filter(has_one).map(|change| batch.stage.shown(change));
    let paths = Vec::from_iter(found.collect::<BTreeSet<_>>());
    (!paths.is_empty())
        .then(|| format!("applied with stand-ins, not real values: {}", list(&paths)))
}

/// Puts each real value back in the place of its stand-in, in its own file only.
fn restore_secrets(batch: &mut Batch) -> Result<()> {
    for at in 0..batch.changes().len() {
        let change = &batch.changes()[at];
        let is_file = |side| change.node(side).filter(|node| node.kind() == Kind::File);
        let secret = change.picked.then(|| batch.stage.secret(change)).flatten();
        let Some((secret, new)) = secret.zip(is_file(Side::Before).and(is_file(Side::After)))
        else {
            continue;
        };
        let restored =
            secret.restore(&batch.read(change, Side::Before)?, &batch.read(change, Side::After)?);
        // Only a ledger tells the real values in the stage from something that the box wrote.
        batch.save(Sync::No)?;
        let node = batch.store(change.tree, Side::After)?.write(
            &change.path,
            &restored,
            new.permissions(),
        )?;
        batch.ledger.changes[at].after = Some(node);
    }
    Ok(())
}

/// The box maps one user and one group. Outside it, an edit would have kept a file's owner, and a
/// new entry would have got the group of a set-group-ID directory. What root makes in another's
/// directory becomes theirs, or they could not work on.
fn restore_owners(batch: &mut Batch) -> Result<()> {
    let (is_root, moved) = (rustix::process::geteuid().is_root(), moved_owners(batch));
    for (at, parent) in parents(batch.changes()).into_iter().enumerate() {
        let change = &batch.changes()[at];
        let Some(new) = change.after.filter(|_| change.picked && change.state != State::Undone)
        else {
            continue;
        };
        let dir = parent.map(|parent| &batch.changes()[parent]);
        let dir = dir.and_then(|dir| dir.before.filter(|node| node.is_dir()).or(dir.after));
        let owner = match (change.before, dir) {
            (Some(old), _) if old.is_dir() && new.is_dir() => continue,
            (Some(old), _) => old.owner,
            (None, _) if moved.contains_key(&change.key()) => moved[&change.key()],
            (None, Some(dir)) if is_root => dir.owner,
            (None, Some(dir)) if dir.mode & 0o2000 != 0 => (new.owner.0, dir.owner.1),
            _ => continue,
        };
        if owner != new.owner {
            let store = batch.store(change.tree, Side::After)?;
            store.set_owner(&change.path, owner)?;
            batch.ledger.changes[at].after = Some(store.node(&change.path)?);
        }
    }
    Ok(())
}

/// The owners of others' entries that the run has moved, and of the directories that moved with
/// them. Each was copied up at the start, and is known by that copy's inode.
fn moved_owners(batch: &Batch) -> BTreeMap<Key, (u32, u32)> {
    let notes = batch.stage.notes();
    let copies = notes.seen.iter().filter_map(|(key, seen)| Some((seen.upper?.inode, key)));
    let (copies, mut owners): (HashMap<_, _>, _) = (copies.collect(), BTreeMap::new());
    let is_gone = |tree, path: &_| batch.get(tree, path).is_some_and(|old| old.after.is_none());
    for change in batch.changes().iter().filter(|change| change.before.is_none()) {
        let Some((tree, old)) = change.after.and_then(|node| copies.get(&node.inode)) else {
            continue;
        };
        let upward =
            |path: &RelPath| std::iter::successors(Some(path.clone()), |path| path.parent());
        for (new, old) in
            upward(&change.path).zip(upward(old)).take_while(|(_, old)| is_gone(*tree, old))
        {
            let was = notes.seen.get(&(*tree, old)).and_then(|seen| seen.real);
            owners.extend(was.map(|was| ((change.tree, new), was.owner)));
        }
    }
    owners
}
