//! Checkpoints of a run that stays up.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use septum_audit::{Event, Kind};
use septum_changes::{Gate, Look, Outcome};
use septum_policy::Step;
use septum_policy::text::{escape, shorten};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Run, Shared};
use crate::error::{At, Error, Result};
use crate::{Launch, Output};

/// How much of each of a check's streams is reported: its end, where the verdict is.
const REPORTED: usize = 16 << 10;
/// How many lines of that are shown when a run ends.
const SHOWN_LINES: usize = 20;

/// What came of finishing a step.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepReport {
    /// The step's number, from 1, and its goal. `None` without a plan, or after its last step.
    pub step: Option<(usize, String)>,
    /// Why the step is not finished. Its changes stay in the stage, and it can be tried again.
    pub refusal: Option<String>,
    /// `None` if the step has no check, or did not get as far.
    pub check: Option<Check>,
    pub outcome: Outcome,
    /// The goal of the step that is now the current one.
    pub next: Option<String>,
}

/// How a step's acceptance check went. Its output is hostile.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub status: u8,
    pub stdout: String,
    pub stderr: String,
}

impl StepReport {
    pub fn passed(&self) -> bool {
        self.refusal.is_none()
    }

    /// What the gate will not say again at the run's end: above all, how a check failed.
    fn remarks(self) -> Vec<String> {
        let mut remarks = self.outcome.remarks;
        if let Some(check) = self.check.filter(|check| check.status != 0) {
            remarks.extend(self.refusal);
            for stream in [check.stdout, check.stderr] {
                let lines: Vec<_> = stream.lines().collect();
                let tail = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
                remarks.extend(tail.iter().map(|line| format!("  | {}", shorten(line, 400))));
            }
        }
        remarks
    }
}

impl Run {
    /// The plan's current step, with its position from 0.
    pub fn step(&self) -> Option<(usize, Step)> {
        self.shared.step()
    }

    /// The scope or budget that would be exceeded if the project's file at `path` had the content
    /// `new`, or were gone. Records nothing.
    pub fn objection(&self, path: &Path, new: Option<&[u8]>) -> Result<Option<String>> {
        let _gate = self.shared.gate.lock();
        Ok(self.stage().objection_to(self.policy(), path, new)?)
    }

    /// The project's files that the run has changed so far, apart from ignored ones and git's own.
    pub fn changed_paths(&self) -> Result<Vec<PathBuf>> {
        let _gate = self.shared.gate.lock();
        Ok(self.stage().changed_paths()?)
    }

    /// The changes so far to the project's `wanted` paths, as a patch with no real secret in it.
    pub fn patch(&self, wanted: &dyn Fn(&Path) -> bool) -> Result<Vec<u8>> {
        let _gate = self.shared.gate.lock();
        let (mut review, mut patch) = (self.stage().review()?, Vec::new());
        review.retain(|path| path.is_relative() && wanted(path));
        review
            .write_patch(Look { for_reading: true, ..Look::default() }, &mut patch)
            .during("write a patch")?;
        Ok(patch)
    }

    /// Runs the current step's check and, if it passes, takes the changes so far through the gate.
    pub fn finish_step(&self) -> Result<StepReport> {
        self.shared.finish_step()
    }

    /// As [`Self::finish_step`], for a caller that has its own way to run the check.
    pub fn finish_step_with(&self, run: &dyn Fn(Launch) -> Result<Output>) -> Result<StepReport> {
        self.shared.finish_step_with(run)
    }
}

impl Shared {
    fn step(&self) -> Option<(usize, Step)> {
        let done = self.stage.steps_done();
        self.authority.policy().plan.get(done).map(|step| (done, step.clone()))
    }

    pub(super) fn finish_step(self: &Arc<Self>) -> Result<StepReport> {
        self.finish_step_with(&|launch| self.client()?.output(launch))
    }

    fn finish_step_with(&self, run: &dyn Fn(Launch) -> Result<Output>) -> Result<StepReport> {
        let (step, policy) = (self.step(), self.authority.policy());
        let mut report = StepReport {
            step: step.as_ref().map(|(at, step)| (at + 1, step.goal.clone())),
            ..StepReport::default()
        };
        let check = step.as_ref().and_then(|(_, step)| step.check.as_ref());
        if let Some(check) = check {
            // A check can take long, and is no use for changes that cannot pass anyway.
            report.refusal = self.at_gate(|| Ok(self.stage.objection(policy)?))?;
            if report.passed() {
                let ran = Check::of(run(Launch::tool(check))?);
                report.refusal = (ran.status != 0).then(|| {
                    format!("the check `{}` ended with status {}", check.argv.join(" "), ran.status)
                });
                report.check = Some(ran);
            }
        }
        if report.passed() {
            report.outcome = self.at_gate(|| {
                match self.step().map(|(at, _)| at) == step.as_ref().map(|(at, _)| *at) {
                    true => Ok(self.stage.checkpoint(Gate {
                        policy,
                        mode: self.mode,
                        authority: &*self.authority.run(),
                    })?),
                    false => {
                        Err(Error::Refused("someone else has finished this step meanwhile".into()))
                    }
                }
            })?;
            report.refusal = report.outcome.reason.take();
        }
        report.refusal = report.refusal.map(|refusal| escape(&refusal).into());
        report.next = self.step().map(|(_, step)| step.goal);
        self.authority.event(Event {
            resource: report.step.as_ref().map(|(_, goal)| goal.clone()),
            outcome: Some(if report.passed() { "passed" } else { "refused" }.into()),
            rule: report.refusal.clone(),
            detail: Some(json!({ "step": report.step.as_ref().map(|step| step.0), "applied": report.outcome.applied })),
            ..Event::new(Kind::Step)
        })?;
        Ok(report)
    }

    /// A run that ends well within a step has that step's check run, while there is still a box.
    pub(super) fn check_last_step(self: &Arc<Self>) {
        let has_check = self.step().is_some_and(|(_, step)| step.check.is_some());
        // Only once, so that a second `stop` ends a check that hangs.
        if !has_check || std::mem::replace(&mut self.hold.lock().checked, true) {
            return;
        }
        if self.stage.changed_paths().is_ok_and(|paths| !paths.is_empty()) {
            // Whatever keeps the step from passing keeps its changes held.
            let remarks = self.finish_step().map_or_else(|e| vec![e.chain()], StepReport::remarks);
            self.hold.lock().remarks = remarks;
        }
    }

    /// Does something with the stage while nothing in the box runs.
    fn at_gate<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _gate = self.gate.lock();
        let is_halted = |hold: &super::Hold| hold.awaits_person() || hold.limit.is_some();
        if self.alarm.cause().is_some() || is_halted(&self.hold.lock()) {
            return Err(Error::Refused(
                "the run is paused, has reached a limit or is ending, so no step can be finished"
                    .into(),
            ));
        }
        self.set_hold(|hold| hold.at_gate = true);
        let result = work();
        self.set_hold(|hold| hold.at_gate = false);
        result
    }
}

impl Check {
    fn of(output: Output) -> Self {
        let tail = |bytes: &[u8]| {
            String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(REPORTED)..]).into_owned()
        };
        let stderr = tail(&output.stderr) + &output.exit.remark.unwrap_or_default();
        Self { status: output.exit.status, stdout: tail(&output.stdout), stderr }
    }
}
