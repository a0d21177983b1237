//! The closing words on a run's changes.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use septum_run::review::{Action, Changes, OnConflict, Outcome, Retention, count};
use septum_run::store::Store;

use super::{act, ask, diff, has_person};
use crate::report::remark;

/// Says what became of the changes of the run `id`, and lets a person decide on those that are held.
/// What goes wrong from here on does not change the run's exit status.
pub fn conclude(store: &Store, id: &str, outcome: &Outcome) -> anyhow::Result<()> {
    if io::stderr().is_terminal() && outcome.applied > 0 {
        let files = count(outcome.applied - outcome.incidental, "file");
        let more = if outcome.incidental > 0 {
            format!(", and {} ignored or git's", outcome.incidental)
        } else {
            String::new()
        };
        remark(format_args!("{files} changed{more}: `septum diff {id}`, `septum undo {id}`"));
    }
    explain(outcome);
    if outcome.has_held() {
        let held = count(outcome.held, "change");
        remark(format_args!(
            "{held} held: `septum diff {id}`, then `septum apply {id}` or `septum discard {id}`"
        ));
        if outcome.conflicts > 0 {
            ways_out_of_conflict(id);
        }
        if has_person() && io::stdout().is_terminal() {
            offer_review(store, id).unwrap_or_else(|error| remark(format_args!("{error:#}")));
        }
    }
    Retention::keep_up(store, outcome)
        .unwrap_or_else(|error| remark(format_args!("cannot remove old runs: {error}")));
    Ok(())
}

/// Says why changes are held.
pub fn explain(outcome: &Outcome) {
    outcome.remarks.iter().for_each(remark);
    if let Some(reason) = &outcome.reason {
        remark(format_args!("all changes are held: {reason}"));
    }
    for held in &outcome.concerns {
        remark(format_args!("held {}: {}", held.path, held.reason));
    }
}

pub fn ways_out_of_conflict(id: &str) {
    remark(format_args!(
        "for a conflict, `septum apply {id} --merge` writes both edits between markers, `--force` takes the run's \
         version, and `septum discard {id} PATH` keeps yours"
    ));
}

fn offer_review(store: &Store, id: &str) -> anyhow::Result<()> {
    let run = store.get(id)?;
    loop {
        let action = match &*ask("[r]eview, [a]pply, [d]iscard, or Enter for later:")? {
            "r" | "review" => {
                let changes = Changes::of(&run)?;
                let mut review = changes.review(&[])?;
                review.retain_state(septum_run::review::State::Held);
                diff::show(&review, false, true)?;
                continue;
            }
            "a" | "apply" => Action::Apply,
            "d" | "discard" => Action::Discard,
            "" | "l" | "later" | "q" | "quit" => return Ok(()),
            _ => continue,
        };
        if act::perform(&run, action, &[], OnConflict::Refuse, false)? == ExitCode::SUCCESS {
            return Ok(());
        }
    }
}
