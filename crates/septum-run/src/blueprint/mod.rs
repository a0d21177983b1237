//! Works out the [`Plan`] of a run's box: what it shows, and where its writes go.

mod environment;
mod home;
mod layout;
mod libraries;
mod neighbours;
mod system;
mod toolchains;

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub(crate) use environment::{Environment, environment};
pub(crate) use layout::Layout;
use septum_changes::{Layer, Stage};
use septum_jail::{Access, Entry, Identity, Landlock, Mount, Plan, Source, Step, Upper};
use septum_policy::Policy;
use septum_project::{HomeFile, Shim, ShimKind};
pub(crate) use system::begin;

use crate::error::{At, Error, Result};
use crate::limits::{Cgroup, Limits};
use crate::live;
use crate::network::Furnishings;
use crate::record::Scene;
use crate::scratch::Scratch;

/// Room in the box's tmpfs for its skeleton and stand-ins, beyond the disk limit.
const SKELETON_BYTES: u64 = 16 << 20;

/// What a plan is made from. All paths are real but `home_as_given`.
pub(crate) struct Site<'a> {
    /// From [`begin`].
    pub layout: Layout,
    pub identity: Identity,
    pub home: &'a Path,
    pub home_as_given: &'a Path,
    pub project: &'a Path,
    /// What Septum keeps of the project between runs.
    pub project_dir: &'a Path,
    pub state: &'a Path,
    pub scene: Option<&'a Scene>,
    pub policy: &'a Policy,
    pub stage: &'a Stage,
    pub run: &'a Path,
    pub scratch: &'a Scratch,
    pub home_files: Vec<HomeFile>,
    pub furnishings: &'a Furnishings,
}

struct Blueprint<'a> {
    layout: Layout,
    identity: Identity,
    home: &'a Path,
    home_as_given: &'a Path,
    project: &'a Path,
    /// A link by which the caller came into the project, and where it leads.
    entrance: Option<(PathBuf, PathBuf)>,
    project_dir: &'a Path,
    state: &'a Path,
    /// In a replay, the trees are copies that stand where the originals stood.
    scene: Option<&'a Scene>,
    /// The host's directories that the workload can change.
    trees: Vec<&'a Path>,
    /// The names in the host's home.
    at_home: HashSet<OsString>,
    /// The files in the home of which the box has its own versions.
    settings: Vec<PathBuf>,
}

pub(crate) fn plan(site: Site, limits: &Limits, cgroup: Option<&Cgroup>) -> Result<Plan> {
    let Site { identity, home, home_as_given, project, state, scene, .. } = site;
    let layers: Vec<Layer> =
        site.stage.layers().filter(|layer| layer.tree.survey.is_some()).collect();
    let trees = layers.iter().map(|layer| Scene::place(scene, &layer.tree.real)).collect();
    let names = std::fs::read_dir(home).into_iter().flatten().flatten();
    let mut blueprint = Blueprint {
        layout: site.layout,
        identity,
        home,
        home_as_given,
        project,
        entrance: None,
        project_dir: site.project_dir,
        settings: site.home_files.iter().map(|file| home.join(&file.path)).collect(),
        state,
        scene,
        trees,
        at_home: names.map(|entry| entry.file_name()).collect(),
    };
    let hooks = septum_project::git_directories(&site.home_files, home);
    let links = blueprint.hide_neighbours();
    blueprint.entrance();
    blueprint.home(site.scratch, site.home_files)?;
    site.policy.files.read.iter().try_for_each(|path| blueprint.readable(path))?;
    blueprint.toolchains();
    blueprint.libraries();
    hooks.iter().for_each(|directory| blueprint.hooks(directory));
    layers.iter().enumerate().try_for_each(|(number, layer)| blueprint.tree(number, layer))?;
    if site.stage.is_live() {
        blueprint.layout.backstage(live::RUN, site.run, true);
    }
    blueprint.furnish(site.furnishings)?;
    blueprint.restore_links(links);
    Ok(Plan {
        tmpfs_bytes: limits.disk.min(1 << 50) + SKELETON_BYTES,
        steps: blueprint.layout.compile(),
        landlock: Some(Landlock { grants: blueprint.layout.grants(), light: site.stage.is_live() }),
        rlimits: limits.rlimits(cgroup),
        processors: limits.cpus.map(|cpus| cpus.ceil() as usize),
    })
}

/// The project's parent, where `git worktree add ../fix` needs it writable and the home does not
/// make it so. Temporary and system directories stay what they are.
pub(crate) fn beside<'a>(project: &'a Path, home: &Path) -> Option<&'a Path> {
    let taken = |parent: &Path| {
        ["/", "/var"].iter().chain(&system::TEMPORARY).any(|own| parent == Path::new(own))
            || ["/usr", "/opt", "/etc", "/nix"].iter().any(|system| parent.starts_with(system))
    };
    project.parent().filter(|parent| !parent.starts_with(home) && !taken(parent))
}

/// Whose files the box treats as the caller's own in a tree with this owner.
pub(crate) fn owner(identity: Identity, tree: &Path) -> Result<(u32, u32)> {
    if !identity.root {
        return Ok((identity.uid, identity.gid));
    }
    tree.metadata().map(|tree| (tree.uid(), tree.gid())).at("open", tree)
}

impl Blueprint<'_> {
    /// Gives the project the name that the caller's shell knows it by.
    fn entrance(&mut self) {
        let given = std::env::var_os("PWD").filter(|_| self.scene.is_none());
        let Some(given) = given.map(|path| self.named(path.as_ref())) else { return };
        if !given.is_absolute() || given.starts_with(self.project) {
            return;
        }
        let inside = |path: &Path| {
            let real = path.canonicalize().ok().filter(|real| real.starts_with(self.project))?;
            Some((path.to_owned(), real))
        };
        self.entrance = given.ancestors().filter_map(inside).last();
        if let Some((link, real)) = &self.entrance {
            self.layout.link(link, real);
        }
    }

    /// A `files.read` entry.
    fn readable(&mut self, path: &Path) -> Result<()> {
        let real = path.canonicalize().at("show", path)?;
        if self.home.starts_with(&real) || real.starts_with(self.state) {
            return Err(Error::Refused(format!(
                "cannot show {}: that would take in the whole home directory or Septum's own state. \
                 Name the directories that the command needs.",
                path.display()
            )));
        }
        let named = self.named(path);
        if named != real {
            self.layout.link(named, &real);
        }
        let metadata = real.metadata().at("show", path)?;
        if self.is_writable(&real) || self.layout.shows(&real) {
        } else if metadata.is_dir() {
            self.layout.view(&real, &real, &[]);
        } else if metadata.is_file() {
            self.layout.file(&real, &real);
        } else {
            let message = format!(
                "cannot show {}: it is no file or directory. For a socket, use --socket.",
                path.display()
            );
            return Err(Error::Refused(message));
        }
        Ok(())
    }

    fn tree(&mut self, number: usize, layer: &Layer) -> Result<()> {
        let real = &layer.tree.real;
        if Path::new(system::LOADER_CACHE).starts_with(real) {
            self.layout.abandon(system::LOADER_CACHE.as_ref());
        }
        let host = self.adopted(real, owner(self.identity, real)?);
        let Some(work) = &layer.work else {
            self.layout.backstage(live::backstage_name(number), &host, false);
            self.layout.mount(real, Mount::Bind { source: host.into(), writable: true });
            // Sockets of the host's may lie in a live tree, and stay out of reach.
            self.layout.grant_without_sockets(real);
            return Ok(());
        };
        // A recorded tree has its stand-ins already.
        let (real, survey) = (Scene::place(self.scene, real), layer.tree.survey.as_ref());
        let shims =
            survey.filter(|_| self.scene.is_none()).map(|survey| survey.shims()).transpose()?;
        let cover = shims.filter(|shims| !shims.is_empty()).map(|shims| self.shims(shims));
        let lowers = cover.into_iter().chain([host]).map(Source).collect();
        let upper = Upper { dir: layer.upper.clone().into(), work: work.clone().into() };
        self.layout.mount(real, Mount::Overlay { lowers, upper });
        self.layout.grant(real, Access::All);
        Ok(())
    }

    /// The layer of stand-ins and hidden names that lies over a tree.
    fn shims(&mut self, shims: Vec<Shim>) -> PathBuf {
        let layer = self.layout.layer();
        let mut stamps = Vec::new();
        for Shim { path, kind } in shims {
            let path = layer.join(path);
            let (entry, stamp) = match kind {
                ShimKind::Dir { mode, mtime } => (Entry::Dir { mode }, Some((mode, mtime))),
                ShimKind::File { bytes, mode, mtime } => {
                    (Entry::File { bytes, mode }, Some((mode, mtime)))
                }
                ShimKind::Hidden => (Entry::Whiteout, None),
            };
            stamps.extend(stamp.map(|(mode, mtime)| Step::Stamp {
                path: path.clone(),
                mode,
                mtime: Some(mtime),
            }));
            self.layout.step(Step::Make { path, entry });
        }
        stamps.into_iter().for_each(|stamp| self.layout.step(stamp));
        layer
    }

    fn furnish(&mut self, furnishings: &Furnishings) -> Result<()> {
        for (host, inside) in &furnishings.files {
            self.layout.file(inside, host);
        }
        for (host, theirs) in &furnishings.covers {
            let shown = |real: &PathBuf| self.layout.shows(real) && !self.is_writable(real);
            if let Some(theirs) = theirs.canonicalize().ok().filter(shown) {
                self.layout.file(theirs, host);
            }
        }
        for (host, inside) in &furnishings.sockets {
            let inside = self.named(inside);
            let inside = inside
                .strip_prefix("/var/run")
                .map_or(inside.clone(), |rest| Path::new("/run").join(rest));
            self.layout.file(&inside, host.canonicalize().at("show", host)?);
            self.layout.grant(inside, Access::All);
        }
        Ok(())
    }

    /// The source to mount for a host directory: for root, one on which the owner's files are root's.
    fn adopted(&mut self, real: &Path, (uid, gid): (u32, u32)) -> PathBuf {
        match self.identity.root && (uid, gid) != (self.identity.uid, self.identity.gid) {
            true => self.layout.source(Mount::Adopted { source: real.into(), uid, gid }),
            false => real.to_owned(),
        }
    }

    /// Saves looking for each of the many things that a home might hold.
    fn may_be_at_home(&self, path: impl AsRef<Path>) -> bool {
        path.as_ref().iter().next().is_some_and(|top| self.at_home.contains(top))
    }

    /// Whether `path` goes by way of a writable tree, where it could be a link to anywhere.
    fn is_planted(&self, path: &Path) -> bool {
        path.ancestors().any(|step| step.canonicalize().is_ok_and(|real| self.is_writable(&real)))
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.trees.iter().any(|tree| path.starts_with(tree))
    }
}
