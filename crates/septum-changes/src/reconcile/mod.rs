//! Brings a run's changes together with the edits that the host made meanwhile.

pub(crate) mod base;
pub(crate) mod databases;
mod ignored;
mod refresh;
mod refs;
pub(crate) mod reftables;
mod repository;
mod writers;

pub(crate) use refresh::refresh;
pub(crate) use repository::{spare_repositories, unite_repositories};
pub(crate) use writers::is_in_use;

use crate::batch::Batch;
use crate::change::{Change, Class, Side};
use crate::copies::MAX_FILE;
use crate::disk::{Kind, Node};
use crate::error::{Result, list};
use crate::lines;
use ignored::Worth;

/// What to do where the host's edit and the run's cannot both be had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnConflict {
    /// Change nothing, and name the files.
    #[default]
    Refuse,
    /// Put both in the file, between conflict markers.
    Mark,
    /// Replace the host's version, which is kept.
    Overwrite,
}

enum Answer {
    /// The host's version stays.
    Host,
    Run,
    /// The host's edit is replaced, and the person is told.
    RunOverHost,
    Merged(Vec<u8>),
    Conflict,
}

/// Settles each unapplied change that met an edit, or marks it as a conflict. `on_conflict` holds
/// for the picked ones.
pub(crate) fn resolve(batch: &mut Batch, on_conflict: OnConflict) -> Result<()> {
    unite_repositories(batch)?;
    databases::add_journals(batch, Side::Before)?;
    let mut replaced = Vec::new();
    for at in 0..batch.changes().len() {
        let change = &mut batch.ledger.changes[at];
        (change.conflict, change.in_use) = (false, false);
        let change = &batch.changes()[at];
        if !change.edited || !change.is_pending() {
            continue;
        }
        let on_conflict = if change.picked { on_conflict } else { OnConflict::Refuse };
        match answer(batch, change, on_conflict)? {
            Answer::Host => batch.ledger.changes[at].set_moot(),
            Answer::Conflict if on_conflict != OnConflict::Overwrite => {
                batch.ledger.changes[at].conflict = true
            }
            Answer::Conflict | Answer::Run => take_runs(batch, at, None)?,
            Answer::RunOverHost => {
                replaced.push(at);
                take_runs(batch, at, None)?;
            }
            Answer::Merged(text) => take_runs(batch, at, Some(text))?,
        }
    }
    writers::keep_back(batch, |change| change.picked && on_conflict == OnConflict::Overwrite);
    let replaced = replaced.into_iter().map(|at| &batch.changes()[at]).filter(|it| !it.conflict);
    let paths: Vec<_> = replaced.map(|change| batch.stage.shown(change)).collect();
    if !paths.is_empty() {
        batch.remarks.push(format!(
            "the run's version wins over your edit of an ignored file, and `septum undo ./PATH` \
             brings yours back: {}",
            list(&paths)
        ));
    }
    Ok(())
}

/// Lets a change go ahead, with `merged` as its content if given, and with the host's new mode.
fn take_runs(batch: &mut Batch, at: usize, merged: Option<Vec<u8>>) -> Result<()> {
    let mut change = batch.changes()[at].clone();
    if let Some((run, permissions)) = change.after.zip(merged_permissions(&change)) {
        let store = || batch.store(change.tree, Side::After);
        let mode = run.mode - run.permissions() + permissions;
        change.after = Some(match merged {
            Some(text) => {
                change.written = None;
                store()?.write(&change.path, &text, permissions)?
            }
            None if run.is_dir() || mode == run.mode => Node { mode, ..run },
            None => {
                store()?.set_mode(&change.path, mode).and_then(|()| store()?.node(&change.path))?
            }
        });
        change.quiet |= run.is_dir() && change.before.is_some_and(|host| host.mode == mode);
    }
    batch.ledger.changes[at] = Change { base: None, base_mode: None, edited: false, ..change };
    Ok(())
}

/// Each bit as the side that changed it has it. Where nobody knows which did, nothing is opened to
/// more readers or writers. `None` unless both sides have the same kind of entry.
fn merged_permissions(change: &Change) -> Option<u32> {
    let (host, run) = change.before.zip(change.after).filter(|(a, b)| a.kind() == b.kind())?;
    let (ours, theirs) = (host.permissions(), run.permissions());
    let merged = match change.base_mode {
        Some(base) => base ^ (base ^ ours | base ^ theirs),
        None => ours & theirs | (ours | theirs) & 0o111 & (ours & theirs) >> 2,
    };
    // The host gave its rights to another content.
    Some(if run.is_dir() { merged } else { merged & (theirs | 0o1777) })
}

fn answer(batch: &Batch, change: &Change, on_conflict: OnConflict) -> Result<Answer> {
    if !change.has_leaf() {
        let stays = change.before.or(change.after).is_some();
        return Ok(if stays { Answer::Run } else { Answer::Host });
    }
    if change.quiet || batch.stage.secret(change).is_none() && sides_agree(batch, change)? {
        return Ok(Answer::Host);
    }
    if batch.stage.is_concealed(change) {
        return Ok(Answer::Conflict);
    }
    let worth = (change.class == Class::Ignored).then(|| ignored::worth(batch, change));
    if worth.is_some() && ignored::is_only_deleted(batch, change) {
        return Ok(Answer::Host);
    }
    if worth == Some(Worth::Output) {
        return Ok(Answer::Run);
    }
    if databases::of_journal(batch, change).is_some() {
        return Ok(Answer::Conflict);
    }
    let text = |side| {
        let small = change
            .node(side)
            .is_some_and(|node| node.kind() == Kind::File && node.size <= MAX_FILE);
        small.then(|| batch.read(change, side)).transpose()
    };
    let (base, host, run) =
        (batch.copy(change, Side::Before), text(Side::Before)?, text(Side::After)?);
    let keeps_mode = merged_permissions(change)
        .is_none_or(|new| Some(new) == change.before.map(|it| it.permissions()));
    Ok(match (base, host, run) {
        (Some(base), Some(host), _) if base == host => Answer::Run,
        (Some(base), _, Some(run)) if base == run && keeps_mode => Answer::Host,
        (Some(base), Some(host), Some(run)) if base == run => Answer::Merged(host),
        (_, Some(host), Some(run)) if host == run => Answer::Run,
        // The host has added to a log.
        (_, Some(host), Some(run)) if worth.is_some() && host.starts_with(&run) => Answer::Host,
        _ if worth == Some(Worth::Unknown) && change.before.is_none() => Answer::Run,
        _ if worth == Some(Worth::Unknown) => Answer::RunOverHost,
        (base, Some(host), Some(run)) if !lines::is_binary(&host) && !lines::is_binary(&run) => {
            match base.map(|base| lines::merge(&base, &host, &run)) {
                // The lines of git's own files are not independent of each other.
                Some(Ok(text))
                    if change.class == Class::Work || change.path.name() == b"config" =>
                {
                    Answer::Merged(text)
                }
                _ if on_conflict != OnConflict::Mark || change.class == Class::Git => {
                    Answer::Conflict
                }
                Some(Ok(text) | Err(text)) => Answer::Merged(text),
                None => Answer::Merged(lines::side_by_side(&host, &run)),
            }
        }
        _ => Answer::Conflict,
    })
}

/// Whether both sides have the same file.
pub(crate) fn sides_agree(batch: &Batch, change: &Change) -> Result<bool> {
    let Some((before, after)) = change.leaf(Side::Before).zip(change.leaf(Side::After)) else {
        return Ok(false);
    };
    let (old, new) = (batch.home_of(change, Side::Before)?, batch.home_of(change, Side::After)?);
    Ok((before.mode, before.size) == (after.mode, after.size)
        && new.same_content(&change.path, &after, (old, &change.path))?)
}
