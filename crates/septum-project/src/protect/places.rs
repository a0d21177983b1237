//! Where the protected paths are, for a box that writes straight to the tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Approved, Scene, is_dependency, locate, names, targets};
use crate::files::{Files, Host, Kind, name_of, parent_of};
use crate::git::read_pointer;
use crate::standin::{is_among_variables, is_secret_name};
use crate::survey::Survey;

/// The entries of a git directory that can start a program, or lead to some that can.
const IN_GIT_DIR: [&str; 8] = [
    "config",
    "config.worktree",
    "hooks",
    "commondir",
    "remotes",
    "branches",
    "objects/info/alternates",
    "objects/info/http-alternates",
];

/// The files and directories that are protected as a whole. Not all of them exist.
///
/// What lies in installed dependencies is left out, so that those can be deleted and installed again.
pub fn protected_paths(surveys: &[Survey], home: &Path) -> BTreeSet<PathBuf> {
    let approved = &Approved::default();
    let scene = Scene { before: &Host, after: &Host, surveys, home, approved };
    let mut paths: BTreeSet<_> = targets::find(scene, []).into_keys().collect();
    for survey in surveys {
        let settings = survey.settings.iter().filter(|path| !is_dependency(path));
        paths.extend(settings.map(|path| survey.root.join(path)));
        let marks = survey.work_trees.iter().map(|tree| survey.root.join(tree).join(".git"));
        paths.extend(marks.filter(|mark| !matches!(Host.kind(mark), Ok(Some(Kind::Dir)))));
        for dir in &survey.git_dirs {
            let work_tree: PathBuf = dir.iter().take_while(|name| *name != ".git").collect();
            if is_dependency(&work_tree) {
                continue;
            }
            let dir = survey.root.join(dir);
            // To git in the box, a worktree that it cannot see is one to prune.
            match read_pointer(&Host, &dir.join("gitdir"), "").ok().flatten() {
                Some(mark) if locate(surveys, &mark).is_none() => drop(paths.insert(dir)),
                _ => paths.extend(IN_GIT_DIR.map(|name| dir.join(name))),
            }
        }
    }
    paths.retain(|path| surveys.iter().all(|survey| survey.root != *path));
    paths
}

impl Survey {
    /// Whether, to judge by its name, a change to the entry `rel` could change this survey.
    pub fn is_affected_by(&self, rel: &Path) -> bool {
        let name = name_of(rel).to_ascii_lowercase();
        match &*name {
            b".git" | b"commondir" | b".gitignore" => true,
            b"exclude" => parent_of(rel).ends_with("info"),
            b"head" | b"objects" => !self.git_dirs.iter().any(|dir| dir == parent_of(rel)),
            _ => {
                is_secret_name(rel)
                    || is_among_variables(parent_of(rel))
                    || names::classify(rel, true).is_some()
            }
        }
    }
}
