//! The files that an agent finds in the box's home, and the login that it leaves there.
//!
//! The host's own state directory is only read, and only for instructions and listed settings.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use septum_policy::Policy;

use super::{Error, agent_settings, disk};
use crate::store::Store;

const MAX_INSTRUCTIONS: usize = 500;
const MAX_DEPTH: usize = 4;

/// A file for the box's home. It goes over what the project's earlier runs kept at that path.
pub struct Seed {
    /// Relative to the home.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

/// Instructions, settings and the shared login. `kept` is the home as the project's earlier runs
/// left it. Costs nothing for a policy without them.
pub fn seeds(
    policy: &Policy,
    store: &Store,
    home: &Path,
    kept: &Path,
    stand_ins: &BTreeMap<String, String>,
) -> Result<Vec<Seed>, Error> {
    let mut seeds = Vec::new();
    for path in &policy.agent.instructions {
        instructions(home, path, MAX_DEPTH, &mut seeds);
    }
    seeds.retain(|seed| kept.join(&seed.path).symlink_metadata().is_err());
    for (path, wanted) in &policy.agent.settings {
        let text = agent_settings::compose(path, wanted, home, kept, stand_ins);
        seeds.extend(text.map(|text| Seed { path: path.clone(), bytes: text.into() }));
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
