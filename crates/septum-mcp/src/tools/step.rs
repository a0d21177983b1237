//! `finish_step`, and what the model is told of the plan.

use std::cell::RefCell;

use septum_policy::Step;
use septum_policy::text::escape;
use septum_run::review::count;
use septum_run::{Output, StepReport};

use super::commands::{self, Before};
use crate::reply::{Failure, Reply};
use crate::session::{Call, Session};

/// For the server's instructions. A project's own file may have written the goal, so it is quoted.
pub fn briefing(session: &Session) -> String {
    let (policy, mut text) = (session.run.policy(), String::new());
    let all = &policy.changes;
    let limits = limits(&Step {
        only: all.only.clone(),
        max_files: all.max_files,
        max_lines: all.max_lines,
        ..Step::default()
    });
    if !limits.is_empty() {
        text += &format!(" Limits on all changes{limits}.");
    }
    if let Some(step) = current(session) {
        text += &format!(" The work is planned in steps; call finish_step after each. {step}");
    }
    escape(&text).into()
}

pub fn finish(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let (before, checked) = (Before::now(session)?, RefCell::new(None));
    let report = session.run.finish_step_with(&|launch| {
        let output = commands::output(session, call, launch, None)?;
        let (exit, stdout, stderr) = (output.exit.clone(), Vec::new(), Vec::new());
        checked.replace(Some(output));
        Ok(Output { exit, stdout, stderr, omitted: 0 })
    })?;
    let StepReport { refusal, outcome, .. } = &report;
    let mut lines = match refusal {
        Some(refusal) => {
            vec![format!("The step is not finished, and its changes wait in the stage: {refusal}")]
        }
        None => vec![format!(
            "The step is finished. So far {} applied, {} held for a person.",
            count(outcome.applied, "change"),
            outcome.held
        )],
    };
    lines.extend(
        outcome.concerns.iter().map(|held| format!("held: {}: {}", held.path, held.reason)),
    );
    lines.extend(current(session));
    // What the gate holds depends on the real secrets, and on what the person has done meanwhile.
    let of_host = &["applied", "held", "summary"];
    let reply = Reply { failed: !report.passed(), of_host, ..Reply::from("step") };
    let reply = reply
        .fact("passed", report.passed())
        .fact("applied", outcome.applied)
        .fact("held", outcome.held);
    let reply = reply.part("summary", lines.join("\n"));
    before.complete(session, checked.into_inner().into_iter().fold(reply, commands::shown))
}

fn current(session: &Session) -> Option<String> {
    let ((at, step), steps) = (session.run.step()?, session.run.policy().plan.len());
    Some(format!(
        "Now step {} of {steps}, whose goal the plan gives as {:?}{}.",
        at + 1,
        step.goal,
        limits(&step)
    ))
}

fn limits(step: &Step) -> String {
    let only = step.only.as_ref().map(|scope| format!("; only in {scope}"));
    let files = step.max_files.map(|most| format!("; at most {}", count(most, "file")));
    let lines =
        step.max_lines.map(|most| format!("; at most {} added or removed", count(most, "line")));
    [only, files, lines].into_iter().flatten().collect()
}
