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
    let stage = batch.stage;
    let surveys: Vec<Survey> =
        stage.trees().iter().filter_map(|tree| tree.survey.clone()).collect();
    let approved = Approved::load(&stage.places.project)?;
    let (before, after) = (View(batch, Side::Before), View(batch, Side::After));
    let scene = Scene {
        before: &before,
        after: &after,
        surveys: &surveys,
        home: &stage.places.home,
        approved: &approved,
    };
    let judged = |change: &&Change| change.matters() && !stage.is_kept(change.tree);
    let paths: Vec<PathBuf> =
        batch.changes().iter().filter(judged).map(|change| stage.full(change)).collect();
    let protection = Protection::new(scene, paths.iter().map(PathBuf::as_path))?;
    let mut paths = paths.iter();
    let judge = |change: &Change| {
        let Some(path) = judged(&change).then(|| paths.next()).flatten() else {
            return change.matters().then(|| "left outside the project".to_owned());
        };
        match protection.judge(path) {
            Ok(Some(hold)) => Some(hold.to_string()),
            Ok(None) => own_concern(change, protect),
            Err(error) => Some(format!("cannot be judged: {error}")),
        }
    };
    let concerns: Vec<_> = batch.changes().iter().map(judge).collect();
    drop(protection);
    batch
        .ledger
        .changes
        .iter_mut()
        .zip(concerns)
        .for_each(|(change, concern)| change.concern = concern);
    keep_moved_secrets(batch);
    Ok(())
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
