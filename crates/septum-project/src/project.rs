//! Which tree a run works on.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::error::{Context, Error, Result, shown};
use crate::files::{Files, Host, Kind, as_path, stat};
use crate::git::{GitDirs, has_repository_shape, read_pointer};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    /// The enclosing git work tree, else the current directory, at its real path.
    pub root: PathBuf,
    /// The repository of a linked worktree or submodule, when it lies outside `root`. It is staged and
    /// surveyed like the project.
    pub git_dir: Option<PathBuf>,
    /// Whether `root/.git` names a directory that does not name `root` in return.
    pub points_astray: bool,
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
            let mut project = Self { root: dir.to_owned(), git_dir: None, points_astray: false };
            if kind == Kind::Dir {
                return Ok(project);
            }
            match GitDirs::of(&Host, dir)? {
                Some(git) if git.common.starts_with(dir) => {}
                Some(git) if !too_wide(&git.common) => project.git_dir = Some(git.common),
                _ => project.points_astray = true,
            }
            return Ok(project);
        }
        Ok(Self { root: cwd, git_dir: None, points_astray: false })
    }

    /// Whether a real path lies in the project or its repository.
    pub fn contains(&self, path: &Path) -> bool {
        self.git_dir.iter().chain([&self.root]).any(|tree| path.starts_with(tree))
    }

    /// Why git will not work in a box that shows the project and the paths `granted`.
    pub fn remarks<'a>(&self, granted: impl Iterator<Item = &'a PathBuf> + Clone) -> Vec<String> {
        let is_granted = |path: &Path| {
            granted.clone().flat_map(|path| path.canonicalize()).any(|real| path.starts_with(real))
        };
        let mark = self.root.join(".git");
        if self.points_astray {
            let target = read_pointer(&Host, &mark, "gitdir: ").ok().flatten();
            let is_whole = |dir: &Path| {
                dir.join("objects").exists() && has_repository_shape(&Host, dir).unwrap_or(false)
            };
            let remedy = match target {
                Some(dir) if is_granted(&dir) => return Vec::new(),
                Some(dir) if is_whole(&dir) => {
                    format!("if it is this project's, pass --write {}", shown(&dir))
                }
                _ => "run `git worktree repair`, or grant it with --write".into(),
            };
            return vec![format!(
                "{} names a git directory that does not point back, so the box will not see it; {remedy}",
                shown(&mark)
            )];
        }
        let objects = self.git_dir.as_ref().unwrap_or(&mark).join("objects");
        let listed = Host.read(&objects.join("info/alternates")).ok().flatten().unwrap_or_default();
        let lenders = listed
            .lines()
            .take(8)
            .filter_map(|line| objects.join(as_path(line)).canonicalize().ok());
        (lenders.filter(|dir| dir.ends_with("objects") && !self.contains(dir) && !is_granted(dir)))
            .map(|dir| {
                format!(
                    "git borrows objects from {0}, which the box will not see; pass --read {0}",
                    shown(&dir)
                )
            })
            .collect()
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
