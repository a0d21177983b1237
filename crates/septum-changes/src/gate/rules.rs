//! The default rules: which changes are held alone, and which hold all the others with them.

use std::collections::HashSet;
use std::path::PathBuf;

use septum_policy::PathSet;
use septum_project::{Approved, Git, Protection, Scene, Survey, is_dependency};

use crate::batch::Batch;
use crate::change::{Change, Class, Side};
use crate::disk::{Kind, Node};
use crate::error::{Result, show};
use crate::renames;
use crate::scan::MAX_PATH;
use crate::view::View;

/// More deletions than this, of files that git cannot bring back, are held.
const MAX_DELETIONS: usize = 50;

/// Gives each change that needs a person's eye its concern.
pub(crate) fn hold_alone(batch: &mut Batch, protect: &PathSet) -> Result<()> {
    let (stage, approved) = (batch.stage, Approved::load(&batch.stage.places.project)?);
    let matters = |at: &usize| batch.changes()[*at].matters();
    let (kept, judged): (Vec<_>, Vec<_>) = (0..batch.changes().len())
        .filter(matters)
        .partition(|at| stage.is_kept(batch.changes()[*at].tree));
    let concerns = judge(batch, &judged, &approved, protect)?;
    let outside = kept.into_iter().map(|at| (at, "left outside the project".to_owned()));
    for (at, concern) in concerns.into_iter().chain(outside) {
        batch.ledger.changes[at].concern = Some(concern);
    }
    keep_moved_secrets(batch);
    Ok(())
}

/// A protected file enters the tree under one name only: through another, a live run could rewrite it.
pub(crate) fn unlink_protected(batch: &mut Batch) -> Result<()> {
    let is_linked = |change: &Change| {
        change.is_pending()
            && change.after.is_some_and(|node| node.kind() == Kind::File && node.links > 1)
    };
    let linked: Vec<_> =
        (0..batch.changes().len()).filter(|at| is_linked(&batch.changes()[*at])).collect();
    if linked.is_empty() {
        return Ok(());
    }
    // Judged as new files, since what is unchanged or approved would pass.
    let befores: Vec<_> = linked.iter().map(|at| batch.ledger.changes[*at].before.take()).collect();
    let protected = judge(batch, &linked, &Approved::default(), &PathSet::default());
    linked.iter().zip(befores).for_each(|(at, before)| batch.ledger.changes[*at].before = before);
    let held = linked.iter().copied().filter(|at| batch.changes()[*at].concern.is_some());
    for at in protected?.into_iter().map(|(at, _)| at).chain(held).collect::<HashSet<_>>() {
        let change = &batch.changes()[at];
        if change.quiet {
            batch.ledger.changes[at].set_moot();
        } else if !batch.stage.is_kept(change.tree) {
            batch.ledger.changes[at].after =
                Some(batch.store(change.tree, Side::After)?.separate(&change.path)?);
        }
    }
    Ok(())
}

/// Those of some changes that are held alone, each with its concern.
fn judge(
    batch: &Batch,
    judged: &[usize],
    approved: &Approved,
    protect: &PathSet,
) -> Result<Vec<(usize, String)>> {
    let stage = batch.stage;
    let surveys: Vec<Survey> =
        stage.trees().iter().filter_map(|tree| tree.survey.clone()).collect();
    let (before, after) = (View(batch, Side::Before), View(batch, Side::After));
    let scene = Scene {
        before: &before,
        after: &after,
        surveys: &surveys,
        home: &stage.places.home,
        approved,
    };
    let paths: Vec<PathBuf> = judged.iter().map(|at| stage.full(&batch.changes()[*at])).collect();
    let protection = Protection::new(scene, paths.iter().map(PathBuf::as_path))?;
    let concern = |(at, path): (&usize, &PathBuf)| match protection.judge(path) {
        Ok(Some(hold)) => Some((*at, hold.to_string())),
        Ok(None) => own_concern(&batch.changes()[*at], protect).map(|concern| (*at, concern)),
        Err(error) => Some((*at, format!("cannot be judged: {error}"))),
    };
    Ok(judged.iter().zip(&paths).filter_map(concern).collect())
}

/// A file with secrets that the box has moved arrives with stand-ins only, so the real one stays.
fn keep_moved_secrets(batch: &mut Batch) {
    for at in 0..batch.changes().len() {
        let change = &batch.changes()[at];
        let is_removal =
            change.is_pending() && change.leaf(Side::Before).is_some() && change.after.is_none();
        let Some(secret) = batch
            .stage
            .secret(change)
            .filter(|_| is_removal && !is_dependency(change.path.as_path()))
        else {
            continue;
        };
        let is_copy = |other: &&Change| {
            other.leaf(Side::After).is_some_and(|node| node.size == secret.shown.len() as u64)
                && batch.read(other, Side::After).is_ok_and(|content| content == secret.shown)
        };
        if let Some(copy) =
            batch.changes().iter().find(is_copy).map(|copy| show(&batch.stage.shown(copy)))
        {
            let change = &mut batch.ledger.changes[at];
            change.concern = Some(format!(
                "moved to {copy}, which has only stand-ins; move the real file yourself"
            ));
            change.denied = true;
        }
    }
}

fn own_concern(change: &Change, protect: &PathSet) -> Option<String> {
    let privileged =
        |node: Option<Node>| node.is_some_and(|n| n.kind() == Kind::File && n.mode & 0o6000 != 0);
    if let Some(pattern) = protect.find(change.path.as_path()).filter(|_| change.tree == 0) {
        Some(format!("changes.protect has `{pattern}`"))
    } else if privileged(change.after) {
        Some("anyone who runs this file gets your rights (set-user-ID or set-group-ID)".into())
    } else {
        (change.path.bytes().len() > MAX_PATH).then(|| "lies too deep to be examined".into())
    }
}

/// The reason to hold everything, if these changes destroy too much.
pub(crate) fn destruction(batch: &Batch) -> Option<String> {
    let stage = batch.stage;
    let deleted =
        |change: &&Change| change.matters() && change.before.is_some() && change.after.is_none();
    let trees = || (0..stage.trees().len()).filter(|tree| !stage.is_kept(*tree));
    let lost_in_git =
        batch.changes().iter().filter(deleted).any(|change| change.class == Class::Git);
    if let Some(tree) = trees().find(|tree| lost_in_git && removes_repository(batch, *tree)) {
        let root = show(&stage.trees()[tree].real);
        return Some(format!("the run removed the git repository of {root}, or its history"));
    }
    let takes_secret = |change: &&Change| {
        change.matters()
            && change
                .before
                .is_some_and(|old| change.after.is_none_or(|new| new.kind() != old.kind()))
            && (stage.is_hidden(change)
                || stage.secret(change).is_some() && !is_dependency(change.path.as_path()))
    };
    if let Some(change) = batch.changes().iter().find(takes_secret) {
        let what = if stage.is_hidden(change) { "is hidden" } else { "holds secrets" };
        return Some(format!(
            "the run deleted or moved {}, which {what}",
            show(&stage.shown(change))
        ));
    }
    let counts =
        |change: &Change| change.class == Class::Work && change.leaf(Side::Before).is_some();
    let gone = || {
        batch.changes().iter().enumerate().filter(|(_, change)| deleted(change) && counts(change))
    };
    // Fewer are not worth reading.
    gone().nth(MAX_DELETIONS)?;
    let moved: HashSet<usize> = renames::find(batch, |_| true).into_values().collect();
    let before = View(batch, Side::Before);
    let open = |tree: &crate::Tree| Git::open(&before, &tree.real).ok().flatten();
    let gits: Vec<_> = stage.trees().iter().map(open).collect();
    let restorable = |change: &Change| {
        change.before.is_some_and(|node| node.size == 0 && !moved.is_empty())
            || gits[change.tree]
                .as_ref()
                .is_some_and(|git| git.can_restore(change.path.as_path()).unwrap_or(false))
    };
    let lost = gone().filter(|(at, change)| !moved.contains(at) && !restorable(change)).count();
    (lost > MAX_DELETIONS)
        .then(|| format!("{lost} files deleted that git cannot restore, {MAX_DELETIONS} allowed"))
}

/// A repository that was made afresh in the old one's place counts too.
fn removes_repository(batch: &Batch, tree: usize) -> bool {
    let root = &batch.stage.trees()[tree].real;
    let (before, after) = (View(batch, Side::Before), View(batch, Side::After));
    let Ok(Some(old)) = Git::open(&before, root) else { return false };
    let Ok(Some(new)) = Git::open(&after, root) else { return true };
    let gone = |name| {
        septum_project::Files::kind(&after, &new.dirs.common.join(name))
            .is_ok_and(|kind| kind.is_none())
    };
    let head =
        old.reference("HEAD").ok().flatten().filter(|id| matches!(old.object(id), Ok(Some(_))));
    ["HEAD", "objects", "refs"].into_iter().any(gone)
        || head.is_some_and(|id| !matches!(new.object(&id), Ok(Some(_))))
}
