//! Finds runs by name, prefix and project without opening each.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use memchr::memmem::Finder;
use septum_audit::Backwards;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::{During, Error, Result};
use super::meta::{Meta, VERSION, append_line, is_id};
use super::{RunDir, Store, project_key};

#[derive(Serialize, Deserialize)]
struct Entry {
    v: u64,
    id: String,
    project: String,
    name: Option<String>,
}

pub(super) fn add(store: &Store, meta: &Meta) -> Result<()> {
    let (id, name) = (meta.id.clone(), meta.name.clone());
    let entry = Entry { v: VERSION, id, project: project_key(&meta.project), name };
    let path = path(store);
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
    file.and_then(|file| append_line(&file, &entry)).during("write", &path)
}

/// A run that failed to start counts only where there is no other.
pub(super) fn latest(store: &Store, project: &str) -> Result<Option<String>> {
    let mut latest = None;
    newest_first(store, Some(project), |id| {
        let failed = RunDir::load(store, &id)?.is_some_and(|run| run.failed_to_start());
        if !failed || latest.is_none() {
            latest = Some(id);
        }
        Ok(failed)
    })?;
    Ok(latest)
}

/// Gives `take` the id of each run, or each of one project, for as long as it answers true.
pub(super) fn newest_first(
    store: &Store,
    project: Option<&str>,
    mut take: impl FnMut(String) -> Result<bool>,
) -> Result<()> {
    scan(store, project.unwrap_or_default(), |entry| match project {
        Some(project) if entry.project != project => Ok(true),
        _ => take(entry.id),
    })
}

/// A name means the live run that has it, else this project's newest, else any project's.
pub(super) fn find(store: &Store, word: &str, project: &str) -> Result<String> {
    let is_named = |entry: &Entry| entry.name.as_deref() == Some(word);
    let has_prefix = |entry: &Entry| !word.is_empty() && entry.id.starts_with(word);
    let mut fits = Vec::new();
    scan(store, word, |entry| {
        fits.extend(Some(entry).filter(|entry| is_named(entry) || has_prefix(entry)));
        Ok(true)
    })?;
    if prefer(&mut fits, is_named) {
        let live = store.live()?;
        prefer(&mut fits, |entry| live.iter().any(|run| run.id() == entry.id));
        prefer(&mut fits, |entry| entry.project == project);
        fits.truncate(1);
    } else {
        prefer(&mut fits, |entry| store.run_path(&entry.id).exists());
    }
    let mut ids: Vec<_> = fits.into_iter().map(|entry| entry.id).take(5).collect();
    match ids.len() {
        0 => Err(Error::Unknown(word.to_owned())),
        1 => Ok(ids.remove(0)),
        _ => Err(Error::Ambiguous { word: word.to_owned(), ids }),
    }
}

/// Keeps only the entries that are `better`, if there are any.
fn prefer(entries: &mut Vec<Entry>, better: impl Fn(&Entry) -> bool) -> bool {
    let any = entries.iter().any(&better);
    entries.retain(|entry| !any || better(entry));
    any
}

/// Goes back through the entries for as long as `take` answers true. It parses only those with a
/// field that starts with `start`.
fn scan(store: &Store, start: &str, mut take: impl FnMut(Entry) -> Result<bool>) -> Result<()> {
    let path = path(store);
    if !path.try_exists().during("read", &path)? {
        return Ok(());
    }
    let quoted = Value::from(start).to_string();
    let finder = Finder::new(&quoted[..quoted.len() - 1]);
    let mut lines = Backwards::open(&path, u64::MAX)?;
    while let Some(line) = lines.next_line()? {
        let entry = finder.find(line).and_then(|_| serde_json::from_slice::<Entry>(line).ok());
        let Some(entry) = entry else { continue };
        if entry.v != VERSION {
            return Err(Error::Version { path, found: entry.v });
        }
        if is_id(&entry.id) && !take(entry)? {
            break;
        }
    }
    Ok(())
}

fn path(store: &Store) -> PathBuf {
    store.root().join("index.jsonl")
}
