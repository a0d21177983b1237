//! Changes in git directories, at any depth, and changes that make one.

use std::path::Path;

use bstr::ByteSlice;

use super::{Change, Hold, Protection, Scene, git_keys, locate};
use crate::error::Result;
use crate::files::{Files, Kind, as_bytes, as_path, name_of, parent_of, resolve};
use crate::git::config::{self, Entry};
use crate::git::{GitDirs, has_repository_shape, read_pointer};
use crate::standin::MARK;
use crate::survey::Secret;

/// The entries that make a directory a repository.
const SHAPE: [&str; 4] = ["head", "objects", "refs", "commondir"];
/// The entries of a git directory that can start a program, or lead to some that can.
const ACTIVE: [&str; 9] = [
    "config",
    "config.worktree",
    "hooks",
    "commondir",
    "rebase-merge",
    "sequencer",
    "remotes",
    "branches",
    "worktrees",
];

impl Protection<'_> {
    pub(super) fn judge_repository(&self, change: &Change) -> Result<Option<Hold>> {
        let lower = as_bytes(change.rel).to_ascii_lowercase();
        let names: Vec<_> = lower.split_str("/").collect();
        let among = |list: &[&str], name: &[u8]| list.iter().any(|it| it.as_bytes() == name);
        let in_git_dir = names.contains(&&b".git"[..]) || self.is_git_dir(change.root)?;
        if names.last() == Some(&&b".git"[..]) {
            return self.judge_pointer(change);
        }
        // Git writes through links, and reads hooks and settings through them.
        if in_git_dir && self.scene.after.kind(change.path)? == Some(Kind::Link) {
            return Ok(Some(if names.contains(&&b"hooks"[..]) {
                Hold::Hook
            } else {
                Hold::GitPointer
            }));
        }
        for (at, dir) in (0..names.len()).rev().zip(change.path.ancestors().skip(1)) {
            if among(&SHAPE, names[at]) && self.becomes_repository(dir, change.root)? {
                return Ok(Some(Hold::BareRepository));
            }
            if (among(&ACTIVE, names[at]) || names[at] == b"objects")
                && (self.is_git_dir(dir)? || self.is_unborn_git_dir(dir, &names[at..])?)
                && let Some(hold) = self.judge_in_git_dir(change, dir, &names[at..])?
            {
                return Ok(Some(hold));
            }
        }
        Ok(None)
    }

    pub(super) fn is_git_dir(&self, dir: &Path) -> Result<bool> {
        Ok(name_of(dir).eq_ignore_ascii_case(b".git") || self.shape(dir)? != (false, false))
    }

    fn shape(&self, dir: &Path) -> Result<(bool, bool)> {
        if let Some(known) = self.shapes.borrow().get(dir) {
            return Ok(*known);
        }
        let shape = (
            has_repository_shape(self.scene.before, dir)?,
            has_repository_shape(self.scene.after, dir)?,
        );
        self.shapes.borrow_mut().insert(dir.to_owned(), shape);
        Ok(shape)
    }

    /// Whether `dir` is where git itself would later set up a submodule or a worktree, around what is there.
    fn is_unborn_git_dir(&self, dir: &Path, inner: &[&[u8]]) -> Result<bool> {
        // With more to it, the path may run through a submodule called `hooks`.
        if inner.len() > 2 || inner.len() == 2 && self.is_git_dir(&dir.join(as_path(inner[0])))? {
            return Ok(false);
        }
        for outer in dir.ancestors().skip(1) {
            if self.is_git_dir(outer)? {
                return Ok(dir.starts_with(outer.join("modules"))
                    || dir.starts_with(outer.join("worktrees")));
            }
            if locate(self.scene.surveys, outer).is_none() {
                break;
            }
        }
        Ok(false)
    }

    /// Whether `dir` turns into a repository in any way but those of `git init --bare`, `git worktree add`
    /// and `git submodule`.
    fn becomes_repository(&self, dir: &Path, root: &Path) -> Result<bool> {
        let Scene { before, after, .. } = self.scene;
        if name_of(dir).eq_ignore_ascii_case(b".git") || self.shape(dir)? != (false, true) {
            return Ok(false);
        }
        // What an earlier run left there passed as ordinary files.
        for name in ACTIVE {
            if before.kind(&dir.join(name))?.is_some() {
                return Ok(true);
            }
        }
        if after.kind(&dir.join("commondir"))?.is_some() {
            return Ok(!is_registered_worktree(after, dir)?);
        }
        let settings = config::read(after, &dir.join("config"))?;
        let declared = settings
            .iter()
            .any(|entry| entry.is("core.bare") && entry.is_true() || entry.is("core.worktree"));
        Ok(dir == root
            || !declared
            || self
                .judge_settings(dir, b"", &after.read(&dir.join("config"))?.unwrap_or_default())?
                .is_some())
    }

    /// An entry called `.git`.
    fn judge_pointer(&self, &Change { path, rel, .. }: &Change) -> Result<Option<Hold>> {
        let Scene { before, after, surveys, .. } = self.scene;
        let passes = match (before.kind(path)?, after.kind(path)?) {
            (None | Some(Kind::Dir), None | Some(Kind::Dir)) => true,
            (_, None) => rel != ".git",
            // Its target is judged as a git directory, because the run can only have made it in a staged tree.
            (None, Some(Kind::File { .. })) => {
                GitDirs::of(after, parent_of(path))?.is_some_and(|git| {
                    locate(surveys, &git.dir).is_some() && !git.dir.starts_with(parent_of(path))
                })
            }
            _ => false,
        };
        Ok((!passes).then_some(Hold::GitPointer))
    }

    /// `inner` is the path below the git directory `dir`, in lower case.
    fn judge_in_git_dir(
        &self,
        change: &Change,
        dir: &Path,
        inner: &[&[u8]],
    ) -> Result<Option<Hold>> {
        let (Scene { before, after, .. }, path) = (self.scene, change.path);
        if matches!(inner, [b"objects", ..]) && !matches!(inner, [_] | [_, b"info", ..]) {
            return Ok(None);
        }
        let kind = after.kind(path)?;
        if kind.is_none() && after.kind(dir)? != Some(Kind::Dir) {
            return Ok(None);
        }
        if let [b"worktrees", _, ..] = inner
            && let Some(registration) = path.ancestors().nth(inner.len() - 2)
            && after.kind(&registration.join("gitdir"))?.is_none()
            && let Some(pointer) = read_pointer(before, &registration.join("gitdir"), "")?
        {
            return Ok(after.kind(&pointer)?.map(|_| Hold::WorktreeInUse));
        }
        if [kind, before.kind(path)?].iter().all(|kind| matches!(kind, None | Some(Kind::Dir))) {
            return Ok(None);
        }
        let content = |files: &dyn Files| files.read(path).map(Option::unwrap_or_default);
        Ok(match inner {
            [b"hooks", .., name] if name.ends_with(b".sample") => None,
            [b"hooks", ..] => Some(Hold::Hook),
            _ if kind == Some(Kind::Link) => Some(Hold::GitPointer),
            [b"config" | b"config.worktree"] => {
                let old = change
                    .secret
                    .map_or_else(|| content(before), |secret| Ok(secret.shown.clone()))?;
                self.judge_settings(dir, &old, &content(after)?)?
            }
            [b"commondir"] => (!is_registered_worktree(after, dir)?).then_some(Hold::GitPointer),
            [b"objects", b"info", b"alternates" | b"http-alternates"]
            | [b"remotes" | b"branches", _] => kind.map(|_| Hold::GitPointer),
            [b"rebase-merge", b"git-rebase-todo"] | [b"sequencer", b"todo"] => {
                adds_line(&content(before)?, &content(after)?, is_rebase_step)
                    .then_some(Hold::RebaseCommand)
            }
            [b"rebase-merge", b"strategy"] | [b"sequencer", b"opts"] => {
                adds_line(&content(before)?, &content(after)?, |line| {
                    is_builtin_strategy(inner[1], line)
                })
                .then_some(Hold::RebaseCommand)
            }
            _ => None,
        })
    }

    fn judge_settings(&self, dir: &Path, old: &[u8], new: &[u8]) -> Result<Option<Hold>> {
        let Ok(new) = config::parse(new) else { return Ok(Some(Hold::Unreadable)) };
        let old = config::parse(old).unwrap_or_else(|valid| valid);
        let doubtful = |entries: &'_ [Entry]| -> Vec<Entry> {
            entries
                .iter()
                .filter(|entry| {
                    !git_keys::is_harmless(entry) && !self.names_own_work_tree(dir, entry)
                })
                .cloned()
                .collect()
        };
        // Order counts, since the last value wins, and so does removal, which can lift a guard.
        let (had, has) = (doubtful(&old), doubtful(&new));
        let differs = (0..had.len().max(has.len())).find(|&at| had.get(at) != has.get(at));
        let changed = differs
            .and_then(|at| has.iter().find(|it| !had.contains(it)).or(had.get(at)).or(has.get(at)));
        // A new remote is ordinary, but the person's next push must go where their last one went.
        let is_address =
            |entry: &&Entry| entry.section == "remote" && matches!(&*entry.name, "url" | "pushurl");
        let redirected = new.iter().filter(is_address).find(|entry| {
            !old.contains(entry)
                && old.iter().filter(is_address).any(|known| known.subsection == entry.subsection)
        });
        Ok(changed.or(redirected).map(|entry| Hold::GitKey(entry.key())))
    }

    /// A submodule's `core.worktree`, which names the directory whose `.git` file leads here.
    fn names_own_work_tree(&self, dir: &Path, entry: &Entry) -> bool {
        let mutual = |files: &dyn Files| -> Result<bool> {
            let tree = resolve(files, &dir.join(as_path(&entry.value)))?.path;
            let pointer = read_pointer(files, &tree.join(".git"), "gitdir: ")?;
            Ok(locate(self.scene.surveys, &tree).is_some() && pointer.as_deref() == Some(dir))
        };
        entry.is("core.worktree")
            && [self.scene.after, self.scene.before]
                .into_iter()
                .any(|files| mutual(files).unwrap_or(false))
    }
}

/// Whether each token of a git config is still in its own entry, nowhere else, and will be found again.
pub(super) fn keeps_tokens_in_place(secret: &Secret, real: &[u8], edited: &[u8]) -> bool {
    let with_tokens = |text| {
        let mut entries = config::parse(text).ok()?;
        entries.retain(|entry| entry.value.contains_str(MARK) || entry.key().contains(MARK));
        Some((entries, text.find_iter(MARK).count()))
    };
    let restored = secret.restore(real, edited);
    with_tokens(edited).is_some_and(|now| Some(now) == with_tokens(&secret.shown))
        && !restored.contains_str(MARK)
        && secret.format.mask(&secret.path, &restored, b"").is_some_and(|shown| shown == edited)
}

/// Whether `dir` is `worktrees/NAME` of the repository that its `commondir` names.
fn is_registered_worktree(files: &dyn Files, dir: &Path) -> Result<bool> {
    let standard = files
        .read(&dir.join("commondir"))?
        .is_some_and(|text| matches!(&*text, b"../.." | b"../..\n"));
    Ok(standard
        && name_of(parent_of(dir)) == b"worktrees"
        && has_repository_shape(files, parent_of(parent_of(dir)))?)
}

fn adds_line(old: &[u8], new: &[u8], harmless: impl Fn(&[u8]) -> bool) -> bool {
    let old: std::collections::HashSet<_> = old.lines().collect();
    new.lines().any(|line| !harmless(line) && !old.contains(line))
}

fn is_rebase_step(line: &[u8]) -> bool {
    let steps = "pick p revert reword r edit e squash s fixup f break b drop d label l reset t merge m update-ref u noop";
    line.fields_with(|c| c.is_ascii_whitespace()).next().is_none_or(|word| {
        word.starts_with(b"#") || steps.split(' ').any(|it| it.as_bytes() == word)
    })
}

/// Any other merge strategy is a program.
fn is_builtin_strategy(file: &[u8], line: &[u8]) -> bool {
    let line = line.trim_ascii().to_ascii_lowercase();
    let name = line.strip_prefix(b"strategy = ").unwrap_or(&line);
    matches!(name, b"ort" | b"recursive" | b"resolve" | b"octopus" | b"ours" | b"subtree")
        || file == b"opts"
            && (!line.contains_str("strategy")
                || line.starts_with(b"strategy-option = ") && !line.contains(&b'\r'))
}
