//! Where a work tree keeps its repository.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::config;
use crate::error::Result;
use crate::files::{Files, Kind, as_path, name_of, parent_of, resolve};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitDirs {
    /// Holds this work tree's `HEAD` and index.
    pub dir: PathBuf,
    /// Holds the objects, refs, hooks and settings. Differs from `dir` in a linked worktree.
    pub common: PathBuf,
}

impl GitDirs {
    /// Anyone can write a `.git` file, so its target counts only if it names `work_tree` in return.
    pub fn of(files: &dyn Files, work_tree: &Path) -> Result<Option<Self>> {
        let mark = work_tree.join(".git");
        if files.kind(&mark)? == Some(Kind::Dir) {
            return Ok(Some(Self { dir: mark.clone(), common: mark }));
        }
        let Some(dir) = read_pointer(files, &mark, "gitdir: ")? else { return Ok(None) };
        let (common, points_back) = match read_pointer(files, &dir.join("commondir"), "")? {
            // A forged `dir` could name any repository; only one that holds `dir` has agreed to it.
            Some(common) => {
                let registered = name_of(parent_of(&dir)) == b"worktrees"
                    && parent_of(parent_of(&dir)) == common;
                (common, registered && read_pointer(files, &dir.join("gitdir"), "")? == Some(mark))
            }
            None => {
                let mut settings = config::read(files, &dir.join("config"))?;
                settings.extend(config::read(files, &dir.join("config.worktree"))?);
                let named = config::last(&settings, "core.worktree")
                    .map(|tree| resolve(files, &dir.join(as_path(tree))));
                (
                    dir.clone(),
                    dir.starts_with(work_tree)
                        || named.transpose()?.is_some_and(|tree| tree.path == work_tree),
                )
            }
        };
        Ok((points_back && has_repository_shape(files, &common)?).then_some(Self { dir, common }))
    }
}

/// Whether git would take `dir` for a git directory, whatever its name.
pub(crate) fn has_repository_shape(files: &dyn Files, dir: &Path) -> Result<bool> {
    let has = |name| files.kind(&dir.join(name)).map(|kind| kind.is_some());
    Ok(has("HEAD")? && (has("objects")? && has("refs")? || has("commondir")?))
}

/// The real path that a one-line file names after `prefix`.
pub(crate) fn read_pointer(
    files: &dyn Files,
    file: &Path,
    prefix: &str,
) -> Result<Option<PathBuf>> {
    let Some(content) = files.read(file)? else { return Ok(None) };
    let line = content.trim_end_with(|c| c == '\n' || c == '\r');
    match line.strip_prefix(prefix.as_bytes()) {
        Some(target) if (1..4096).contains(&target.len()) && !target.contains(&0) => {
            // A target that cannot be reached is as good as none.
            Ok(resolve(files, &parent_of(file).join(as_path(target)))
                .ok()
                .map(|target| target.path))
        }
        _ => Ok(None),
    }
}
