//! How many records of each topic a log has, and when they were written.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use septum_audit::{Glance, Lines};
use serde::Serialize;

use crate::topic::Topic;

/// However long the run, its time is cut into no more slices than this.
const SLICES: i64 = 96;
/// A long log is counted over several calls, so that the page fills in as it goes.
const AT_A_TIME: Duration = Duration::from_millis(400);

/// Each line is looked at once, and nothing here grows with the log.
#[derive(Default, Serialize)]
pub struct Activity {
    counts: BTreeMap<Topic, u64>,
    /// The first record's time, and the length of a slice as a power of two, in milliseconds.
    start: Option<i64>,
    scale: u32,
    slices: Vec<Slice>,
    /// How far the log has been read, and whether that was its end.
    offset: u64,
    complete: bool,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Slice {
    records: u64,
    denied: u64,
    /// The offset after its last record.
    end: u64,
}

impl Activity {
    pub fn catch_up(&mut self, log: &Path) -> Result<()> {
        if log.metadata()?.len() < self.offset {
            *self = Self::default();
        }
        let (mut lines, began) = (Lines::open(log)?, Instant::now());
        lines.seek(self.offset)?;
        self.complete = false;
        for count in 1u64.. {
            let Some(line) = lines.next_line()? else { break };
            let slice = self.count(&Glance::at(line));
            self.offset = lines.offset();
            if let Some(slice) = slice {
                self.slices[slice].end = self.offset;
            }
            if count % 1024 == 0 && began.elapsed() > AT_A_TIME {
                return Ok(());
            }
        }
        self.complete = true;
        Ok(())
    }

    /// Gives the number of the slice that the record fell into.
    fn count(&mut self, record: &Glance) -> Option<usize> {
        for topic in Topic::ALL.into_iter().filter(|topic| topic.covers(record)) {
            *self.counts.entry(topic).or_default() += 1;
        }
        // Being read, perhaps weeks later, is not something that the run did.
        if record.capability == b"audit.read" || !Topic::All.covers(record) {
            return None;
        }
        let time =
            str::from_utf8(record.timestamp).ok()?.parse::<Timestamp>().ok()?.as_millisecond();
        let elapsed = (time - *self.start.get_or_insert(time)).max(0);
        while elapsed >> self.scale >= SLICES {
            self.scale += 1;
            self.slices = self.slices.chunks(2).map(Slice::joined).collect();
        }
        // Slices stay in the order of the log, even if the clock was set back.
        let length = self.slices.len().max((elapsed >> self.scale) as usize + 1);
        self.slices.resize(length, Slice { end: self.offset, ..Slice::default() });
        let slice = &mut self.slices[length - 1];
        slice.records += 1;
        slice.denied += u64::from(Topic::Denied.covers(record));
        Some(length - 1)
    }
}

impl Slice {
    fn joined(slices: &[Self]) -> Self {
        slices.iter().fold(Self::default(), |sum, next| Self {
            records: sum.records + next.records,
            denied: sum.denied + next.denied,
            end: next.end,
        })
    }
}
