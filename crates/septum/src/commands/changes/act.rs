//! `septum apply`, `discard` and `undo`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use septum_run::review::{self, Action, ChangeError, Changes, OnConflict, State, count};
use septum_run::store::{self, RunDir};
use serde_json::json;

use super::target::Target;
use super::{closing, confirm, diff};
use crate::report::{self, remark};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Answer a confirmation with yes
    #[arg(long, short)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, action: Action, on_conflict: OnConflict) -> anyhow::Result<ExitCode> {
    let (run, paths) = args.target.resolve(true)?;
    let changes = Changes::of(&run)?;
    if action == Action::Undo && !run.state().is_live() && changes.undo_needs_consent()? {
        let mut review = changes.review(&paths)?;
        review.retain_state(State::Applied);
        diff::stat(&review, false, &mut anstream::stderr())?;
        let question =
            "This run was live, so your own edits during it are among these. Undo them all?";
        if !review.entries().is_empty() && !confirm(question, args.yes)? {
            let paths: Vec<_> = review.entries().iter().map(|entry| entry.path.clone()).collect();
            let reason = "the run was live, so your own edits may be among these; pass --yes";
            args.json.then(|| refuse(action, "unconfirmed", reason, &paths)).transpose()?;
            return Ok(ExitCode::FAILURE);
        }
    }
    perform(&run, action, &paths, on_conflict, args.json)
}

/// Exits with 1 if the person has to decide something first.
pub fn perform(
    run: &RunDir,
    action: Action,
    paths: &[PathBuf],
    on_conflict: OnConflict,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let id = run.id();
    let done = match Changes::of(run)?.act(action, paths, on_conflict) {
        Err(review::Error::Changes(error)) => {
            let (kind, paths) = match &error {
                ChangeError::Conflict(paths) => ("conflict", paths),
                ChangeError::InUse(paths) => ("in_use", paths),
                ChangeError::Edited(paths) => ("edited", paths),
                ChangeError::Denied(paths, _) => ("denied", paths),
                _ => return Err(error.into()),
            };
            remark(format_args!("nothing was changed: {error}"));
            json.then(|| refuse(action, kind, &error.to_string(), paths)).transpose()?;
            match error {
                ChangeError::Conflict(_) if on_conflict == OnConflict::Mark => {
                    remark(format_args!(
                        "only edits to a small text file that both sides still have can be merged; `--force` \
                     takes the run's version, and `septum discard {id} PATH` keeps yours"
                    ))
                }
                ChangeError::Conflict(_) => closing::ways_out_of_conflict(id),
                ChangeError::InUse(_) => remark(
                    "end that program first, or name other paths; after `--force` it writes to a file that is gone",
                ),
                ChangeError::Denied(..) => remark(format_args!(
                    "`septum discard {id} PATH` drops it, and `--force` overrules this"
                )),
                _ if action == Action::Undo => remark(format_args!(
                    "`septum undo {id} PATH…` undoes other paths; `--force` takes the later edits back too, and keeps them"
                )),
                _ => remark("try again"),
            }
            return Ok(ExitCode::FAILURE);
        }
        other => other?,
    };
    done.outcome.remarks.iter().for_each(remark);
    if json {
        report::json(&done)?;
    } else if done.changed == 0 {
        remark(format_args!("run {id} has nothing to {action}"));
    } else if io::stderr().is_terminal() || done.action != action {
        let back = if action == Action::Discard { "apply" } else { "undo" };
        let changes = count(done.changed, "change");
        remark(format_args!(
            "{} {changes} of run {id}; `septum {back} {id}` takes that back",
            done.action.past()
        ));
    }
    if done.outcome.has_held() && action != Action::Undo {
        remark(format_args!("still held: {}", count(done.outcome.held, "change")));
    }
    if done.changed == 0 && action != Action::Undo {
        let (open, _) = run.store().recent(0, Some(&run.meta().project))?;
        let held = open.iter().find(|it| it.state() == store::State::Held && it.id() != id);
        if let Some(other) = held.map(RunDir::id) {
            remark(format_args!("run {other} has held changes: `septum {action} {other}`"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints as JSON why nothing was changed.
fn refuse(action: Action, kind: &str, reason: &str, paths: &[PathBuf]) -> anyhow::Result<()> {
    let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    report::json(
        &json!({ "action": action, "changed": 0, "refused": kind, "reason": reason, "paths": paths }),
    )
}
