//! Content that the person has had at a protected path, or has approved for it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Context, Result};
use crate::files::{Files, Kind, as_bytes};
use crate::state;

#[derive(Debug, Default)]
pub struct Approved {
    file: PathBuf,
    stored: Stored,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Stored {
    digests: BTreeSet<String>,
}

impl Approved {
    /// `state_dir` is Septum's directory for the project.
    pub fn load(state_dir: &Path) -> Result<Self> {
        let file = state_dir.join("approved.json");
        Ok(Self { stored: state::load(&file)?.unwrap_or_default(), file })
    }

    /// Lets the file that is at `path` now, or its absence, pass the gate from here on.
    pub fn remember(&mut self, files: &dyn Files, path: &Path) -> Result<()> {
        self.stored.digests.extend(digest(files, path)?);
        Ok(())
    }

    pub fn save(&self) -> Result<()> {
        state::save(&self.file, &self.stored)
    }

    pub(super) fn covers(&self, files: &dyn Files, path: &Path) -> Result<bool> {
        Ok(!self.stored.digests.is_empty()
            && digest(files, path)?.is_some_and(|it| self.stored.digests.contains(&it)))
    }
}

/// A link has none: its target was unprotected while the link was away, so it needs a fresh look.
fn digest(files: &dyn Files, path: &Path) -> Result<Option<String>> {
    let mut digest = Sha256::new_with_prefix(as_bytes(path));
    match (files.kind(path)?, files.open(path)?) {
        (None, _) => digest.update(b"\0absent"),
        (Some(Kind::File { executable }), Some(mut file)) => {
            digest.update([0, executable.into()]);
            std::io::copy(&mut file, &mut digest).at("read", path)?;
        }
        _ => return Ok(None),
    }
    Ok(Some(hex::encode(digest.finalize())))
}
