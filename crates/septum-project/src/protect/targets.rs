//! What protected links, hooks paths and includes point at.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::{Scene, locate, names};
use crate::files::{Files, Kind, parent_of, resolve};
use crate::git::GitDirs;
use crate::git::config::{self, Entry};
use crate::git::user::{MAX_INCLUDE_DEPTH, UserGit};

/// Each word of a command is looked up, and a run can write a command of any length.
const MOST_WORDS: usize = 256;

/// Where the hooks path is a whole work tree, only these names in it are hooks.
const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg \
    post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update \
    reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman post-index-change";

/// Each target with what points at it. Both states count, since a held change leaves the old one in force.
/// What cannot be read here cannot be read by the person's tools either, so errors end a trail.
pub(super) fn find<'p>(
    scene: Scene,
    changed: impl IntoIterator<Item = &'p Path>,
) -> BTreeMap<PathBuf, PathBuf> {
    let user = UserGit::load(scene.home, &|name| std::env::var_os(name));
    let mut finder = Finder {
        scene,
        files: scene.before,
        leave_trees: true,
        targets: BTreeMap::new(),
        seen: HashSet::new(),
    };
    finder.survey(&user);
    // What the run itself wrote must not make Septum read a file outside its trees.
    (finder.files, finder.leave_trees) = (scene.after, false);
    finder.seen.clear();
    finder.survey(&user);
    for path in changed {
        // A relative hooks path counts in a new work tree too.
        if path.ends_with(".git") {
            finder.work_tree(parent_of(path), &user);
        }
        let named = locate(scene.surveys, path)
            .is_some_and(|(_, rel)| names::classify(rel, true).is_some());
        if (named || parent_of(path).ends_with(".git/hooks"))
            && matches!(scene.after.kind(path), Ok(Some(Kind::Link)))
        {
            finder.protect(path, path);
        }
    }
    finder.targets
}

struct Finder<'a> {
    scene: Scene<'a>,
    files: &'a dyn Files,
    leave_trees: bool,
    targets: BTreeMap<PathBuf, PathBuf>,
    seen: HashSet<PathBuf>,
}

impl Finder<'_> {
    fn survey(&mut self, user: &UserGit) {
        // The project may be the person's dotfiles.
        for source in &user.sources {
            self.protect(source, source);
        }
        for survey in self.scene.surveys {
            for setting in &survey.settings {
                self.links_under(&survey.root.join(setting));
            }
            for dir in survey.git_dirs.iter().map(|dir| survey.root.join(dir)) {
                for name in ["hooks", "config", "config.worktree"] {
                    self.links_under(&dir.join(name));
                }
                self.settings(&dir.join("config"), None, 0);
            }
            for tree in &survey.work_trees {
                self.work_tree(&survey.root.join(tree), user);
            }
        }
    }

    fn work_tree(&mut self, tree: &Path, user: &UserGit) {
        let linked = resolve(self.files, &tree.join(".git"))
            .map(|mark| GitDirs { dir: mark.path.clone(), common: mark.path });
        if let Some(git) = GitDirs::of(self.files, tree).ok().flatten().or(linked.ok()) {
            self.settings(&git.common.join("config"), Some(tree), 0);
            self.settings(&git.dir.join("config.worktree"), Some(tree), 0);
        }
        for setting in &user.settings {
            self.program(&setting.entry, tree, &self.scene.home.join(".gitconfig"));
        }
    }

    fn settings(&mut self, file: &Path, work_tree: Option<&Path>, depth: usize) {
        let Ok(real) = resolve(self.files, file).map(|file| file.path) else { return };
        let allowed = self.leave_trees || locate(self.scene.surveys, &real).is_some();
        // Keyed by both, since one file of settings serves all the worktrees of a repository.
        let first =
            self.seen.insert(real.join(".git").join(
                work_tree.and_then(|tree| tree.strip_prefix("/").ok()).unwrap_or(Path::new("")),
            ));
        if !allowed || !first || depth > MAX_INCLUDE_DEPTH {
            return;
        }
        for entry in config::read(self.files, &real).unwrap_or_default() {
            if entry.is_include() {
                let included = entry.path(parent_of(file), self.scene.home);
                self.protect(&included, file);
                self.settings(&included, work_tree, depth + 1);
            }
            // A push runs the hooks from the git directory, anything else from the work tree.
            self.program(&entry, work_tree.unwrap_or(parent_of(file)), file);
        }
    }

    /// Protects the programs that `entry` names by path.
    fn program(&mut self, entry: &Entry, base: &Path, source: &Path) {
        if is_command(entry) {
            let words = entry.value.split(|byte| b" \t\"';|&!".contains(byte));
            let mut part = entry.clone();
            for word in words.filter(|word| !word.is_empty()).take(MOST_WORDS) {
                part.value = word.to_vec();
                let path = part.path(base, self.scene.home);
                let real = resolve(self.scene.before, &path)
                    .and_then(|it| self.scene.before.kind(&it.path));
                if matches!(real, Ok(Some(Kind::File { .. }))) {
                    self.protect(&path, source);
                }
            }
        }
        let is_monitor = entry.is("core.fsmonitor") && entry.value.contains(&b'/');
        if !(entry.is("core.hookspath") || entry.is("init.templatedir") || is_monitor)
            || entry.value.is_empty()
        {
            return;
        }
        let path = entry.path(base, self.scene.home);
        if resolve(self.files, &path).is_ok_and(|dir| base.starts_with(dir.path)) {
            HOOKS.split(' ').for_each(|hook| self.protect(&path.join(hook), source));
        } else {
            self.protect(&path, source);
        }
    }

    /// Protects where `path` leads, and every link on the way.
    fn protect(&mut self, path: &Path, source: &Path) {
        let Ok(resolved) = resolve(self.files, path) else { return };
        // A link outside the trees may lie above them, as one to the home does.
        for path in resolved
            .links
            .iter()
            .chain([&resolved.path])
            .filter(|path| locate(self.scene.surveys, path).is_some())
        {
            self.targets.entry(path.clone()).or_insert_with(|| source.to_owned());
        }
        if locate(self.scene.surveys, &resolved.path).is_some() {
            self.links_under(&resolved.path);
        }
    }

    fn links_under(&mut self, top: &Path) {
        let mut left = vec![top.to_owned()];
        while let Some(path) = left.pop() {
            match self.files.kind(&path) {
                Ok(Some(Kind::Link)) if self.seen.insert(path.clone()) => {
                    self.protect(&path, &path)
                }
                Ok(Some(Kind::Dir))
                    if !path.ends_with(".claude/worktrees")
                        && !path.ends_with("node_modules")
                        && self.seen.insert(path.clone()) =>
                {
                    left.extend(
                        self.files
                            .list(&path)
                            .unwrap_or_default()
                            .iter()
                            .map(|name| path.join(name)),
                    );
                }
                _ => {}
            }
        }
    }
}

/// Whether git runs this setting in the course of its ordinary work.
fn is_command(entry: &Entry) -> bool {
    matches!(
        (&*entry.section, &*entry.name),
        ("filter", "clean" | "smudge" | "process")
            | ("diff", "textconv" | "command" | "external")
            | ("merge", "driver")
            | ("core", "editor" | "pager" | "sshcommand" | "askpass")
            | ("credential", "helper")
            | ("gpg", "program")
            | ("hook", "command")
    )
}
