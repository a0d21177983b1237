//! `list_files` and `search`.

use std::fmt::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use septum_policy::text::escape;
use septum_policy::{Authorize, PathSet, Verdict};
use septum_run::record::View;
use septum_run::spread;
use serde::Deserialize;

use super::pattern::Pattern;
use super::place::Place;
use super::read::TIME_LIMIT;
use crate::provenance::SHOWN;
use crate::reply::{Failure, Page, Reply};
use crate::session::{Call, Session};

/// How many files or matches a page has unless told.
const LISTED: usize = 1000;
const MATCHES: usize = 200;
/// How many files one thread searches at a time.
const BATCH: usize = 64;

#[derive(Deserialize)]
struct Selection {
    path: Option<String>,
    glob: Option<String>,
    include_ignored: Option<bool>,
}

/// How a walk ended.
struct Walked {
    top: Place,
    /// How many files the policy kept out of it.
    withheld: usize,
    late: bool,
}

/// One page of lines, and the count of those before it.
struct Lines {
    page: Page,
    text: String,
    count: usize,
}

pub fn list(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let mut lines = Lines::new(call.parse()?, LISTED);
    let walked = each_file(session, call, |place, _| lines.add(|| escape(&place.name).into()))?;
    Ok(lines.finish(walked, "files"))
}

/// Counts each file's matches on all processors, and then reads again the few that fill the page.
pub fn search(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let (pattern, mut lines) = (Pattern::of(call)?, Lines::new(call.parse()?, MATCHES));
    let (wanted, counted, began) = (lines.wanted(), AtomicUsize::new(0), Instant::now());
    let within = |limit| began.elapsed() < limit && !call.is_cancelled();
    let list = |push: &mut dyn FnMut((Place, usize), bool)| {
        let mut listed = 0usize;
        each_file(session, call, |place, withheld| {
            listed += 1;
            push((place, withheld), listed.is_multiple_of(BATCH));
            counted.load(Ordering::Relaxed) < wanted
        })
    };
    let (walked, hits) = spread(list, |files| {
        let (mut scanner, mut hits, mut left) = (pattern.scanner(), Vec::new(), wanted);
        let mut nearby = session.view.nearby();
        for (place, withheld) in files {
            let mut count = 0;
            // A link, or a file that the workload cannot read, has no lines.
            let _ = nearby.with(&place.path, View::file).and_then(|file| {
                scanner.scan(
                    file,
                    || within(TIME_LIMIT),
                    |_| {
                        count += 1;
                        count < left
                    },
                )
            });
            if count > 0 {
                counted.fetch_add(count, Ordering::Relaxed);
                hits.push((place, withheld, count));
                left -= count;
            }
            if left == 0 {
                break;
            }
        }
        hits
    });
    let mut walked = walked?;
    walked.late |= !within(TIME_LIMIT);

    let (mut scanner, mut files_read, mut escaped) = (pattern.scanner(), Vec::new(), false);
    for (place, withheld, mut count) in hits.into_iter().flatten() {
        let (before, name) = (lines.text.len(), escape(&place.name));
        let _ = session.view.file(&place.path).and_then(|file| {
            scanner.scan(
                file,
                || within(2 * TIME_LIMIT),
                |found| {
                    count -= 1;
                    let line = || {
                        escaped |= str::from_utf8(found.line).is_err();
                        format!("{name}:{found}")
                    };
                    lines.add(line) && count > 0
                },
            )
        });
        // Each file that the model gets to see is on record.
        if lines.text.len() > before {
            session.authorize(call, &place.reading(call))?;
            files_read.push(place.name);
        }
        if lines.is_full() {
            // How much further the walk got is chance.
            walked.withheld = withheld;
            break;
        }
    }
    Ok(Reply { files_read, escaped, ..lines.finish(walked, "matches") })
}

/// Visits the files that the call selects and may read, in order, while `visit` says to go on.
/// It is also told how many were withheld so far.
fn each_file(
    session: &Session,
    call: &Call,
    mut visit: impl FnMut(Place, usize) -> bool,
) -> Result<Walked, Failure> {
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
    let walked = session.view.walk(&top.path, |path: &Path, kind| {
        if call.is_cancelled() || began.elapsed() > TIME_LIMIT {
            return Err(true);
        }
        let is_dir = kind.is_dir();
        if (path.ends_with(".git") || !all && is_ignored(path, is_dir)) && path != top.path {
            return Ok(false);
        }
        let within = || path.strip_prefix(&top.path).unwrap_or(path);
        if is_dir
            || glob.as_ref().is_some_and(|glob| !glob.contains(path) && !glob.contains(within()))
        {
            return Ok(true);
        }
        let place = Place::new(path.to_owned());
        if session.asker.preview(&place.reading(call)) != Verdict::Allow {
            withheld += 1;
        } else if !visit(place, withheld) {
            return Err(false);
        }
        Ok(true)
    });
    Ok(Walked { top, withheld, late: walked == Err(true) })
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
        if self.text.len() > SHOWN - 4096 {
            self.page.limit = Some(self.count - 1 - self.page.skipped());
        }
        if self.count > self.page.skipped() && !self.is_full() {
            let _ = writeln!(self.text, "{}", line());
        }
        !self.is_full()
    }

    /// How many lines make it full at the latest.
    fn wanted(&self) -> usize {
        self.page.skipped().saturating_add(self.page.limit.unwrap_or(0).min(SHOWN) + 1)
    }

    fn is_full(&self) -> bool {
        self.count >= self.wanted()
    }

    fn finish(self, Walked { top, withheld, late }: Walked, name: &'static str) -> Reply {
        let (mut reply, more) = (Reply::from(format!("files:{}", top.name)), self.is_full());
        reply.facts.extend((withheld > 0).then(|| ("files_withheld_by_policy", withheld.into())));
        reply.facts.extend(late.then(|| ("stopped_at_time_limit", true.into())));
        reply.fact("count", self.text.lines().count()).part(name, self.text).next(more, self.page)
    }
}
