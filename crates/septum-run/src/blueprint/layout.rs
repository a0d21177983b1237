//! What lies where in the box, compiled into a plan's steps.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use septum_jail::{Access, BACKSTAGE, Entry, Grant, Mount, Source, Step};

/// Things are placed by their path in the box, in any order.
#[derive(Default)]
pub(super) struct Layout {
    places: BTreeMap<PathBuf, Place>,
    /// Staging entries, all made before any layer is mounted.
    entries: Vec<Step>,
    made: HashSet<PathBuf>,
    /// Mounts in the staging area that places are made from.
    sources: Vec<Step>,
    grants: Vec<Grant>,
    layers: usize,
}

enum Place {
    Entry(Entry),
    /// A directory whose first contents we choose, by making them in `skeleton`.
    Ours {
        source: PathBuf,
        skeleton: PathBuf,
    },
    /// Something of the host's, whose mount points exist already.
    Theirs {
        mount: Mount,
        is_dir: bool,
    },
}

impl Layout {
    /// A file, link or empty directory. It is left out where the host's own is in view.
    pub(super) fn entry(&mut self, at: impl Into<PathBuf>, entry: Entry) {
        self.places.entry(at.into()).or_insert(Place::Entry(entry));
    }

    pub(super) fn link(&mut self, at: impl Into<PathBuf>, target: impl Into<PathBuf>) {
        self.entry(at, Entry::Link { target: Source(target.into()) });
    }

    /// A writable directory, bound from the staging path `source`.
    pub(super) fn ours(&mut self, at: &Path, source: PathBuf, skeleton: PathBuf) {
        self.directory(&skeleton, 0o755);
        self.places.insert(at.to_owned(), Place::Ours { source, skeleton });
        self.grant(at, Access::All);
    }

    pub(super) fn mount(&mut self, at: impl Into<PathBuf>, mount: Mount) {
        self.places.insert(at.into(), Place::Theirs { mount, is_dir: true });
    }

    /// Binds one file, device or socket, read-only.
    pub(super) fn file(&mut self, at: impl Into<PathBuf>, source: impl Into<PathBuf>) {
        let mount = Mount::Bind { source: Source(source.into()), writable: false };
        self.places.insert(at.into(), Place::Theirs { mount, is_dir: false });
    }

    pub(super) fn grant(&mut self, path: impl Into<PathBuf>, access: Access) {
        self.grants.push(Grant { path: Source(path.into()), access });
    }

    /// Landlock adds up the grants along a path, so those above `path` lose their sockets too.
    pub(super) fn grant_without_sockets(&mut self, path: &Path) {
        let above =
            |grant: &&mut Grant| grant.access == Access::All && path.starts_with(&grant.path.0);
        self.grants.iter_mut().filter(above).for_each(|grant| grant.access = Access::Write);
        self.grant(path, Access::Write);
    }

    /// Binds a directory where only init can reach it.
    pub(super) fn backstage(&mut self, name: impl AsRef<Path>, source: &Path, writable: bool) {
        let at = Path::new(BACKSTAGE).join(name);
        self.directory(&at, 0o755);
        self.sources
            .push(Step::Mount { at, mount: Mount::Bind { source: source.into(), writable } });
    }

    /// Whether `path` is at or beneath something of the host's that the box shows.
    pub(super) fn shows(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find_map(|at| self.places.get(at));
        matches!(nearest, Some(Place::Theirs { .. }))
    }

    /// A new, empty staging directory.
    pub(super) fn layer(&mut self) -> PathBuf {
        self.layers += 1;
        let path = PathBuf::from(self.layers.to_string());
        self.directory(&path, 0o755);
        path
    }

    /// Makes a staging entry, and its parents.
    pub(super) fn make(&mut self, path: PathBuf, entry: Entry) {
        if self.made.contains(&path) {
            return;
        }
        if let Some(parent) = path.parent().filter(|parent| self.lacks(parent)) {
            self.directory(parent, 0o755);
        }
        self.made.insert(path.clone());
        self.entries.push(Step::Make { path, entry });
    }

    pub(super) fn directory(&mut self, path: &Path, mode: u32) {
        self.make(path.to_owned(), Entry::Dir { mode });
    }

    /// Adds a step on staging entries, in the order given.
    pub(super) fn step(&mut self, step: Step) {
        self.entries.push(step);
    }

    /// Mounts something in the staging area, and says where.
    pub(super) fn source(&mut self, mount: Mount) -> PathBuf {
        let at = self.layer();
        self.sources.push(Step::Mount { at: at.clone(), mount });
        at
    }

    pub(super) fn compile(mut self) -> (Vec<Step>, Vec<Grant>) {
        let mut mounts = Vec::new();
        // The places that enclose the current one, each with its skeleton if it has one.
        let mut enclosing = vec![(PathBuf::from("/"), Some(PathBuf::from("root")))];
        for (at, place) in std::mem::take(&mut self.places) {
            enclosing.retain(|(outer, _)| at.starts_with(outer));
            let spot = enclosing.last().and_then(|(outer, skeleton)| {
                Some(skeleton.as_ref()?.join(at.strip_prefix(outer).ok()?))
            });
            let directory = Entry::Dir { mode: 0o755 };
            let (entry, mount, skeleton) = match place {
                Place::Entry(entry @ Entry::Dir { .. }) => (entry, None, spot.clone()),
                Place::Entry(entry) => (entry, None, None),
                Place::Ours { source, skeleton } => {
                    let bind = Mount::Bind { source: source.into(), writable: true };
                    (directory, Some(bind), Some(skeleton))
                }
                Place::Theirs { mount, is_dir: true } => (directory, Some(mount), None),
                Place::Theirs { mount, is_dir: false } => {
                    (Entry::File { bytes: Vec::new(), mode: 0o644 }, Some(mount), None)
                }
            };
            if let Some(spot) = spot {
                self.make(spot, entry);
            }
            let inside = Path::new("root").join(at.strip_prefix("/").unwrap_or(&at));
            mounts.extend(mount.map(|mount| Step::Mount { at: inside, mount }));
            enclosing.push((at, skeleton));
        }
        self.entries.extend(self.sources.into_iter().chain(mounts));
        (self.entries, self.grants)
    }

    fn lacks(&self, directory: &Path) -> bool {
        !matches!(directory.to_str(), Some("" | "root")) && !self.made.contains(directory)
    }
}
