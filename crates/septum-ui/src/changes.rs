//! A run's changes: the list, each file's patch, and apply, discard and undo.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use anyhow::Result;
use septum_policy::text::decode;
use septum_run::review::{Action, Changes, Entry, Line, Look, OnConflict, State};
use septum_run::store::RunDir;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::App;

/// A long patch comes in parts of this many lines.
const PATCH_LINES: usize = 1000;
const LINE_BYTES: usize = 4 << 10;

#[derive(Deserialize)]
pub struct Listing {
    most: usize,
    /// List each ignored file and each of git's, not a line for their directory.
    unfolded: bool,
}

#[derive(Deserialize)]
pub struct Part {
    key: Key,
    /// How many of the patch's lines the page has already.
    skip: usize,
}

#[derive(Deserialize)]
pub struct Order {
    action: Verb,
    /// Empty for all.
    keys: Vec<Key>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Apply,
    Discard,
    Undo,
}

/// A path's bytes in hexadecimal. The name that is shown is escaped, and two files may share it.
#[derive(Deserialize)]
struct Key(#[serde(with = "hex")] Vec<u8>);

pub fn list(_: &App, run: &RunDir, listing: Listing) -> Result<Value> {
    let changes = Changes::of(run)?;
    let review = changes.review(&[])?;
    let tally = |state| (state, review.entries().iter().filter(|it| it.state == state).count());
    let states = [State::Held, State::Applied, State::Undone, State::Discarded].map(tally);
    let listed =
        || review.entries().iter().filter(|it| listing.unfolded || it.folded_into.is_none());
    let name = |path: &PathBuf| decode(path.as_os_str().as_bytes()).into_owned();
    let describe = |entry: &Entry| {
        json!({
            "key": hex::encode(entry.path.as_os_str().as_bytes()), "path": name(&entry.path),
            "from": entry.from.as_ref().map(name), "change": entry.change, "state": entry.state,
            "concern": entry.held.as_ref().filter(|_| entry.alone), "lines": review.lines(entry),
        })
    };
    let folds = if listing.unfolded { Vec::new() } else { review.folds() };
    Ok(json!({
        "files": listed().take(listing.most).map(describe).collect::<Vec<_>>(),
        "total": listed().count(),
        "concerns": review.entries().iter().filter(|entry| entry.alone).count(),
        "folds": folds.iter().take(listing.most).map(ToString::to_string).collect::<Vec<_>>(),
        "states": states,
        "reason": review.reason,
        "undoes_own_edits": !run.state().is_live() && changes.undo_needs_consent()?,
    }))
}

pub fn patch(_: &App, run: &RunDir, part: Part) -> Result<Value> {
    let (changes, path) = (Changes::of(run)?, part.key.path());
    let mut review = changes.review(&[])?;
    review.narrow(|name| name == path);
    let (mut lines, mut total) = (Vec::new(), 0);
    review.patch(Look { unfolded: true, for_reading: true }, &mut |kind, line| {
        let kind = match kind {
            Line::Warning => return Ok(()),
            // The list has said which file this is. Its mode matters: it may be a link or a program.
            Line::Header if !is_about_mode(line) => return Ok(()),
            Line::Header | Line::Comment => "note",
            Line::Range => "range",
            Line::Context => "same",
            Line::Added => "plus",
            Line::Removed => "minus",
        };
        if (part.skip..part.skip.saturating_add(PATCH_LINES)).contains(&total) {
            lines.push((kind, shown(line)));
        }
        total += 1;
        Ok(())
    })?;
    Ok(json!({ "lines": lines, "total": total }))
}

/// Never overwrites an edit made on the host, nor overrules a denial: `--force` is for a terminal.
pub fn act(_: &App, run: &RunDir, order: Order) -> Result<Value> {
    let action = match order.action {
        Verb::Apply => Action::Apply,
        Verb::Discard => Action::Discard,
        Verb::Undo => Action::Undo,
    };
    let project = run.meta().project;
    let paths: Vec<_> = order.keys.into_iter().map(|key| project.join(key.path())).collect();
    let done = Changes::of(run)?.act(action, &paths, OnConflict::default())?;
    Ok(
        json!({ "did": done.action.past(), "changed": done.changed, "remarks": done.outcome.remarks }),
    )
}

impl Key {
    fn path(self) -> PathBuf {
        OsString::from_vec(self.0).into()
    }
}

fn is_about_mode(header: &[u8]) -> bool {
    let starts = |start: &&str| header.starts_with(start.as_bytes());
    ["old mode", "new mode", "new file mode"].iter().any(starts)
        && header != b"new file mode 100644"
}

fn shown(line: &[u8]) -> String {
    let (kept, rest) = line.split_at(line.len().min(LINE_BYTES));
    let text = decode(kept).replace('\t', "    ").replace('\r', "\u{240d}");
    match rest.len() {
        0 => text,
        more => format!("{text}… ({more} more bytes: see `septum diff`)"),
    }
}
