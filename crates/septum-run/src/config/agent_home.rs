//! The files that an agent finds in the box's home, and the login that it leaves there.
//!
//! The host's own state directory is only read, and only for instructions and listed settings.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use septum_policy::{Policy, Settings};
use serde_json::Value;

use super::{Error, disk};
use crate::store::Store;

const MAX_INSTRUCTIONS: usize = 500;
const MAX_DEPTH: usize = 4;

/// A file for the box's home. What the project's earlier runs kept at that path goes over it.
pub struct Seed {
    /// Relative to the home.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

/// Instructions, settings and the shared login. Costs nothing for a policy without them.
pub fn seeds(policy: &Policy, store: &Store, home: &Path) -> Result<Vec<Seed>, Error> {
    let mut seeds = Vec::new();
    for path in &policy.agent.instructions {
        instructions(home, path, MAX_DEPTH, &mut seeds);
    }
    for (path, wanted) in &policy.agent.settings {
        let unfit = || Error::Unfit { path: path.clone(), fault: "cannot hold these settings" };
        seeds.push(Seed {
            path: path.clone(),
            bytes: settings(&home.join(path), wanted).ok_or_else(unfit)?.into(),
        });
    }
    for path in &policy.state.shared {
        let kept = login(store, path);
        match fs::read(&kept).map_err(Error::io("read", &kept)) {
            Err(error) if error.is_absent() => {}
            bytes => seeds.push(Seed { path: path.clone(), bytes: bytes? }),
        }
    }
    Ok(seeds)
}

/// Moves each shared file that the run wrote from `written`, the upper layer of its home, to where
/// every project finds it. Call it once the box is dead, and before the project's state is kept.
pub fn keep_logins(policy: &Policy, store: &Store, written: &Path) -> Result<(), Error> {
    for path in &policy.state.shared {
        let (new, kept) = (written.join(path), login(store, path));
        let mut parents =
            path.ancestors().skip(1).map(|parent| fs::symlink_metadata(written.join(parent)));
        if !parents.all(|parent| parent.is_ok_and(|parent| parent.is_dir())) {
            continue;
        }
        match fs::symlink_metadata(&new) {
            Ok(found) if found.is_file() => {
                let Ok(text) = disk::text(&new, Some(written)) else { continue };
                disk::replace(&kept, text.as_bytes())?;
            }
            // A whiteout: the agent logged out.
            Ok(found) if found.file_type().is_char_device() => disk::remove(&kept)?,
            _ => continue,
        }
        disk::remove(&new)?;
    }
    Ok(())
}

pub(super) fn login(store: &Store, path: &Path) -> PathBuf {
    store.root().join("logins").join(path)
}

/// Links are followed, since dotfiles often are links, but only to Markdown.
fn instructions(home: &Path, path: &Path, depth: usize, seeds: &mut Vec<Seed>) {
    let real = disk::real(&home.join(path));
    if real.is_file() && real.extension().is_some_and(|extension| extension == "md") {
        seeds.extend(
            disk::text(&real, None).map(|text| Seed { path: path.to_owned(), bytes: text.into() }),
        );
    } else if let (1.., Ok(entries)) = (depth, fs::read_dir(&real)) {
        for entry in entries.flatten() {
            if seeds.len() < MAX_INSTRUCTIONS {
                instructions(home, &path.join(entry.file_name()), depth - 1, seeds);
            }
        }
    }
}

/// A file of the host's that is missing or does not parse contributes nothing.
fn settings(file: &Path, wanted: &Settings) -> Option<String> {
    let is_toml = file.extension().is_some_and(|extension| extension == "toml");
    let source = fs::read_to_string(file).unwrap_or_default();
    let source = source.trim_start_matches('\u{feff}');
    let own: Option<Value> =
        if is_toml { toml::from_str(source).ok() } else { serde_json::from_str(source).ok() };
    let mut result = Value::Object(wanted.set.clone());
    for key in &wanted.carry {
        if let Some(value) = own.as_ref().and_then(|own| own.pointer(&format!("/{key}"))) {
            let mut place = &mut result;
            for part in key.split('/') {
                place = place
                    .as_object_mut()?
                    .entry(part)
                    .or_insert_with(|| Value::Object(Default::default()));
            }
            *place = value.clone();
        }
    }
    if is_toml { toml::to_string(&result).ok() } else { serde_json::to_string_pretty(&result).ok() }
}
