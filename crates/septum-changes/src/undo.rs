//! Which of a run's changes can be taken back without losing later work.

use std::collections::HashMap;

use crate::Choice;
use crate::batch::{Batch, Origin};
use crate::change::{Change, Class, Key, Side};
use crate::error::{Error, Result, list};
use crate::reconcile::{self, OnConflict, databases};

/// Narrows the picks to what can be undone, or refuses.
pub(crate) fn prepare(batch: &mut Batch, choice: Choice) -> Result<()> {
    let forced = choice.on_conflict == OnConflict::Overwrite;
    if batch.ledger.origin == Origin::Live && choice.paths.is_empty() {
        leave_edited_secrets(batch);
    }
    reconcile::refresh(batch, Side::After)?;
    forgive_rewrites(batch)?;
    databases::add_journals(batch, Side::After)?;
    reconcile::spare_repositories(batch, choice)?;
    let is_edited = |change: &Change| change.picked && change.edited;
    if forced {
        let forced = batch.ledger.changes.iter_mut().filter(|change| is_edited(change));
        forced.for_each(|change| (change.edited, change.written) = (false, None));
    }
    for at in 0..batch.changes().len() {
        let change = &batch.changes()[at];
        let in_use = change.picked && !forced && reconcile::is_in_use(batch, change);
        batch.ledger.changes[at].in_use = in_use;
    }
    // Build output that was made again is no reason to refuse, and is not overwritten either.
    let in_use = batch.shown_where(|change| change.in_use && change.class != Class::Ignored);
    if !in_use.is_empty() {
        return Err(Error::InUse(in_use));
    }
    let edited = batch.shown_where(|change| is_edited(change) && change.class != Class::Ignored);
    if !edited.is_empty() {
        return Err(Error::Edited(edited));
    }
    let stays = |change: &Change| change.picked && (change.edited || change.in_use);
    databases::spread(batch, stays, |part| part.in_use = true);
    let staying = batch.shown_where(stays);
    if !staying.is_empty() {
        batch.remarks.push(format!(
            "ignored files that were edited later, or are being written, stay as they are: {}",
            list(&staying)
        ));
    }
    for change in &mut batch.ledger.changes {
        (change.picked, change.in_use) = (change.picked && !stays(change), false);
    }
    batch.close_picks(Side::Before);
    Ok(())
}

/// Refuses an undo that would get stuck after some of a run's steps. The batches are its own copies.
pub(crate) fn check_steps(mut batches: Vec<Batch>, choice: Choice) -> Result<()> {
    let mut later: HashMap<Key, (&Batch, &Change)> = HashMap::new();
    let (mut covered, mut edited) = (Vec::new(), Vec::new());
    for (number, batch) in batches.iter().enumerate().rev() {
        for (at, change) in batch.changes().iter().enumerate().filter(|(_, it)| it.picked) {
            let Some(next) = later.insert(change.key(), (batch, change)) else { continue };
            covered.push((number, at));
            if is_edited_between((batch, change), next) {
                edited.push(batch.stage.shown(change));
            }
        }
    }
    if !edited.is_empty() && choice.on_conflict != OnConflict::Overwrite {
        return Err(Error::Edited(edited));
    }
    covered.into_iter().for_each(|(number, at)| batches[number].ledger.changes[at].picked = false);
    batches.iter_mut().rev().try_for_each(|batch| prepare(batch, choice))
}

/// Whether the later step replaced something other than what the earlier one had left. Of git's
/// files, only a ref would stop an undo for certain.
fn is_edited_between((batch, change): (&Batch, &Change), (later, next): (&Batch, &Change)) -> bool {
    let is_in = |name: &[u8]| change.path.names().any(|it| it == name);
    let counts = change.class == Class::Work
        || change.class == Class::Git && is_in(b"refs") && !is_in(b"logs");
    let has_content = |copy| later.read(next, Side::Before).is_ok_and(|found| found == copy);
    counts
        && match (change.leaf(Side::After), next.leaf(Side::Before)) {
            (Some(left), Some(found)) => {
                !left.same(&found) && !batch.copy(change, Side::After).is_some_and(has_content)
            }
            (left, found) => left != found,
        }
}

/// A live box sees only stand-ins, so an edit to the real file is the person's.
fn leave_edited_secrets(batch: &mut Batch) {
    let stage = batch.stage;
    let is_persons = |change: &Change| {
        change.picked && !change.quiet && stage.secret(change).is_some() && change.replaces_leaf()
    };
    let paths = batch.shown_where(is_persons);
    if !paths.is_empty() {
        let remark = "your edits to files with secrets stay, unless you name them";
        batch.remarks.push(format!("{remark}: {}", list(&paths)));
    }
    for change in &mut batch.ledger.changes {
        change.picked &= !is_persons(change);
    }
}

/// A file that was only touched, or has its old content again, holds no later work.
fn forgive_rewrites(batch: &mut Batch) -> Result<()> {
    for at in 0..batch.changes().len() {
        let change = &batch.changes()[at];
        if !change.picked || !change.edited {
            continue;
        }
        let is_the_runs = || {
            batch.copy(change, Side::After).is_some_and(|copy| {
                change.leaf(Side::After).is_some_and(|now| now.size == copy.len() as u64)
                    && batch.read(change, Side::After).is_ok_and(|now| now == copy)
            })
        };
        if change.before.or(change.after).is_none() {
            batch.ledger.changes[at].set_moot();
        } else if !change.has_leaf() || is_the_runs() || reconcile::sides_agree(batch, change)? {
            batch.ledger.changes[at].edited = false;
        }
    }
    Ok(())
}
