//! What lies where in the box, compiled into a plan's steps.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use septum_jail::{Access, BACKSTAGE, Entry, Grant, Mount, Source, Step};

/// Things are placed by their path in the box, in any order.
#[derive(Default)]
pub(crate) struct Layout {
    places: BTreeMap<PathBuf, Place>,
    /// Staging entries, all made before any layer is mounted.
    entries: Vec<Step>,
    made: HashSet<PathBuf>,
    /// Mounts in the staging area that places are made from.
    sources: Vec<Step>,
    grants: Vec<Grant>,
    layers: usize,
    /// The places whose steps have been taken already.
    built: HashSet<PathBuf>,
    /// What no view shows.
    state: PathBuf,
}

#[derive(Clone)]
enum Place {
    Entry(Entry),
    /// A directory whose first contents we choose, by making them in `skeleton`.
    Ours {
        source: PathBuf,
        skeleton: PathBuf,
        writable: bool,
    },
    /// Something of the host's, whose mount points exist already.
    Theirs {
        mount: Mount,
        is_dir: bool,
    },
}

impl Layout {
    pub(super) fn new(state: &Path) -> Self {
        Self { state: state.to_owned(), ..Self::default() }
    }

    /// Shows the host's directory `real` at `at`, without the `hidden` names or Septum's state.
    pub(super) fn view(&mut self, at: &Path, real: &Path, hidden: &[PathBuf]) {
        self.view_with(at, real, hidden, &[]);
    }

    /// As [`Self::view`], with `directories` there whether or not the host has them.
    pub(super) fn view_with(
        &mut self,
        at: &Path,
        real: &Path,
        hidden: &[PathBuf],
        directories: &[&str],
    ) {
        let added = directories.iter().map(|name| (name.into(), Entry::Dir { mode: 0o755 }));
        let state = self.state.strip_prefix(real).ok().map(Path::to_owned);
        let hidden = hidden.iter().cloned().chain(state).map(|name| (name, Entry::Whiteout));
        self.covered(at, real, hidden.chain(added).collect(), false);
    }

    /// As [`Self::view`], with `entries` in place of the host's.
    pub(super) fn covered(
        &mut self,
        at: &Path,
        real: &Path,
        entries: Vec<(PathBuf, Entry)>,
        as_guest: bool,
    ) {
        let cover = (!entries.is_empty()).then(|| self.layer());
        if let Some(cover) = &cover {
            entries.into_iter().for_each(|(name, entry)| self.make(cover.join(name), entry));
        }
        self.mount(at, Mount::View { source: real.into(), cover: cover.map(Into::into), as_guest });
    }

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
        self.place(at.to_owned(), Place::Ours { source, skeleton, writable: true });
        self.grant(at, Access::All);
    }

    /// A read-only directory with nothing in it but what is placed there.
    pub(super) fn empty(&mut self, at: &Path) {
        let skeleton = self.layer();
        self.place(
            at.to_owned(),
            Place::Ours { source: skeleton.clone(), skeleton, writable: false },
        );
    }

    pub(super) fn mount(&mut self, at: impl Into<PathBuf>, mount: Mount) {
        self.place(at.into(), Place::Theirs { mount, is_dir: true });
    }

    pub(super) fn device(&mut self, path: &str) {
        let mount = Mount::Device { source: path.into() };
        self.place(path.into(), Place::Theirs { mount, is_dir: false });
    }

    /// Binds one file or socket, read-only.
    pub(super) fn file(&mut self, at: impl Into<PathBuf>, source: impl Into<PathBuf>) {
        let mount = Mount::Bind { source: Source(source.into()), writable: false };
        self.place(at.into(), Place::Theirs { mount, is_dir: false });
    }

    /// Has a mount at or above `at` cover what was built there.
    pub(super) fn abandon(&mut self, at: &Path) {
        self.places.remove(at);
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

    /// Whether nothing is placed at or beneath `path`.
    pub(super) fn is_vacant(&self, path: &Path) -> bool {
        self.places.range(path.to_owned()..).next().is_none_or(|(at, _)| !at.starts_with(path))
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

    /// The steps for all that was placed since the last call.
    pub(super) fn compile(&mut self) -> Vec<Step> {
        let (places, mut mounts) = (std::mem::take(&mut self.places), Vec::new());
        // The places that enclose the current one: its skeleton if it has one, and whether a new
        // mount there covers what was built beneath.
        let mut enclosing = vec![(Path::new("/"), Some(PathBuf::from("root")), false)];
        for (at, place) in &places {
            while enclosing.pop_if(|(outer, ..)| !at.starts_with(outer)).is_some() {}
            let Some((outer, skeleton, covered)) = enclosing.last() else { continue };
            let due = *covered || !self.built.contains(at);
            let spot = skeleton.as_ref().zip(at.strip_prefix(outer).ok()).map(|(a, b)| a.join(b));
            let skeleton = match place {
                Place::Entry(Entry::Dir { .. }) => spot.clone(),
                Place::Ours { skeleton, .. } => Some(skeleton.clone()),
                _ => None,
            };
            enclosing.push((at, skeleton, *covered || (due && !matches!(place, Place::Entry(_)))));
            if !due {
                continue;
            }
            let directory = Entry::Dir { mode: 0o755 };
            let (entry, mount) = match place.clone() {
                Place::Entry(entry) => (entry, None),
                Place::Ours { source, writable, .. } => {
                    (directory, Some(Mount::Bind { source: source.into(), writable }))
                }
                Place::Theirs { mount, is_dir: true } => (directory, Some(mount)),
                Place::Theirs { mount, .. } => {
                    (Entry::File { bytes: Vec::new(), mode: 0o644 }, Some(mount))
                }
            };
            if let Some(spot) = spot {
                self.make(spot, entry);
            }
            let inside = Path::new("root").join(at.strip_prefix("/").unwrap_or(at));
            mounts.extend(mount.map(|mount| Step::Mount { at: inside, mount }));
            self.built.insert(at.clone());
        }
        self.places = places;
        self.entries.drain(..).chain(self.sources.drain(..)).chain(mounts).collect()
    }

    pub(super) fn grants(self) -> Vec<Grant> {
        self.grants
    }

    fn place(&mut self, at: PathBuf, place: Place) {
        self.built.remove(&at);
        self.places.insert(at, place);
    }

    fn lacks(&self, directory: &Path) -> bool {
        !matches!(directory.to_str(), Some("" | "root")) && !self.made.contains(directory)
    }
}
