//! Verification: one pass over a log, in constant memory.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::error::{During, Result};
use crate::frame::{Frame, Head, Seal};
use crate::key::{Key, PublicKey};
use crate::ledger::Anchors;
use crate::lines::Lines;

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
    let mut walk = match trust {
        Trust::Secret(key) => Walk::new(path, Some(key), key.public())?,
        Trust::Public(public) => Walk::new(path, None, public)?,
    };
    let mut ahead = anchors.0.clone();
    ahead.sort_unstable_by(|a, b| b.cmp(a));
    let (mut records, mut anchored) = (0, 0);
    let fault = 'walk: loop {
        let Some(step) = walk.step()? else {
            let cut = ahead.first().map(|end| {
                Fault::at(records + 1, format!("the log was cut: it had {} records", end.seq))
            });
            break cut.or_else(|| walk.stray_fragment());
        };
        if step.fault.is_some() {
            break step.fault;
        }
        let before = anchored;
        while let Some(anchor) = ahead.pop_if(|anchor| anchor.seq == walk.head.seq) {
            if anchor != walk.head {
                let reason = "the log was written again and signed with the key".into();
                break 'walk Some(Fault { record: before + 1, through: anchor.seq, reason });
            }
            anchored = anchor.seq;
        }
        records += 1;
    };
    let status = match fault {
        Some(_) => Status::Broken,
        None if walk.finished && walk.signed == records && walk.lines.fragment().is_empty() => {
            Status::Whole
        }
        None => Status::Unfinished,
    };
    Ok(Report { status, records, signed: walk.signed, fault })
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

/// Goes through a chain, checking each line against the one before.
pub(crate) struct Walk<'a> {
    lines: Lines,
    key: Option<&'a Key>,
    public: PublicKey,
    number: u64,
    head: Head,
    signed: u64,
    finished: bool,
}

pub(crate) struct Step<'a> {
    /// The line, if it is sound taken by itself.
    pub authentic: Option<&'a [u8]>,
    pub fault: Option<Fault>,
}

impl<'a> Walk<'a> {
    pub fn new(path: &Path, key: Option<&'a Key>, public: PublicKey) -> Result<Self> {
        let lines = Lines::open(path)?;
        Ok(Self { lines, key, public, number: 0, head: Head::START, signed: 0, finished: false })
    }

    pub fn step(&mut self) -> Result<Option<Step<'_>>> {
        let Some(line) = self.lines.next_line()? else { return Ok(None) };
        self.number += 1;
        let number = self.number;
        let frame = match Frame::check(line, self.key) {
            Ok(frame) => frame,
            Err(flaw) => {
                return Ok(Some(Step { authentic: None, fault: Some(Fault::at(number, flaw)) }));
            }
        };
        let before = std::mem::replace(&mut self.head, frame.head);
        let fault = if frame.head.seq != before.seq + 1 {
            let found = frame.head.seq;
            let reason =
                format!("record {found} is in its place: one was removed, moved or inserted");
            Some(Fault::at(number, reason))
        } else if *frame.prev != before.hash {
            // Without the secret key, the record before may be a forgery with a fitting hash.
            let suspect =
                if self.key.is_some() { number } else { (number - 1).max(self.signed + 1) };
            Some(Fault { record: suspect, through: number, reason: "the chain breaks here".into() })
        } else if frame.signature.is_some_and(|text| !self.public.signed(&frame.head.hash, text)) {
            let record = if self.key.is_some() { number } else { self.signed + 1 };
            Some(Fault {
                record,
                through: number,
                reason: "it was not signed with this key".into(),
            })
        } else {
            if frame.seal != Seal::None {
                self.signed = number;
            }
            self.finished |= frame.seal == Seal::Final;
            None
        };
        Ok(Some(Step { authentic: Some(line), fault }))
    }

    /// A killed writer may leave the start of the next line, and nothing else.
    pub fn stray_fragment(&self) -> Option<Fault> {
        let fragment = self.lines.fragment();
        let complete = serde_json::from_slice::<serde::de::IgnoredAny>(fragment).is_ok();
        let torn = self.head.could_precede(fragment)
            && (!complete || Frame::check(fragment, self.key).is_ok());
        (!torn).then(|| Fault::at(self.number + 1, "it is not an audit record"))
    }
}
