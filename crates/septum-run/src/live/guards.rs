//! The paths that lie under covers, and keeping the covers on.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatxFlags};
use septum_changes::Stage;
use septum_jail::{Alteration, Jail};
use septum_project::{Host, Kind, is_dependency};

use super::Stillness;
use super::copy::Copy;
use super::cover::{Cover, Guard, read, stat};
use super::inside::{self, Seen, Version};
use super::trees::{Concealment, Trees};
use crate::error::{Error, Result};

/// A cover that is knocked off as it goes on is put on again, this many times.
const ATTEMPTS: usize = 100;

#[derive(Default)]
pub(super) struct Guards {
    guards: BTreeMap<PathBuf, Guard>,
    /// The entries that the box cannot rename.
    pins: HashMap<PathBuf, Identity>,
    copy_names: HashSet<PathBuf>,
    /// Layers whose real directories have changed.
    stale: BTreeSet<PathBuf>,
    /// Numbers the copies and work directories.
    made: usize,
}

impl Guards {
    pub fn new(trees: &Trees, protected: &BTreeSet<PathBuf>) -> Self {
        let mut guards = Self::default();
        for path in protected.iter().filter(|path| stat(path).is_some()) {
            if !guards.protects(path) {
                guards.protect(path.clone());
            }
        }
        for (path, concealment) in trees.concealed(true) {
            guards.protect(path.clone());
            guards.conceal(path, concealment);
        }
        guards
    }

    pub fn protect(&mut self, path: PathBuf) {
        self.guards.entry(path).or_default().trusted = true;
    }

    pub fn conceal(&mut self, path: PathBuf, concealment: Concealment) {
        self.guards.entry(path).or_default().hidden = concealment == Concealment::Hidden;
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.guards.keys().map(PathBuf::as_path)
    }

    pub fn has(&self, path: &Path) -> bool {
        self.guards.contains_key(path)
    }

    /// Whether only the person can have changed the real entry at `path`.
    pub fn protects(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.guards.get(path).is_some_and(|guard| guard.trusted))
    }

    pub fn has_copy_called(&self, name: &Path) -> bool {
        self.copy_names.contains(name)
    }

    pub fn copy_at(&mut self, path: &Path) -> Option<&mut Copy> {
        let guard = self.guards.get_mut(path)?;
        guard.copy.as_mut().filter(|_| matches!(guard.mounted, Some((Cover::Copy { .. }, _))))
    }

    /// The guarded paths whose real content the box must not have, dependencies aside.
    pub fn concealed(&self, trees: &Trees) -> impl Iterator<Item = (PathBuf, Concealment)> {
        self.guards.iter().filter_map(|(path, guard)| {
            let concealment = match guard.hidden {
                true => Concealment::Hidden,
                false => trees.secret(path).map(|_| Concealment::StandIns)?,
            };
            (!is_dependency(trees.locate(path)?.1)).then(|| (path.clone(), concealment))
        })
    }

    /// The directories in which a change can knock a cover off or make it stale.
    pub fn directories(&self) -> BTreeSet<PathBuf> {
        let mut dirs: BTreeSet<_> = self
            .paths()
            .chain(self.pins.keys().map(PathBuf::as_path))
            .filter_map(Path::parent)
            .map(Path::to_owned)
            .collect();
        let mut left: Vec<_> = self.layers().cloned().collect();
        while let Some(dir) = left.pop() {
            let inner = Host.entries(&dir).into_iter().filter(|entry| entry.1).map(|entry| entry.0);
            left.extend(
                inner
                    .filter(|name| name != "worktrees" && name != "node_modules")
                    .map(|name| dir.join(name)),
            );
            dirs.insert(dir);
        }
        dirs
    }

    /// Takes note of a change to the real entry at `path`, and says whether it touches a cover.
    /// Only so many `levels` are looked up, starting with `path` itself.
    pub fn is_concerned_by(&mut self, path: &Path, levels: usize) -> bool {
        let is_layer = |path: &&Path| self.guards.get(*path).is_some_and(Guard::is_layer);
        let layer = path.ancestors().take(levels).find(is_layer);
        self.stale.extend(layer.map(Path::to_owned));
        layer.is_some() || self.guards.contains_key(path) || self.pins.contains_key(path)
    }

    pub fn doubt_layers(&mut self) {
        self.stale = self.layers().cloned().collect();
    }

    /// The paths at or beneath `top` that have lost their covers.
    pub fn displaced_at(&self, top: &Path, jail: &Jail) -> impl Iterator<Item = PathBuf> {
        let beneath =
            self.guards.range(top.to_owned()..).take_while(move |it| it.0.starts_with(top));
        beneath.filter_map(move |(path, guard)| {
            let in_place = match guard.mounted {
                Some((_, id)) => inside::see(jail, path) == Seen::Mount(id),
                None => self.pins.get(path).is_none_or(|pin| Some(*pin) == identity(path)),
            };
            (!in_place).then(|| path.clone())
        })
    }

    /// The layers over git's hooks: each real directory, and where the box's hooks land.
    pub fn hook_layers(&self, trees: &Trees) -> Vec<(PathBuf, PathBuf)> {
        let hooks = trees.git_dirs().map(|dir| dir.join("hooks"));
        let covered = hooks.filter(|dir| self.guards.get(dir).is_some_and(Guard::is_layer));
        covered.map(|dir| (dir.clone(), trees.upper(&dir))).collect()
    }

    /// The guarded files as they are before a survey. Its verdict that one bears no secret holds
    /// only if the file is the same afterwards.
    pub fn read_files(&self) -> HashMap<PathBuf, Version> {
        let shown = self.guards.iter().filter(|(_, guard)| !guard.hidden);
        shown.filter_map(|(path, _)| Some((path.clone(), read(path)?))).collect()
    }

    pub fn collect_edits(&mut self, trees: &Trees, stage: &Stage) -> Result<()> {
        let mut copies = self.guards.values_mut().filter_map(|guard| guard.copy.as_mut());
        copies.try_for_each(|copy| copy.collect(trees, stage))
    }

    /// What the person has removed needs no guard, and what takes its place earns no trust.
    pub fn forget_absent(&mut self) {
        self.guards.retain(|path, _| !matches!(Host.stat(path), Ok(None)));
    }

    /// Brings every cover up to date. Says whether there may be new directories to watch.
    pub fn mend(
        &mut self,
        trees: &Trees,
        earlier: &HashMap<PathBuf, Version>,
        stillness: &mut Stillness,
    ) -> Result<bool> {
        let (jail, mut last) = (stillness.supervisor.jail(), PathBuf::new());
        self.forget_absent();
        let stale = std::mem::take(&mut self.stale).into_iter();
        let covered = |path: &PathBuf| matches!(inside::see(jail, path), Seen::Mount(_));
        let stale: Vec<_> =
            stale.filter(covered).map(|at| Alteration::Refresh { at: at.into() }).collect();
        let refreshed = !stale.is_empty();
        if refreshed {
            jail.alter(stale)?;
        }
        for attempt in 0..ATTEMPTS {
            let (mut alterations, mut pending) = (self.pin(trees), Vec::new());
            for (path, guard) in &mut self.guards {
                let Some(cover) = stat(path).and_then(|real| guard.cover(path, &real, trees))
                else {
                    continue;
                };
                if matches!(cover, Cover::Copy { .. }) {
                    self.made += 1;
                    self.copy_names.extend(path.file_name().map(PathBuf::from));
                    guard.update_copy(path, trees, earlier.get(path), self.made)?;
                }
                let seen = inside::see(jail, path);
                if seen != Seen::Nothing
                    && guard.mounted.is_none_or(|(now, id)| now != cover || seen != Seen::Mount(id))
                {
                    self.made += 1;
                    alterations.push(guard.mount(cover, path, trees, self.made)?);
                    pending.push((path.clone(), cover, seen));
                }
            }
            if alterations.is_empty() {
                return Ok(refreshed || attempt > 0);
            }
            stillness.keep();
            jail.alter(alterations)?;
            for (path, cover, before) in pending {
                if let Some(guard) = self.guards.get_mut(&path) {
                    guard.mounted = match inside::see(jail, &path) {
                        Seen::Mount(id) if Seen::Mount(id) != before => Some((cover, id)),
                        _ => None,
                    };
                }
                last = path;
            }
        }
        Err(Error::Refused(format!("cannot keep {} covered", last.display())))
    }

    /// Removes the directories that were made for layers and never used.
    pub fn tidy(&self, trees: &Trees) {
        for path in self.layers() {
            let in_tree = |dir: &&Path| trees.roots().all(|root| root != *dir);
            let unchanged = |dir: &&Path| {
                let modes = [stat(dir), stat(&trees.upper(dir))].map(|it| it.map(|it| it.st_mode));
                modes[0].is_none() || modes[0] == modes[1]
            };
            for dir in path.ancestors().take_while(in_tree).take_while(unchanged) {
                let _ = fs::remove_dir(trees.upper(dir));
            }
        }
    }

    fn layers(&self) -> impl Iterator<Item = &PathBuf> {
        self.guards.iter().filter(|(_, guard)| guard.is_layer()).map(|(path, _)| path)
    }

    /// Keeps the directories above each guarded path where they are, and guarded links too. The
    /// kernel will not rename an entry on which anything is mounted, even backstage. A mount in
    /// the box's own view would do as well, but no file could be renamed across it.
    fn pin(&mut self, trees: &Trees) -> Vec<Alteration> {
        let mut wanted = BTreeSet::new();
        for path in self.guards.keys() {
            let is_link = stat(path).is_some_and(|real| Kind::of(&real) == Kind::Link);
            for entry in path.ancestors().skip(usize::from(!is_link)) {
                if trees.roots().any(|root| root == entry) || !wanted.insert(entry) {
                    break;
                }
            }
        }
        let new = wanted.into_iter().filter(|path| {
            identity(path).is_some_and(|now| self.pins.insert(path.to_path_buf(), now) != Some(now))
        });
        new.map(|path| trees.real_backstage(path))
            .map(|at| Alteration::Bind {
                source: at.clone().into(),
                at: at.into(),
                writable: false,
            })
            .collect()
    }
}

/// An inode, and its time of birth.
pub(super) type Identity = (u64, i64, u32);

pub(super) fn identity(path: &Path) -> Option<Identity> {
    let wanted = StatxFlags::INO | StatxFlags::BTIME;
    let stat = rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, wanted).ok()?;
    Some((stat.stx_ino, stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec))
}
