//! Pages of a log, found by byte offset, so that no request costs more in a longer log.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use memchr::memmem::Finder;
use septum_audit::{Backwards, Decision, Glance, Lines, Record};
use septum_policy::text::shorten;
use septum_run::store::RunDir;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::App;
use crate::topic::Topic;

const ROWS: usize = 100;
/// A search that finds little answers after this long, and the page asks it to go on.
const AT_A_TIME: Duration = Duration::from_millis(150);
/// A row is one line. The whole record is a click away.
const ROW_BYTES: usize = 400;

/// With neither offset, the newest records.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Request {
    before: Option<u64>,
    after: Option<u64>,
    topic: Topic,
    search: String,
}

#[derive(Deserialize)]
pub struct Place {
    offset: u64,
}

/// What matched between the offsets `from` and `to`, newest first.
#[derive(Default, Serialize)]
struct Page {
    rows: Vec<Value>,
    from: u64,
    to: u64,
    /// Whether the scan reached the log's start or its end, whichever it was heading for.
    exhausted: bool,
}

/// Finds records whose row has every word, in either case.
struct Sieve {
    topic: Topic,
    words: Vec<String>,
    /// Parts of the words that would stand unchanged in the stored line. Most lines lack one, and
    /// need no parsing.
    clues: Vec<Finder<'static>>,
    lowered: Vec<u8>,
}

pub fn page(app: &App, run: &RunDir, request: Request) -> Result<Value> {
    Ok(json!(scan(&app.log_of(run)?, &request)?))
}

/// One record with all its fields.
pub fn record(app: &App, run: &RunDir, place: Place) -> Result<Value> {
    let mut lines = Lines::open(&app.log_of(run)?)?;
    lines.seek(place.offset)?;
    serde_json::from_slice(lines.next_line()?.unwrap_or_default()).context("this line is no record")
}

fn scan(log: &Path, request: &Request) -> Result<Page> {
    let (mut sieve, mut page, began) = (Sieve::new(request), Page::default(), Instant::now());
    let mut seen = 0u64;
    let mut is_full = |page: &Page| {
        seen += 1;
        page.rows.len() >= ROWS || seen.is_multiple_of(1024) && began.elapsed() > AT_A_TIME
    };
    if let Some(after) = request.after {
        let mut lines = Lines::open(log)?;
        lines.seek(after)?;
        (page.from, page.to) = (after, after);
        while !page.exhausted && !is_full(&page) {
            let line = lines.next_line()?;
            page.exhausted = line.is_none();
            let row = line.and_then(|line| sieve.row(line));
            page.add(row, page.to);
            page.to = lines.offset();
        }
        page.rows.reverse();
    } else {
        page.to = request.before.map_or_else(|| end_of_last_record(log), Ok)?;
        let mut lines = Backwards::open(log, page.to)?;
        while !page.exhausted && !is_full(&page) {
            let row = lines.next_line()?.and_then(|line| sieve.row(line));
            page.from = lines.offset();
            page.exhausted = page.from == 0;
            page.add(row, page.from);
        }
    }
    Ok(page)
}

/// A writer may be in the middle of the next.
fn end_of_last_record(log: &Path) -> Result<u64> {
    let (file, mut last) = (std::fs::File::open(log)?, [b'\n']);
    let length = file.metadata()?.len();
    file.read_at(&mut last, length.saturating_sub(1))?;
    if last == [b'\n'] {
        return Ok(length);
    }
    let mut lines = Backwards::open(log, length)?;
    lines.next_line()?;
    Ok(lines.offset())
}

impl Page {
    fn add(&mut self, row: Option<Value>, offset: u64) {
        if let Some(mut row) = row {
            row["offset"] = offset.into();
            self.rows.push(row);
        }
    }
}

impl Sieve {
    fn new(request: &Request) -> Self {
        let words: Vec<_> = request.search.split_whitespace().map(str::to_lowercase).collect();
        let is_stored_as_is = |c: char| c.is_ascii_alphanumeric() || "-_./:@".contains(c);
        let parts = words.iter().flat_map(|word| word.split(|c| !is_stored_as_is(c)));
        let clues = parts.map(|part| Finder::new(part).into_owned()).collect();
        Self { topic: request.topic, words, clues, lowered: Vec::new() }
    }

    fn row(&mut self, line: &[u8]) -> Option<Value> {
        if !self.clues.is_empty() {
            self.lowered.clear();
            self.lowered.extend(line.iter().map(u8::to_ascii_lowercase));
            self.clues.iter().try_for_each(|clue| clue.find(&self.lowered).map(drop))?;
        }
        let glance = Glance::at(line);
        if !self.topic.covers(&glance) {
            return None;
        }
        let Ok(record) = Record::parse(line) else {
            let text = "this line is not an audit record";
            return self
                .words
                .is_empty()
                .then(|| json!({ "topic": "damaged", "summary": text, "denied": true }));
        };
        let (topic, summary) = (record.topic(), record.summary());
        let decision = record.decision.map_or("", Decision::as_str);
        let rule = record.rule.as_deref().filter(|_| decision != "allow").unwrap_or_default();
        let text = format!("{decision} {topic} {summary} {rule}").to_lowercase();
        self.words.iter().all(|word| text.contains(word)).then(|| {
            json!({
                "time": record.timestamp, "decision": decision, "topic": topic,
                "summary": shorten(&summary, ROW_BYTES), "rule": shorten(rule, ROW_BYTES),
                "denied": Topic::Denied.covers(&glance),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use septum_audit::{Event, Identity, Ledger, Log, Options};

    use super::*;

    /// Follows the pages to their end, and gives the summaries in the order of the log.
    fn all(log: &Path, forwards: bool, topic: Topic, search: &str) -> Vec<String> {
        let mut request =
            Request { after: forwards.then_some(0), topic, search: search.into(), before: None };
        let mut rows = Vec::new();
        loop {
            let page = scan(log, &request).unwrap();
            let at = if forwards { rows.len() } else { 0 };
            rows.splice(
                at..at,
                page.rows.iter().rev().map(|row| row["summary"].as_str().unwrap().to_owned()),
            );
            if page.exhausted {
                return rows;
            }
            (request.before, request.after) = (Some(page.from), forwards.then_some(page.to));
        }
    }

    #[test]
    fn pages_in_either_direction_give_each_match_once() {
        let home = tempfile::tempdir().unwrap();
        let (ledger, path) = (Ledger::open(home.path()).unwrap(), home.path().join("audit.jsonl"));
        let log = Log::create(&path, Identity::default(), &ledger, Options::default()).unwrap();
        let names: Vec<_> = (0..750).map(|n| format!("Caf\u{e9}\"{n}\".test")).collect();
        for (n, name) in names.iter().enumerate() {
            let decision = Some(if n % 3 == 0 { Decision::Deny } else { Decision::Allow });
            let (capability, resource) = (Some("network.connect".into()), Some(name.clone()));
            log.append(&Event { capability, resource, decision, ..Event::default() }).unwrap();
        }
        log.finish().unwrap();
        std::fs::File::options().append(true).open(&path).unwrap().write_all(b"{\"v\":1,").unwrap();

        for forwards in [false, true] {
            assert_eq!(all(&path, forwards, Topic::All, ""), names);
            assert!(all(&path, forwards, Topic::Denied, "").iter().eq(names.iter().step_by(3)));
            assert_eq!(all(&path, forwards, Topic::Network, "DENY CAF\u{c9}\"42\""), names[42..43]);
            assert!(all(&path, forwards, Topic::Commands, "").is_empty());
            assert!(
                all(&path, forwards, Topic::All, "hash").is_empty(),
                "a field's name is no match"
            );
        }
    }
}
