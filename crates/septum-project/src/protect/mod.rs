//! Which changes are held alone: those that another program would act on later, unasked.
//!
//! The rest of a run is applied without them, so no verdict may rely on a change that could itself be held.

mod approved;
mod git_keys;
mod hold;
mod names;
mod places;
mod repository;
mod targets;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub use approved::Approved;
pub use hold::Hold;
pub(crate) use names::is_setting;
pub use names::{Reader, is_dependency};
pub use places::protected_paths;

use crate::error::{Error, Result};
use crate::files::{Files, Kind};
use crate::survey::{Secret, Survey};

/// A run's trees before and after it.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub before: &'a dyn Files,
    pub after: &'a dyn Files,
    /// One for each tree, taken before the run.
    pub surveys: &'a [Survey],
    pub home: &'a Path,
    pub approved: &'a Approved,
}

pub struct Protection<'a> {
    scene: Scene<'a>,
    /// Paths that are protected because something protected points at them, each with that source.
    targets: BTreeMap<PathBuf, PathBuf>,
    /// Whether a directory looks like a repository before, and after.
    shapes: RefCell<HashMap<PathBuf, (bool, bool)>>,
}

/// One path under judgement.
struct Change<'a> {
    path: &'a Path,
    root: &'a Path,
    rel: &'a Path,
    secret: Option<&'a Secret>,
}

impl<'a> Protection<'a> {
    pub fn new<'p>(scene: Scene<'a>, changed: impl IntoIterator<Item = &'p Path>) -> Result<Self> {
        Ok(Self { scene, targets: targets::find(scene, changed), shapes: RefCell::default() })
    }

    /// Judges an entry that was added, changed or deleted. A directory's verdict says nothing of its content.
    pub fn judge(&self, path: &Path) -> Result<Option<Hold>> {
        let Some((survey, rel)) = locate(self.scene.surveys, path) else { return Ok(None) };
        if survey.is_hidden(rel) {
            return Ok(Some(Hold::Hidden));
        }
        match self.judge_change(&Change {
            path,
            root: &survey.root,
            rel,
            secret: survey.secret(rel),
        }) {
            Err(Error::Io { source, .. })
                if matches!(
                    source.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::InvalidFilename
                ) =>
            {
                Ok(Some(Hold::Unreadable))
            }
            Err(Error::TooLarge { .. }) => Ok(Some(Hold::Unreadable)),
            verdict => verdict,
        }
    }

    fn judge_change(&self, change: &Change) -> Result<Option<Hold>> {
        let Scene { after, approved, .. } = self.scene;
        let hold = match self.judge_repository(change)? {
            Some(hold) => Some(hold),
            None => self.judge_setting(change)?,
        };
        let hold = match change.secret {
            Some(secret) if self.loses_stand_ins(change, secret)? => {
                hold.filter(|it| matches!(it, Hold::GitKey(_))).or(Some(Hold::StandIns))
            }
            _ => hold,
        };
        // Git's settings and pointers name other files, which were unprotected while they did not.
        let self_contained = match hold {
            Some(Hold::Setting(Reader::Septum)) => after.kind(change.path)?.is_some(),
            Some(Hold::Setting(_) | Hold::Hook | Hold::Target(_)) => true,
            Some(Hold::BareRepository | Hold::WorktreeInUse) | None => return Ok(hold),
            Some(_) => false,
        };
        let passes = self.is_unchanged(change)?
            || self_contained && approved.covers(after, change.path)?
            || matches!(hold, Some(Hold::Setting(_) | Hold::Target(_)))
                && self.is_checked_out(change)?;
        Ok(hold.filter(|_| !passes))
    }

    fn judge_setting(&self, &Change { path, root, rel, .. }: &Change) -> Result<Option<Hold>> {
        let Scene { before, after, .. } = self.scene;
        let outer = path.ancestors().find_map(|path| self.targets.get(path));
        let inner = self
            .targets
            .range(path.to_owned()..)
            .next()
            .filter(|(target, _)| target.starts_with(path));
        if outer.is_none() && inner.is_none() && names::classify(rel, true).is_none() {
            return Ok(None);
        }
        let kinds = [before.kind(path)?, after.kind(path)?];
        if kinds.iter().all(|kind| matches!(kind, None | Some(Kind::Dir))) {
            return Ok(None);
        }
        let is_link = kinds.contains(&Some(Kind::Link));
        if let Some((reader, owner)) = names::classify(rel, is_link) {
            // Removing a setting can lift a guard, unless what it guarded goes too.
            if kinds[1].is_some() || after.kind(&root.join(owner))? == Some(Kind::Dir) {
                return Ok(Some(Hold::Setting(reader)));
            }
        }
        let source = outer.or(inner.filter(|_| is_link).map(|(_, source)| source));
        let Some(source) = source else { return Ok(None) };
        let orphaned = kinds[1].is_none() && after.kind(crate::files::parent_of(source))?.is_none();
        Ok((!orphaned)
            .then(|| Hold::Target(source.strip_prefix(root).unwrap_or(source).to_owned())))
    }

    /// Whether an edit to a file with stand-ins needs a person's eye.
    fn loses_stand_ins(&self, change: &Change, secret: &Secret) -> Result<bool> {
        if is_dependency(change.rel) {
            return Ok(false);
        }
        let is_git_config = change.path.file_name().is_some_and(|name| name == "config")
            && self.is_git_dir(crate::files::parent_of(change.path))?;
        let (Some(real), Some(edited)) =
            (self.scene.before.read(change.path)?, self.scene.after.read(change.path)?)
        else {
            return Ok(true);
        };
        Ok(!(is_git_config && repository::keeps_tokens_in_place(secret, &real, &edited)))
    }

    /// Whether a new entry in a nested work tree is what the project has at the same place, as
    /// after `git worktree add` or a local clone.
    fn is_checked_out(&self, &Change { path, root, .. }: &Change) -> Result<bool> {
        let Scene { before, after, .. } = self.scene;
        if before.kind(path)?.is_some() {
            return Ok(false);
        }
        for tree in path.ancestors().skip(1).take_while(|dir| *dir != root) {
            let own = root.join(path.strip_prefix(tree).unwrap_or(path));
            if after.kind(&tree.join(".git"))?.is_some()
                && after.kind(path)? == before.kind(&own)?
                && after.link(path)? == before.link(&own)?
                && after.read(path)? == before.read(&own)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Opening a file for writing stages it, and so does putting back what was there.
    fn is_unchanged(&self, &Change { path, secret, .. }: &Change) -> Result<bool> {
        let Scene { before, after, .. } = self.scene;
        let kind = after.kind(path)?;
        Ok(kind == before.kind(path)?
            && match kind {
                Some(Kind::File { .. }) => {
                    let content = after.read(path)?;
                    content.as_ref() == secret.map(|secret| &secret.shown)
                        || content == before.read(path)?
                }
                Some(Kind::Link) => after.link(path)? == before.link(path)?,
                _ => true,
            })
    }
}

/// The innermost tree that holds `path`.
fn locate<'s, 'p>(surveys: &'s [Survey], path: &'p Path) -> Option<(&'s Survey, &'p Path)> {
    let holders =
        surveys.iter().filter_map(|survey| Some((survey, path.strip_prefix(&survey.root).ok()?)));
    holders.min_by_key(|(_, rel)| rel.as_os_str().len())
}
