//! Brings a run's changes together with the edits that the host made meanwhile.

pub(crate) mod base;
mod refresh;
mod refs;
pub(crate) mod reftables;
mod repository;

pub(crate) use refresh::refresh;
pub(crate) use repository::{spare_repositories, unite_repositories};

use crate::batch::Batch;
use crate::change::{Change, Class, Side, State};
use crate::copies::MAX_FILE;
use crate::disk::Kind;
use crate::error::Result;
use crate::lines;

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
    Merged(Vec<u8>),
    Conflict,
}

/// Settles each unapplied change that met an edit, or marks it as a conflict. `on_conflict` holds
/// for the picked ones.
pub(crate) fn resolve(batch: &mut Batch, on_conflict: OnConflict) -> Result<()> {
    unite_repositories(batch)?;
    for at in 0..batch.changes().len() {
        let change = &batch.changes()[at];
        if !change.edited || matches!(change.state, State::Applied | State::Moot) {
            continue;
        }
        let on_conflict = if change.picked { on_conflict } else { OnConflict::Refuse };
        let mut after = change.after;
        match answer(batch, change, on_conflict)? {
            Answer::Host => batch.ledger.changes[at].set_moot(),
            Answer::Conflict if on_conflict != OnConflict::Overwrite => {
                batch.ledger.changes[at].conflict = true
            }
            answer => {
                if let (Answer::Merged(text), Some(host), Some(run)) =
                    (answer, change.before, after)
                {
                    // Of the two modes, the one that can be run: that is the bit that people set.
                    let permissions = run.permissions() | host.mode & 0o111;
                    after = Some(batch.store(change.tree, Side::After)?.write(
                        &change.path,
                        &text,
                        permissions,
                    )?);
                    batch.ledger.changes[at].written = None;
                }
                let change = &mut batch.ledger.changes[at];
                (change.after, change.base, change.edited, change.conflict) =
                    (after, None, false, false);
            }
        }
    }
    Ok(())
}

fn answer(batch: &Batch, change: &Change, on_conflict: OnConflict) -> Result<Answer> {
    if change.leaf(Side::Before).is_none() && change.leaf(Side::After).is_none() {
        return Ok(if change.before.or(change.after).is_some() {
            Answer::Run
        } else {
            Answer::Host
        });
    }
    if change.quiet || batch.stage.secret(change).is_none() && sides_agree(batch, change)? {
        return Ok(Answer::Host);
    }
    if batch.stage.is_concealed(change) {
        return Ok(Answer::Conflict);
    }
    if change.class == Class::Ignored {
        return Ok(Answer::Run);
    }
    let text = |side| {
        let small = change
            .node(side)
            .is_some_and(|node| node.kind() == Kind::File && node.size <= MAX_FILE);
        small.then(|| batch.read(change, side)).transpose()
    };
    let (base, host, run) =
        (batch.copy(change, Side::Before), text(Side::Before)?, text(Side::After)?);
    let same_mode = change.before.zip(change.after).is_none_or(|(host, run)| host.mode == run.mode);
    Ok(match (base, host, run) {
        (Some(base), Some(host), _) if base == host && same_mode => Answer::Run,
        (Some(base), _, Some(run)) if base == run && same_mode => Answer::Host,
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
