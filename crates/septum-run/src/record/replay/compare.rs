//! Finds the first difference between a recording and its replay.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, Read};

use serde::Serialize;

use super::Noise;
use super::perform::Redone;
use crate::record::evidence::Evidence;
use crate::record::format::{Change, Content, Origin, StepResult};
use crate::record::tape::Progress;

/// A longer line is compared in pieces.
const LONGEST_LINE: u64 = 1 << 20;
/// How much of a line is shown, in bytes.
const SHOWN: usize = 160;

#[derive(Debug, Default, Serialize)]
pub struct Difference {
    /// The command or tool call, counting from 1. `None` for what is compared at the end.
    pub step: Option<usize>,
    pub action: Option<String>,
    /// `exit status`, `changes`, `requests`, or an output's name such as `stdout`.
    pub what: String,
    pub path: Option<String>,
    pub line: Option<usize>,
    pub recorded: String,
    pub replayed: String,
}

pub struct Judge<'a> {
    noise: &'a Noise,
    evidence: &'a Evidence,
    ignored: BTreeSet<&'a str>,
    notes: Vec<String>,
}

impl<'a> Judge<'a> {
    pub fn new(noise: &'a Noise, evidence: &'a Evidence) -> Self {
        Self { noise, evidence, ignored: BTreeSet::new(), notes: Vec::new() }
    }

    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    pub fn notes(self) -> Vec<String> {
        let ignored = self.ignored.iter().map(|kind| format!("ignored a difference in {kind}"));
        ignored.chain(self.notes).collect()
    }

    pub fn step(
        &mut self,
        recorded: &StepResult,
        mut redone: Redone,
    ) -> io::Result<Option<Difference>> {
        if let Some(status) = redone.status.filter(|status| *status != recorded.status) {
            return Ok(Some(Difference::new("exit status", recorded.status, status)));
        }
        let names: BTreeSet<String> =
            recorded.outputs.keys().chain(redone.outputs.keys()).cloned().collect();
        // Backwards, so that standard output comes before standard error.
        for name in names.into_iter().rev() {
            let then: Box<dyn BufRead> = match recorded.outputs.get(&name) {
                Some(digest) => Box::new(self.evidence.open(digest)?),
                None => Box::new(io::empty()),
            };
            let now = redone.outputs.remove(&name).unwrap_or_else(|| Box::new(io::empty()));
            if let Some(difference) = self.text(then, now, recorded.cut_short)? {
                return Ok(Some(Difference { what: name, ..difference }));
            }
        }
        let hung = redone.status.is_none() && !recorded.cut_short;
        Ok(hung.then(|| Difference::new("exit status", recorded.status, "it did not end")))
    }

    pub fn changes(
        &mut self,
        then: &[Change],
        now: &[Change],
        kept: &Evidence,
    ) -> io::Result<Option<Difference>> {
        let mut paths = BTreeMap::<_, [Option<&Change>; 2]>::new();
        for (side, changes) in [then, now].into_iter().enumerate() {
            changes.iter().for_each(|it| paths.entry(&it.path).or_default()[side] = Some(it));
        }
        for (path, sides) in paths {
            let [then, now] = sides.map(|side| side.map(|change| &change.now));
            let is_the_hosts =
                matches!(sides, [Some(change), None] if change.origin == Origin::Host);
            if then == now || is_the_hosts {
                continue;
            }
            let ignored = sides.iter().flatten().all(|change| change.ignored);
            if let Some(kind) = self.noise.in_file(&path.path(), ignored) {
                self.ignored.insert(kind);
                continue;
            }
            let mut difference = Some(Difference::new("", describe(then), describe(now)));
            if let [Some(Some((Content::File(then), mode))), Some(Some((Content::File(now), same)))] =
                [then, now]
                && mode == same
                && let (Ok(then), Ok(now)) = (self.evidence.open(then), kept.open(now))
            {
                difference = self.text(then, now, false)?;
            }
            if let Some(difference) = difference {
                return Ok(Some(Difference {
                    what: "changes".into(),
                    path: Some(path.lossy()),
                    ..difference
                }));
            }
        }
        Ok(None)
    }

    /// Requests that differ count only when all must be exact: they carry times and session ids,
    /// and what matters in their answers shows in the output.
    pub fn requests(&mut self, progress: &Progress, finished: bool) -> Option<Difference> {
        let unused = progress
            .unused
            .iter()
            .filter(|_| finished)
            .map(|it| format!("{} {}", it.method, it.url));
        let kinds = [
            ("is not in the recording, and got a 502", progress.missing.clone()),
            ("had another body than in the recording", progress.other_body.clone()),
            ("was not requested again", unused.collect()),
        ];
        for (fate, requests) in kinds {
            let Some(first) = requests.first() else { continue };
            if self.noise.exact && finished {
                return Some(Difference::new("requests", first, format!("it {fate}")));
            }
            let more = if requests.len() > 1 {
                format!(" (as did {} more)", requests.len() - 1)
            } else {
                "".into()
            };
            self.note(format!("{first} {fate}{more}"));
        }
        None
    }

    /// With `open_ended`, the replay may go on past the end of the recording.
    fn text(
        &mut self,
        mut then: impl BufRead,
        mut now: impl BufRead,
        open_ended: bool,
    ) -> io::Result<Option<Difference>> {
        let (mut old, mut new, mut number) = (Vec::new(), Vec::new(), 1);
        loop {
            number += self.next_line(&mut then, &mut old)?;
            self.next_line(&mut now, &mut new)?;
            let is_last = !old.ends_with(b"\n") && (old.len() as u64) < LONGEST_LINE;
            if is_last && (old == new || open_ended && new.starts_with(&old)) {
                return Ok(None);
            }
            if old != new {
                let Some(kinds) = self.noise.between(&old, &new) else {
                    let from = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
                    let [old, new] = [&old, &new].map(|line| excerpt(line, from));
                    return Ok(Some(Difference {
                        line: Some(number),
                        ..Difference::new("", old, new)
                    }));
                };
                self.ignored.extend(kinds);
            }
            number += usize::from(old.ends_with(b"\n"));
        }
    }

    /// Says how many lines of noise it passed over.
    fn next_line(&mut self, text: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<usize> {
        let mut passed = 0;
        loop {
            line.clear();
            let length = text.take(LONGEST_LINE).read_until(b'\n', line)?;
            let Some(kind) = self.noise.is_line(line).filter(|_| length > 0) else {
                return Ok(passed);
            };
            self.ignored.insert(kind);
            passed += 1;
        }
    }
}

impl Difference {
    fn new(what: &str, recorded: impl ToString, replayed: impl ToString) -> Self {
        let (recorded, replayed) = (recorded.to_string(), replayed.to_string());
        Self { what: what.into(), recorded, replayed, ..Self::default() }
    }
}

fn describe(change: Option<&Option<(Content, u32)>>) -> String {
    match change {
        None => "not changed".into(),
        Some(None) => "deleted".into(),
        Some(Some((Content::File(digest), mode))) => {
            format!("a file of mode {mode:o}, SHA-256 {digest}")
        }
        Some(Some((Content::Link(target), _))) => format!("a link to {}", target.lossy()),
        Some(Some((Content::Directory, mode))) => format!("a directory of mode {mode:o}"),
        Some(Some((Content::Fifo, mode))) => format!("a FIFO of mode {mode:o}"),
        Some(Some((Content::Unreadable, mode))) => format!("an unreadable file of mode {mode:o}"),
    }
}

/// The part of a line around byte `at`.
fn excerpt(line: &[u8], at: usize) -> String {
    if line.is_empty() {
        return "(nothing more)".into();
    }
    let start = at.saturating_sub(SHOWN / 2);
    let end = line.len().min(start + SHOWN);
    let part = &line[start..end];
    // A line's end is shown only where it is the difference.
    let part = part.strip_suffix(b"\n").filter(|_| at + 1 < line.len()).unwrap_or(part);
    let dots = |cut| if cut { "…" } else { "" };
    format!("{}{}{}", dots(start > 0), septum_policy::text::decode(part), dots(end < line.len()))
}
