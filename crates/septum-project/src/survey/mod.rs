//! What the box must not see of a tree, found before every run.

mod cache;
mod scan;
mod secrets;
mod shims;

use std::path::{Path, PathBuf};

use septum_policy::PathSet;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use secrets::Secret;
pub use shims::{Shim, ShimKind};

use crate::error::Result;
use crate::files::{Host, as_bytes, name_of, parent_of, resolve};
use crate::git::Ignores;
use crate::standin::holds_settings;
use crate::state::raw;

pub struct SurveyOptions<'a> {
    /// Septum's directory for this project. Only the `survey-*.index` files in it may be deleted freely.
    pub state_dir: &'a Path,
    pub hide: &'a PathSet,
    /// The user and group that the box maps.
    pub owner: (u32, u32),
}

/// Holds no real value, so it can be stored. Its paths are relative to `root`, and sorted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    #[serde(with = "raw")]
    pub root: PathBuf,
    pub secrets: Vec<Secret>,
    /// What `hide` covers, and what could not be searched for secrets.
    #[serde(with = "raw")]
    pub hidden: Vec<PathBuf>,
    /// Entries that an overlay cannot copy up, since the box does not map their owner or group.
    #[serde(skip)]
    pub foreign: Vec<PathBuf>,
    #[serde(with = "raw")]
    pub mounts: Vec<PathBuf>,
    /// Sockets and FIFOs, through which a live box could reach the host's programs.
    #[serde(skip)]
    pub channels: Vec<PathBuf>,
    /// Protected files and directories, git's aside.
    #[serde(with = "raw")]
    pub settings: Vec<PathBuf>,
    /// Directories with a `.git` entry.
    #[serde(with = "raw")]
    pub work_trees: Vec<PathBuf>,
    #[serde(with = "raw")]
    pub git_dirs: Vec<PathBuf>,
}

/// Surveys the tree at the real path `root`.
pub fn survey(root: &Path, options: &SurveyOptions) -> Result<Survey> {
    let mut survey = Survey { root: root.to_owned(), ..Survey::default() };
    let mut found = scan::scan(&mut survey, options)?;
    for link in &found.hidden_links {
        survey.hidden.extend(survey.target_of(link));
    }
    survey.sort_hidden();
    if !found.if_ignored.is_empty() {
        let ignores = Ignores::of_repository(&Host, root);
        for (path, format) in found.if_ignored {
            if is_kept_out_of_git(&ignores, &path)? {
                found.candidates.insert(path, format);
            }
        }
    }
    found.candidates.retain(|path, _| !survey.is_hidden(path));
    secrets::find(&mut survey, options.state_dir, found.candidates)?;
    survey.sort_hidden();
    // Copying one of these up would put the real content in the box.
    let foreign = std::mem::take(&mut survey.foreign);
    survey.foreign = foreign
        .into_iter()
        .filter(|path| !survey.is_hidden(path) && survey.secret(path).is_none())
        .filter(|path| can_change(&root.join(path)))
        .collect();
    Ok(survey)
}

/// Whether the file `rel` is ignored for its own sake, and not with the rest of a build's output.
fn is_kept_out_of_git(ignores: &Ignores, rel: &Path) -> Result<bool> {
    let mut dir = parent_of(rel);
    if holds_settings(name_of(dir)) {
        dir = parent_of(dir);
    }
    Ok(ignores.is_ignored(rel, false)? && !ignores.is_ignored(&dir.join("anything"), false)?)
}

/// Whether the caller could write to another's entry outside the box, or is likely to move it.
fn can_change(path: &Path) -> bool {
    const SMALL: u64 = 1 << 20;
    let writable = |path: &Path| rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok();
    let small = path.symlink_metadata().is_ok_and(|entry| !entry.is_dir() && entry.len() <= SMALL);
    writable(path) || (small && path.parent().is_some_and(writable))
}

impl Survey {
    pub fn secret(&self, rel: &Path) -> Option<&Secret> {
        self.secrets
            .binary_search_by(|secret| secret.path.as_path().cmp(rel))
            .ok()
            .map(|at| &self.secrets[at])
    }

    /// Whether `rel` is a hidden entry or lies beneath one.
    pub fn is_hidden(&self, rel: &Path) -> bool {
        self.hidden[..self.hidden.partition_point(|path| path.as_path() <= rel)]
            .last()
            .is_some_and(|path| rel.starts_with(path))
    }

    /// Where `rel` leads, if that is inside the tree.
    fn target_of(&self, rel: &Path) -> Option<PathBuf> {
        let target = resolve(&Host, &self.root.join(rel)).ok()?.path;
        crate::files::stat(&target).ok()??;
        target
            .strip_prefix(&self.root)
            .ok()
            .filter(|rel| rel.parent().is_some())
            .map(Path::to_owned)
    }

    fn sort_hidden(&mut self) {
        self.hidden.sort();
        self.hidden.dedup_by(|path, outer| path.starts_with(outer));
    }
}

fn state_file(state_dir: &Path, root: &Path, extension: &str) -> PathBuf {
    state_dir
        .join(format!("survey-{}.{extension}", hex::encode(&Sha256::digest(as_bytes(root))[..8])))
}
