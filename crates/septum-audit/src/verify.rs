//! Verification: one pass over a log, in constant memory.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::error::{During, Result};
use crate::frame::{Frame, Head};
use crate::key::{Key, PublicKey};
use crate::ledger::Anchors;
use crate::lines::Lines;
use crate::record::Record;
use crate::walk::{Step, Walk};

/// What a log is checked with.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    /// Proves each record, so a forgery is found exactly and also after the last signature.
    Secret(&'a Key),
    /// Proves the records up to the last signature.
    Public(PublicKey),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Report {
    pub status: Status,
    /// How many records were read without a fault.
    pub records: u64,
    /// The last record that a good signature covers.
    pub signed: u64,
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The run finished, and everything is signed.
    Whole,
    /// Nothing is wrong, but the writer is still going or was killed.
    Unfinished,
    Broken,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    /// The first bad record, counting lines from 1.
    pub record: u64,
    /// Where only a checkpoint shows the fault, the change lies between `record` and this one.
    pub through: u64,
    pub reason: String,
}

/// Checks the log at `path`, and that it passes through every one of `anchors`.
///
/// For a log that is still growing, gather the anchors first.
pub fn verify(path: &Path, trust: Trust, anchors: &Anchors) -> Result<Report> {
    if !path.try_exists().during("read", path)? && !anchors.is_empty() {
        let fault = Some(Fault::at(1, "the log was deleted"));
        return Ok(Report { status: Status::Broken, records: 0, signed: 0, fault });
    }
    Ok(check(&mut Walk::new(Lines::open(path)?, trust), anchors, |_| false)?.0)
}

/// Checks a file that holds the logs of one or more runs, each after the other, and stops at the
/// first that is broken. Gives each run's id with its report.
pub fn verify_export(
    path: &Path,
    trust: Trust,
    witnessed: &BTreeMap<String, Anchors>,
) -> Result<Vec<(String, Report)>> {
    let begins_run = |line: &[u8]| {
        Record::parse(line)
            .ok()
            .filter(|record| record.seq == 1)
            .map(|first| first.run_id.into_owned())
    };
    let (mut lines, mut reports, mut next) = (Lines::open(path)?, Vec::new(), Some(0));
    while let Some(offset) = next {
        lines.seek(offset)?;
        let id = lines.next_line()?.and_then(begins_run).unwrap_or_default();
        lines.seek(offset)?;
        let mut walk = Walk::new(lines, trust);
        let anchors = witnessed.get(&id).cloned().unwrap_or_default();
        let (report, following) =
            check(&mut walk, &anchors, |line| begins_run(line).is_some_and(|other| other != id))?;
        (lines, next) = (walk.lines, following.filter(|_| report.fault.is_none()));
        reports.push((id, report));
    }
    Ok(reports)
}

/// A quick look at whether the log that `anchors` speak of is still at `path`.
pub fn is_present(path: &Path, anchors: &Anchors) -> Result<bool> {
    if !path.try_exists().during("read", path)? {
        return Ok(false);
    }
    let mut lines = Lines::open(path)?;
    let first = lines.next_line()?.and_then(|line| Frame::check(line, None).ok());
    Ok(first.is_some_and(|first| {
        first.head.seq == 1 && anchors.0.iter().all(|head| head.seq > 1 || *head == first.head)
    }))
}

impl Fault {
    pub fn at(record: u64, reason: impl ToString) -> Self {
        Self { record, through: record, reason: reason.to_string() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "record {}", self.record)?;
        if self.through > self.record {
            write!(f, " or one up to record {}", self.through)?;
        }
        write!(f, ": {}", self.reason)
    }
}

/// Walks one log. If it ends where `begins_another` says so, also gives that line's offset.
fn check(
    walk: &mut Walk,
    anchors: &Anchors,
    begins_another: impl Fn(&[u8]) -> bool,
) -> Result<(Report, Option<u64>)> {
    let mut ahead = anchors.0.clone();
    ahead.sort_unstable_by(|a, b| b.cmp(a));
    let (mut records, mut anchored, mut following) = (0, 0, None);
    let cut = |ahead: &[Head], records: u64| {
        let end = ahead.first()?.seq;
        Some(Fault::at(records + 1, format!("the log was cut: it had {end} records")))
    };
    let fault = 'walk: loop {
        let offset = walk.lines.offset();
        match walk.step()? {
            None => break cut(&ahead, records).or_else(|| walk.stray_fragment()),
            Some(Step { fault: None, .. }) => {}
            Some(Step { authentic: Some(line), .. }) if begins_another(line) => {
                following = Some(offset);
                break cut(&ahead, records);
            }
            Some(Step { fault, .. }) => break fault,
        }
        let before = anchored;
        while let Some(anchor) = ahead.pop_if(|anchor| anchor.seq == walk.head.seq) {
            if anchor != walk.head {
                let reason =
                    "the log was written again: an earlier checkpoint of it differs".into();
                break 'walk Some(Fault { record: before + 1, through: anchor.seq, reason });
            }
            anchored = anchor.seq;
        }
        records += 1;
    };
    let torn = following.is_none() && !walk.lines.fragment().is_empty();
    let status = match fault {
        Some(_) => Status::Broken,
        None if walk.finished && walk.signed == records && !torn => Status::Whole,
        None => Status::Unfinished,
    };
    Ok((Report { status, records, signed: walk.signed.min(records), fault }, following))
}
