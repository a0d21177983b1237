//! Protected paths that appear during the run. They are taken out of the real tree and held.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use septum_project::{Hold, Host, Kind};

use super::guards::Guards;
use super::trees::Trees;
use super::{Stillness, Supervisor, exists};
use crate::error::{At, Result};

/// How long after a change the trees are examined.
const DELAY: Duration = Duration::from_millis(10);
/// How long a verdict must stand: a repository that git is still setting up looks wrong.
const DOUBT: Duration = Duration::from_millis(100);
/// The project's own settings lie no deeper, as in `.github/workflows`.
const SHALLOW: usize = 2;

pub(super) struct Arrivals {
    due: Option<Instant>,
    /// What would be protected if it existed, as last worked out.
    protected: BTreeSet<PathBuf>,
    /// New entries that `changes.protect` covers.
    ruled: BTreeSet<PathBuf>,
    first_git_dirs: BTreeSet<PathBuf>,
    /// Since when each has been found wanting.
    suspects: BTreeMap<PathBuf, Instant>,
    /// What has passed, as it was then. Judging reads the snapshot, and programs wait meanwhile.
    passed: BTreeMap<PathBuf, Vec<Stamp>>,
    reported_hooks: BTreeSet<PathBuf>,
    /// Directories that stay only so that the box can go on using what was taken out of them.
    emptied: Vec<PathBuf>,
}

/// An inode, and when it last changed.
type Stamp = (u64, Duration);

struct Finding {
    path: PathBuf,
    reason: String,
    /// The person's next git command would run it, or follow it.
    alarming: bool,
}

impl Arrivals {
    pub fn new(trees: &Trees, protected: BTreeSet<PathBuf>) -> Self {
        Self {
            due: None,
            protected,
            ruled: BTreeSet::new(),
            first_git_dirs: trees.git_dirs().collect(),
            suspects: BTreeMap::new(),
            passed: BTreeMap::new(),
            reported_hooks: BTreeSet::new(),
            emptied: Vec::new(),
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn expect(&mut self) {
        let soon = Instant::now() + DELAY;
        self.due = Some(self.due.map_or(soon, |due| due.min(soon)));
    }

    /// Takes note of a change at `path`, which has no cover, and says whether it could matter.
    /// Only so many `levels` are looked up, starting with `path` itself.
    pub fn is_concerned_by(&mut self, trees: &Trees, path: &Path, levels: usize) -> bool {
        if trees.is_ruled(path) {
            self.ruled.insert(path.to_owned());
            return true;
        }
        trees.is_affected_by(path)
            || path.ancestors().take(levels).any(|path| self.protected.contains(path))
    }

    /// Says whether anything was taken out.
    pub fn examine(
        &mut self,
        trees: &Trees,
        guards: &mut Guards,
        stillness: &mut Stillness,
    ) -> Result<bool> {
        let (supervisor, now) = (stillness.supervisor, Instant::now());
        let (earlier, mut taken) = (std::mem::take(&mut self.suspects), false);
        let mut passed = std::mem::take(&mut self.passed);
        for top in self.unguarded(trees, guards) {
            let stamps = settled_stamps(&top);
            if stamps.is_some() && stamps == passed.remove(&top)
                || judge(&top, trees, supervisor)?.is_empty()
            {
                self.passed.extend(stamps.map(|stamps| (top, stamps)));
                continue;
            }
            let since = earlier.get(&top).copied().unwrap_or(now);
            if now < since + DOUBT {
                self.suspects.insert(top, since);
                continue;
            }
            stillness.keep();
            taken = true;
            let mode = fs::symlink_metadata(&top).ok().filter(fs::Metadata::is_dir);
            let findings = take_out(&top, trees, supervisor)?;
            let depth = trees.locate(&top).map_or(usize::MAX, |(_, rel)| rel.iter().count());
            let harmless = |it: &Finding| !it.alarming && trees.secret(&it.path).is_none();
            // Made afresh, so that no descriptor of the box's leads beneath the cover.
            if let Some(metadata) = mode
                && remove_if_bare(&top)
                && depth <= SHALLOW
                && findings.iter().all(harmless)
            {
                fs::create_dir(&top)
                    .and_then(|()| fs::set_permissions(&top, metadata.permissions()))
                    .at("create", &top)?;
                supervisor.stage().guard([top.clone()])?;
                guards.protect(top.clone());
                self.emptied.push(top);
            }
        }
        self.due = self.suspects.values().min().map(|since| *since + DOUBT);
        self.report_hooks(trees, guards, supervisor);
        Ok(taken)
    }

    /// The last look, when the box is dead.
    pub fn finish(
        &mut self,
        trees: &Trees,
        guards: &Guards,
        supervisor: &dyn Supervisor,
    ) -> Result<()> {
        for top in self.unguarded(trees, guards) {
            if !take_out(&top, trees, supervisor)?.is_empty() {
                remove_if_bare(&top);
            }
        }
        self.report_hooks(trees, guards, supervisor);
        self.emptied.iter().for_each(|dir| drop(fs::remove_dir(dir)));
        Ok(())
    }

    fn unguarded(&mut self, trees: &Trees, guards: &Guards) -> Vec<PathBuf> {
        self.protected = trees.protected();
        self.ruled.retain(|path| exists(path));
        let heads = trees
            .git_dirs()
            .filter(|dir| !self.first_git_dirs.contains(dir) && !is_among_modules(dir, trees));
        let mut paths: Vec<_> = heads.map(|dir| dir.join("HEAD")).collect();
        paths.extend(self.protected.iter().chain(&self.ruled).cloned());
        paths.retain(|path| !guards.protects(path) && exists(path));
        paths.sort();
        paths.dedup_by(|path, outer| path.starts_with(outer));
        paths
    }

    /// A new hook beside guarded ones never reaches the real tree, but says as much about the workload.
    fn report_hooks(&mut self, trees: &Trees, guards: &Guards, supervisor: &dyn Supervisor) {
        for (real, upper) in guards.hook_layers(trees) {
            for (name, _) in Host.entries(&upper) {
                let (hook, staged) = (real.join(&name), Host.stat(&upper.join(&name)));
                let runnable = |stat| matches!(Kind::of(&stat), Kind::File { .. } | Kind::Link);
                if hook.extension().is_none()
                    && staged.ok().flatten().is_some_and(runnable)
                    && matches!(Host.stat(&hook), Ok(None))
                    && self.reported_hooks.insert(hook.clone())
                {
                    supervisor.take_over(format!("{} appeared: {}", hook.display(), Hold::Hook));
                }
            }
        }
    }
}

/// `None` if anything at or beneath `top` is so fresh that a change could leave its stamp the same.
fn settled_stamps(top: &Path) -> Option<Vec<Stamp>> {
    let (now, mut left, mut stamps) =
        (UNIX_EPOCH.elapsed().ok()?, vec![top.to_owned()], Vec::new());
    while let Some(path) = left.pop() {
        let stat = Host.stat(&path).ok()??;
        let changed = Duration::new(stat.st_ctime.try_into().ok()?, stat.st_ctime_nsec as u32);
        let tick = if stat.st_ctime_nsec == 0 { Duration::from_secs(2) } else { DOUBT };
        stamps.push((changed + tick < now).then_some((stat.st_ino, changed))?);
        left.extend(Host.entries(&path).into_iter().map(|(name, _)| path.join(name)));
    }
    Some(stamps)
}

fn judge(top: &Path, trees: &Trees, supervisor: &dyn Supervisor) -> Result<Vec<Finding>> {
    let concerns = supervisor.stage().judge(top, &trees.site.policy.changes.protect)?;
    let alarming = [Hold::Hook, Hold::GitPointer, Hold::BareRepository].map(|it| it.to_string());
    // A rebase that is under way needs its list of commands. The gate judges what is left of it.
    let pressing = |(path, reason): &(PathBuf, String)| {
        *reason != Hold::RebaseCommand.to_string() && exists(path) && !is_submodule(path, trees)
    };
    let finding = |(path, reason)| Finding { alarming: alarming.contains(&reason), path, reason };
    Ok(concerns.into_iter().filter(pressing).map(finding).collect())
}

/// Whether `path` is a `.git` file that leads into a repository's `modules`. That points back only
/// once the clone is complete. Its hooks and settings are judged meanwhile, and the pointer at the gate.
fn is_submodule(path: &Path, trees: &Trees) -> bool {
    let target = || {
        let text = String::from_utf8(super::cover::read(path)?.bytes).ok()?;
        let named = text.strip_prefix("gitdir: ")?.trim_end_matches('\n');
        path.parent()?.join(named).canonicalize().ok()
    };
    path.ends_with(".git") && target().is_some_and(|to| is_among_modules(&to, trees))
}

fn is_among_modules(path: &Path, trees: &Trees) -> bool {
    trees.git_dirs().any(|dir| path.starts_with(dir.join("modules")))
}

fn take_out(top: &Path, trees: &Trees, supervisor: &dyn Supervisor) -> Result<Vec<Finding>> {
    let findings = judge(top, trees, supervisor)?;
    for Finding { path, reason, alarming } in &findings {
        supervisor.stage().take_out(path)?;
        supervisor.note(path, "taken out", reason);
        if *alarming {
            supervisor.take_over(format!("{} appeared: {reason}", path.display()));
        }
    }
    Ok(findings)
}

/// Removes a directory with nothing but directories in it, and says whether it is gone.
fn remove_if_bare(top: &Path) -> bool {
    let (mut dirs, mut next) = (vec![top.to_owned()], 0);
    while let Some(dir) = dirs.get(next).cloned() {
        for (name, is_dir) in Host.entries(&dir) {
            if !is_dir {
                return false;
            }
            dirs.push(dir.join(name));
        }
        next += 1;
    }
    // A path that leads through a link does not exist, and so is not followed.

    dirs.iter().rev().filter(|dir| exists(dir)).all(|dir| fs::remove_dir(dir).is_ok())
}
