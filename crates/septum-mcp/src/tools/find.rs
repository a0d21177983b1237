//! `list_files` and `search`.

use std::fmt::Write;
use std::io::{self, BufRead, Read};
use std::path::Path;
use std::time::Instant;

use regex::bytes::{Regex, RegexBuilder};
use rustix::fs::FileType;
use septum_policy::text::{decode, escape};
use septum_policy::{Authorize, PathSet, Verdict};
use serde::Deserialize;

use super::place::Place;
use super::read::TIME_LIMIT;
use super::text;
use crate::reply::{Failure, Page, Reply};
use crate::session::{Call, Session};

/// How many files or matches a page has unless told.
const LISTED: usize = 1000;
const MATCHES: usize = 200;
/// How much of a line is shown on each side of a match.
const AROUND: usize = 200;
/// A file is searched in pieces of whole lines, of about this size.
const PIECE: u64 = 1 << 20;

#[derive(Deserialize)]
struct Selection {
    path: Option<String>,
    glob: Option<String>,
    include_ignored: Option<bool>,
}

#[derive(Deserialize)]
struct Pattern {
    pattern: String,
    literal: Option<bool>,
}

/// One page of lines, and the count of those before it.
struct Lines {
    page: Page,
    text: String,
    count: usize,
}

pub fn list(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let mut lines = Lines::new(call.parse()?, LISTED);
    let reply = each_file(session, call, |place| lines.add(|| escape(&place.name).into()))?;
    Ok(lines.finish(reply, "files"))
}

pub fn search(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let Pattern { pattern, literal } = call.parse()?;
    let pattern = if literal == Some(true) { regex::escape(&pattern) } else { pattern };
    let regex = RegexBuilder::new(&pattern).multi_line(true).crlf(true).build();
    let regex = regex.map_err(|error| {
        Failure::new(format!("{error}\nSet literal to search for the text as it is."))
    })?;
    let (mut lines, mut shown, began) =
        (Lines::new(call.parse()?, MATCHES), Vec::new(), Instant::now());
    let go_on = || began.elapsed() < TIME_LIMIT && !call.is_cancelled();
    let reply = each_file(session, call, |place| {
        let before = lines.text.len();
        // A link, or a file that the workload cannot read, has no lines.
        let _ = session
            .view
            .file(&place.path)
            .and_then(|file| scan(file, &regex, place, &mut lines, go_on));
        shown.extend((lines.text.len() > before).then(|| Place::new(place.path.clone())));
        !lines.is_full()
    })?;
    // Each file that the model gets to see is on record.
    shown.iter().try_for_each(|place| session.authorize(call, &place.reading(call)))?;
    let files_read = shown.into_iter().map(|place| place.name).collect();
    Ok(Reply { files_read, ..lines.finish(reply, "matches") })
}

/// Visits the files that the call selects and may read, in order, while `visit` says to go on.
fn each_file(
    session: &Session,
    call: &Call,
    mut visit: impl FnMut(&Place) -> bool,
) -> Result<Reply, Failure> {
    let Selection { path, glob, include_ignored } = call.parse()?;
    let glob = glob
        .filter(|glob| !glob.is_empty())
        .map(|glob| glob.parse().map(|it| PathSet(vec![it])))
        .transpose()?;
    let top = Place::to_read(session, call, path.as_deref().unwrap_or_default())?;
    session.view.stat(&top.path).map_err(top.failed("list"))?;
    let (is_ignored, began, mut withheld) = (session.view.ignored(), Instant::now(), 0);
    // Whoever names an ignored directory wants what is in it.
    let all = include_ignored == Some(true) || top.name != "." && is_ignored(&top.path, true);
    let walked = session.view.walk(&top.path, |path: &Path, stat| {
        if call.is_cancelled() || began.elapsed() > TIME_LIMIT {
            return Err(true);
        }
        let is_dir = FileType::from_raw_mode(stat.st_mode).is_dir();
        if path != top.path && (path.ends_with(".git") || !all && is_ignored(path, is_dir)) {
            return Ok(false);
        }
        let within = path.strip_prefix(&top.path).unwrap_or(path);
        if is_dir
            || glob.as_ref().is_some_and(|glob| !glob.contains(path) && !glob.contains(within))
        {
            return Ok(true);
        }
        let place = Place::new(path.to_owned());
        match session.asker.preview(&place.reading(call)) {
            Verdict::Allow if !visit(&place) => return Err(false),
            Verdict::Allow => {}
            Verdict::Ask | Verdict::Deny => withheld += 1,
        }
        Ok(true)
    });
    let mut reply = Reply::from(format!("files:{}", top.name));
    reply.facts.extend((withheld > 0).then(|| ("files_withheld_by_policy", withheld.into())));
    let late = walked == Err(true) || began.elapsed() > TIME_LIMIT;
    reply.facts.extend(late.then(|| ("stopped_at_time_limit", true.into())));
    Ok(reply)
}

fn scan(
    file: impl Read,
    regex: &Regex,
    place: &Place,
    lines: &mut Lines,
    go_on: impl Fn() -> bool,
) -> io::Result<()> {
    let ((mut reader, _), mut piece, mut number) = (text::open(file)?, Vec::new(), 1);
    let breaks = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count();
    if text::is_binary(reader.fill_buf()?) {
        return Ok(());
    }
    while go_on() && reader.by_ref().take(PIECE).read_to_end(&mut piece)? > 0 {
        reader.by_ref().take(text::WHOLE).read_until(b'\n', &mut piece)?;
        let mut done = 0;
        while let Some(found) = (done < piece.len()).then(|| regex.find_at(&piece, done)).flatten()
        {
            let at = found.start();
            let start = memchr::memrchr(b'\n', &piece[..at]).map_or(0, |at| at + 1);
            let end = memchr::memchr(b'\n', &piece[at..]).map_or(piece.len(), |length| at + length);
            if start == piece.len() {
                break;
            }
            number += breaks(&piece[done..start]);
            let (from, to) = (start.max(at.saturating_sub(AROUND)), end.min(at + 2 * AROUND));
            let dots = |cut| if cut { "…" } else { "" };
            let line = || {
                let text = decode(piece[from..to].strip_suffix(b"\r").unwrap_or(&piece[from..to]));
                format!(
                    "{}:{number}:{}{text}{}",
                    escape(&place.name),
                    dots(from > start),
                    dots(to < end)
                )
            };
            if !lines.add(line) {
                return Ok(());
            }
            done = piece.len().min(end + 1);
            number += breaks(&piece[end..done]);
        }
        number += breaks(&piece[done..]);
        piece.clear();
    }
    Ok(())
}

impl Lines {
    fn new(page: Page, usual: usize) -> Self {
        Self {
            page: Page { limit: page.limit.or(Some(usual)), ..page },
            text: String::new(),
            count: 0,
        }
    }

    /// Says whether to go on. One line past the page shows that there is more.
    fn add(&mut self, line: impl FnOnce() -> String) -> bool {
        self.count += 1;
        // A page ends early rather than have its middle left out.
        if self.text.len() > crate::provenance::SHOWN - 4096 {
            self.page.limit = Some(self.count - 1 - self.page.skipped());
        }
        if self.count > self.page.skipped() && !self.is_full() {
            let _ = writeln!(self.text, "{}", line());
        }
        !self.is_full()
    }

    fn is_full(&self) -> bool {
        self.count > self.page.skipped().saturating_add(self.page.limit.unwrap_or(0))
    }

    fn finish(self, reply: Reply, name: &'static str) -> Reply {
        let more = self.is_full();
        reply.fact("count", self.text.lines().count()).part(name, self.text).next(more, self.page)
    }
}
