//! Reads a recording back from its audit log.

use std::io;
use std::time::Duration;

use jiff::Timestamp;
use septum_audit::{Lines, Record, Status};
use septum_policy::Capability;
use serde::Deserialize;

use crate::authority::{Answer, LeaseTerms};
use crate::error::{At, Error, Result};
use crate::record::evidence::Evidence;
use crate::record::format::{
    Action, Change, Entry, Exchange, RECORDED, Start, StepResult, VERSION,
};
use crate::store::RunDir;

#[derive(Default)]
pub struct Script {
    pub start: Option<Box<Start>>,
    /// `Some` if the run served tools, with the server that it wrapped.
    pub server: Option<Option<Vec<String>>>,
    /// In order, each with its time.
    pub cues: Vec<(Timestamp, Cue)>,
    /// Step 1 is first. One that could not start has no result.
    pub steps: Vec<Step>,
    pub exchanges: Vec<Exchange>,
    pub changes: Option<Vec<Change>>,
    /// The gate changed the host's files before the end.
    pub has_applied: bool,
}

pub struct Step {
    pub action: Action,
    pub result: Option<StepResult>,
    pub took: Duration,
    began: Timestamp,
}

/// What came from outside the box, or was awaited there. Steps count from 1.
pub enum Cue {
    Begin(usize),
    End(usize),
    Grant(LeaseTerms),
    /// Also for a lease that expired: a replay leaves out the pauses.
    Revoke(Capability, String),
    Answer(Capability, String, Answer),
}

impl Script {
    pub fn read(run: &RunDir, evidence: &Evidence) -> Result<Self> {
        let refusal = |why: &str| Error::Refused(format!("cannot replay run {}: {why}", run.id()));
        if run.state().is_live() {
            return Err(refusal("it has not ended yet"));
        }
        let store = run.store();
        let report = store.verify(run.id(), &store.ledger()?.read()?, None)?;
        if let Some(fault) = report.fault.filter(|_| report.status == Status::Broken) {
            return Err(refusal(&format!("its audit log does not verify: {fault}")));
        }
        run.record_read("replay")?;

        let (mut script, mut lines) = (Self::default(), Lines::open(&run.log_path())?);
        while let Some(line) = lines.next_line()? {
            let record = Record::parse(line).map_err(io::Error::other);
            record
                .and_then(|record| script.take(&record, evidence))
                .during("read the recording")?;
        }
        if script.start.is_none() {
            return Err(refusal("it was not recorded. Give --record to `run`, `start` or `mcp`"));
        }
        if script.changes.is_none() {
            return Err(refusal("its recording is incomplete"));
        }
        script.exchanges.sort_by_key(|exchange| exchange.number);
        script.cues.sort_by_key(|(at, _)| *at);
        Ok(script)
    }

    fn take(&mut self, record: &Record, evidence: &Evidence) -> io::Result<()> {
        // The clock may have been set back, and the log's order is the true one.
        let ordered = self.cues.iter().rev().find(|(_, cue)| !matches!(cue, Cue::Revoke(..)));
        let at = ordered.map_or(record.timestamp, |(last, _)| record.timestamp.max(*last));
        match (&*record.event, record.outcome.as_deref()) {
            ("notice", Some(RECORDED)) => {
                let detail = record.detail();
                let version = &detail["format"];
                if !matches!(version.as_u64(), Some(1..=VERSION)) {
                    return Err(io::Error::other(format!(
                        "it has format {version}, and this Septum reads up to {VERSION}"
                    )));
                }
                self.enter(
                    at,
                    evidence.read_json(detail["evidence"].as_str().unwrap_or_default())?,
                );
            }
            ("lease" | "approval", Some(outcome)) => drop(self.intervene(at, record, outcome)),
            ("step", _) => self.has_applied |= record.detail()["applied"].as_u64() > Some(0),
            _ => {}
        }
        Ok(())
    }

    fn enter(&mut self, at: Timestamp, entry: Entry) {
        match entry {
            Entry::Start(start) => self.start = Some(start),
            Entry::Server { wrap } => self.server = Some(wrap),
            Entry::Begin { step, action } => {
                self.steps.push(Step { action, result: None, took: Duration::ZERO, began: at });
                self.cues.push((at, Cue::Begin(step)));
            }
            Entry::End { step: number, result } => {
                if let Some(step) = self.steps.get_mut(number - 1) {
                    (step.result, step.took) = (Some(result), between(step.began, at));
                    self.cues.push((at, Cue::End(number)));
                }
            }
            Entry::Http(exchange) => self.exchanges.push(exchange),
            Entry::Finish { changes } => self.changes = Some(changes),
        }
    }

    /// What a person granted, revoked or answered.
    fn intervene(&mut self, at: Timestamp, record: &Record, outcome: &str) -> Option<()> {
        let capability: Capability = record.capability.as_ref()?.parse().ok()?;
        let (resource, detail) = (record.resource.clone()?, record.detail());
        let cue = match (outcome, detail["by"].as_str()) {
            ("approved", _) => Cue::Answer(capability, resource, Answer::Once),
            ("denied", _) => Cue::Answer(capability, resource, Answer::No),
            ("revoked", Some("person" | "tenant")) => Cue::Revoke(capability, resource),
            ("granted", Some("approval")) => {
                let asked = self.cues.iter_mut().rev().find_map(|(_, cue)| match cue {
                    Cue::Answer(_, asked, answer) if *asked == resource => Some(answer),
                    _ => None,
                });
                return asked.map(|answer| *answer = Answer::ForTheRun);
            }
            ("granted", Some(by @ ("person" | "petition"))) => {
                let expires = Timestamp::deserialize(&detail["expires"]).ok();
                self.cues
                    .extend(expires.map(|end| (end, Cue::Revoke(capability, resource.clone()))));
                // The answer to a petition grants its lease again.
                let operations =
                    Vec::deserialize(&detail["operations"]).ok().filter(|_| by == "person")?;
                let uses = detail["uses"].as_u64();
                Cue::Grant(LeaseTerms { capability, resource, operations, duration: None, uses })
            }
            _ => return None,
        };
        self.cues.push((at, cue));
        Some(())
    }
}

pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}
