//! Which tree a run works on.

use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result, shown};
use crate::files::{Files, Host, Kind, stat};
use crate::git::GitDirs;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    /// The enclosing git work tree, else the current directory, at its real path.
    pub root: PathBuf,
    /// The repository of a linked worktree or submodule, when it lies outside `root`. It is staged and
    /// surveyed like the project.
    pub git_dir: Option<PathBuf>,
    /// Why git will not work in the box, if that is so.
    pub remark: Option<String>,
}

impl Project {
    /// Finds the project that `cwd` is in. The home, its ancestors and `/` are never one.
    pub fn discover(cwd: &Path, home: &Path) -> Result<Self> {
        let cwd = cwd.canonicalize().at("resolve", cwd)?;
        // A service account's home need not exist.
        let home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
        let too_wide = |dir: &Path| home.starts_with(dir) || dir.parent().is_none();
        if too_wide(&cwd) {
            return Err(Error::NotAProject { path: cwd });
        }
        for dir in cwd.ancestors().take_while(|dir| !too_wide(dir)) {
            let Some(kind) = repository_mark(dir, &cwd)? else { continue };
            let mut project = Self { root: dir.to_owned(), git_dir: None, remark: None };
            if kind == Kind::Dir {
                return Ok(project);
            }
            match GitDirs::of(&Host, dir)? {
                Some(git) if git.common.starts_with(dir) => {}
                Some(git) if !too_wide(&git.common) => project.git_dir = Some(git.common),
                _ => {
                    let pointer = shown(&dir.join(".git"));
                    project.remark = Some(format!(
                        "{pointer} names a git directory that does not point back, so the box will not see it; \
                         run `git worktree repair`, or grant it with --write"
                    ));
                }
            }
            return Ok(project);
        }
        Ok(Self { root: cwd, git_dir: None, remark: None })
    }
}

/// What `dir/.git` is, if it makes `dir` a work tree. A stranger's `/tmp/.git` must not widen the box.
fn repository_mark(dir: &Path, cwd: &Path) -> Result<Option<Kind>> {
    let mark = dir.join(".git");
    let Some(entry) = stat(&mark)? else { return Ok(None) };
    let ours = entry.st_uid == rustix::process::geteuid().as_raw()
        || stat(cwd)?.is_some_and(|cwd| cwd.st_uid == entry.st_uid);
    let kind = Kind::of(&entry);
    let real = ours && (kind != Kind::Dir || Host.kind(&mark.join("HEAD"))?.is_some());
    Ok(real.then_some(kind))
}
