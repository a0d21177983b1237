//! Enters evidence in the audit log.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use septum_audit::{Event, Kind};
use serde_json::json;

use super::evidence::Evidence;
use super::format::{Action, Entry, RECORDED, StepResult, VERSION};
use crate::authority::Authority;

/// How long the end of a run waits for a client that is slow to take its command's last output.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Journal {
    pub evidence: Evidence,
    authority: OnceLock<Authority>,
    /// How many steps have begun, and how many of them have not ended.
    steps: Mutex<(usize, usize)>,
    step_ended: Condvar,
    /// The first thing that could not be kept.
    failure: OnceLock<String>,
}

/// A step that has begun.
pub struct Step {
    pub journal: Arc<Journal>,
    number: usize,
}

impl Journal {
    pub fn new(evidence: Evidence) -> Self {
        let (authority, steps, step_ended, failure) = Default::default();
        Self { evidence, authority, steps, step_ended, failure }
    }

    pub fn attach(&self, authority: Authority) {
        self.authority.get_or_init(|| authority);
    }

    pub fn write(&self, entry: &Entry) -> io::Result<()> {
        let detail = json!({ "evidence": self.evidence.put_json(entry)?, "format": VERSION });
        let (outcome, resource, detail) =
            (Some(RECORDED.into()), Some(entry.title()), Some(detail));
        let authority = self.authority.get().ok_or(io::ErrorKind::NotConnected)?;
        let event = Event { outcome, resource, detail, ..Event::new(Kind::Notice) };
        authority.event(event).map_err(io::Error::other)
    }

    /// As [`Self::write`], where the work goes on regardless.
    pub fn note(&self, entry: io::Result<Entry>) {
        if let Err(error) = entry.and_then(|entry| self.write(&entry)) {
            self.fail(&error);
        }
    }

    pub fn fail(&self, error: &io::Error) {
        self.failure.get_or_init(|| error.to_string());
    }

    pub fn step(self: &Arc<Self>, action: Action) -> Step {
        let mut steps = self.steps.lock();
        *steps = (steps.0 + 1, steps.1 + 1);
        self.note(Ok(Entry::Begin { step: steps.0, action }));
        Step { journal: self.clone(), number: steps.0 }
    }

    /// Waits for the steps to end, and fails if the recording has a hole.
    pub fn settle(&self) -> io::Result<()> {
        let waited =
            self.step_ended.wait_while_for(&mut self.steps.lock(), |it| it.1 > 0, PATIENCE);
        match self.failure.get() {
            Some(failure) => Err(io::Error::other(failure.as_str())),
            None if waited.timed_out() => Err(io::Error::other("a command's output was not read")),
            None => Ok(()),
        }
    }
}

impl Step {
    pub fn end(&self, result: io::Result<StepResult>) {
        self.journal.note(result.map(|result| Entry::End { step: self.number, result }));
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        self.journal.steps.lock().1 -= 1;
        self.journal.step_ended.notify_all();
    }
}
