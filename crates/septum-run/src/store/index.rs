//! Finds runs by name, prefix and project without opening each.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::error::{During, Error, Result, if_present};
use super::meta::{Meta, VERSION, append_line, is_id};
use super::{Store, project_key};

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

pub(super) fn latest(store: &Store, project: &str) -> Result<Option<String>> {
    Ok(newest_first(store, 1, |entry| entry.project == project)?.pop().map(|entry| entry.id))
}

/// A name means the live run that has it, else the newest; this project's runs come first.
pub(super) fn find(store: &Store, word: &str, project: &str) -> Result<String> {
    let is_named = |entry: &Entry| entry.name.as_deref() == Some(word);
    let has_prefix = |entry: &Entry| !word.is_empty() && entry.id.starts_with(word);
    let mut fits = newest_first(store, usize::MAX, |entry| is_named(entry) || has_prefix(entry))?;
    let by_name = prefer(&mut fits, is_named);
    if by_name {
        prefer(&mut fits, |entry| entry.project == project);
        if !prefer(&mut fits, |entry| store.link_path(&entry.id, &entry.project).exists()) {
            fits.truncate(1);
        }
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

fn newest_first(store: &Store, most: usize, wanted: impl Fn(&Entry) -> bool) -> Result<Vec<Entry>> {
    let path = path(store);
    let bytes = if_present(fs::read(&path)).during("read", &path)?.unwrap_or_default();
    (bytes.rsplit(|byte| *byte == b'\n'))
        .filter_map(|line| serde_json::from_slice::<Entry>(line).ok())
        .filter(|entry| entry.v != VERSION || is_id(&entry.id) && wanted(entry))
        .take(most)
        .map(|entry| match entry.v {
            VERSION => Ok(entry),
            found => Err(Error::Version { path: path.clone(), found }),
        })
        .collect()
}

fn path(store: &Store) -> PathBuf {
    store.root().join("index.jsonl")
}
