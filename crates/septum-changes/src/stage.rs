//! A run's stage: the directories that take its writes, and what is known of their start.
//!
//! ```text
//! stage.json        the trees, and when the run began
//! upperT/, workT/   the overlay's directories for tree T
//! changes-N/        each batch that reached the gate
//! ```

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rustix::process::{getegid, geteuid};
use septum_project::{Secret, Survey};
use serde::{Deserialize, Serialize};

use crate::Outcome;
use crate::batch::{Batch, Origin};
use crate::change::{Change, Key};
use crate::disk::stored::{self, Span, Sync};
use crate::disk::{
    Copier, Node, RelPath, Root, Time, any_bytes, now, remove_tree, stamps_finely, wait_past,
};
use crate::error::{Context, Error, Result};
use crate::gate::budget::Progress;
use crate::live::Snapshot;
use crate::reconcile::base::Base;
use crate::scan::is_untouched;
use crate::transaction::Lock;

const MANIFEST: &str = "stage.json";
/// How the names of the stage's other entries in the run's directory begin.
const OWN: [&str; 6] = ["upper", "work", "snapshot", "changes-", "peek-", "superseded"];

pub struct Stage {
    pub(crate) places: Places,
    /// An entry of a real tree that was touched after this was edited beside the run.
    pub(crate) started: Time,
    pub(crate) base: Base,
    trees: Vec<Tree>,
    progress: Mutex<Progress>,
    notes: Mutex<Notes>,
    /// By tree, those that this process has taken.
    pub(crate) snapshots: BTreeMap<usize, Arc<Snapshot>>,
}

/// The directories that a stage works with. All are real paths.
#[derive(Clone, Debug)]
pub struct Places {
    /// Septum's state directory.
    pub state: PathBuf,
    /// What the project keeps between runs.
    pub project: PathBuf,
    /// The run's own directory, whose name is the run's id.
    pub run: PathBuf,
    /// The person's home, where git's own settings are.
    pub home: PathBuf,
}

/// A directory that the box may change. The first tree of a stage is the project.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tree {
    #[serde(with = "any_bytes")]
    pub real: PathBuf,
    pub kind: TreeKind,
    pub survey: Option<Survey>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TreeKind {
    /// Seen through an overlay.
    Staged,
    /// Written directly, and compared with a snapshot.
    Live,
    /// The box has an empty directory in its place. Work left there is held.
    Kept {
        /// Where the box's writes land, in the run's directory. It need not exist.
        #[serde(with = "any_bytes")]
        upper: PathBuf,
    },
}

/// What to mount for one tree.
pub struct Layer<'a> {
    pub tree: &'a Tree,
    pub upper: PathBuf,
    /// Only a staged tree has one.
    pub work: Option<PathBuf>,
}

/// What is learnt while the run goes on.
#[derive(Default)]
pub(crate) struct Notes {
    /// Entries of an upper layer that are no change as long as they stay as they are.
    pub seen: BTreeMap<Key, Seen>,
    /// Paths of live trees that the box cannot change.
    pub guarded: Vec<Key>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Seen {
    pub upper: Option<Node>,
    /// The same version in the real tree.
    pub real: Option<Node>,
    /// The batch that has a copy of it, and where.
    pub copy: Option<(usize, Span)>,
}

#[derive(Serialize, Deserialize)]
struct Manifest<Trees> {
    started: Time,
    #[serde(with = "any_bytes")]
    home: PathBuf,
    /// Relative to the state directory, which may be moved.
    #[serde(with = "any_bytes")]
    project: PathBuf,
    trees: Trees,
    seen: Vec<(Key, Seen)>,
    guarded: Vec<Key>,
}

impl Stage {
    /// Makes the stage. Call this just before the box starts.
    pub fn prepare(places: Places, mut trees: Vec<Tree>) -> Result<Self> {
        for tree in &mut trees {
            if let TreeKind::Kept { upper } = &mut tree.kind {
                *upper = upper.strip_prefix(&places.run).unwrap_or(upper).into();
            }
        }
        let (started, (notes, progress)) = (now(), Default::default());
        let base = trees.first().map(|project| Base::open(&project.real)).unwrap_or_default();
        let mut snapshots = BTreeMap::new();
        let stage =
            Self { places, started, base, trees, progress, notes, snapshots: BTreeMap::new() };
        for (number, layer) in
            stage.layers().enumerate().filter(|(number, _)| !stage.is_kept(*number))
        {
            for dir in layer.work.iter().chain([&layer.upper]) {
                fs::create_dir(dir).on("create", dir)?;
            }
            if layer.tree.kind == TreeKind::Staged {
                // An overlay cannot copy up an entry whose owner or group the box does not map.
                let foreign = layer.tree.survey.iter().flat_map(|survey| &survey.foreign);
                stage.copy_up(number, foreign.filter_map(|path| RelPath::new(path)))?;
            } else {
                snapshots.insert(number, Snapshot::take(&stage, number)?.into());
            }
        }
        stage.save()?;
        Ok(Self { snapshots, ..stage })
    }

    /// The stage of the run in `run`; `None` if that run left no changes.
    pub fn open(state: &Path, run: &Path) -> Result<Option<Self>> {
        let manifest = stored::load::<Manifest<Vec<Tree>>>(&run.join(MANIFEST))?;
        Ok(manifest.map(|Manifest { started, home, project, trees, seen, guarded }| Self {
            places: Places {
                state: state.into(),
                project: state.join(project),
                run: run.into(),
                home,
            },
            started,
            base: Base::default(),
            progress: Mutex::default(),
            trees,
            notes: Mutex::new(Notes { seen: seen.into_iter().collect(), guarded }),
            snapshots: BTreeMap::new(),
        }))
    }

    /// In the order of the trees.
    pub fn layers(&self) -> impl Iterator<Item = Layer<'_>> {
        self.trees.iter().enumerate().map(|(number, tree)| Layer {
            tree,
            upper: self.upper(number),
            work: (tree.kind == TreeKind::Staged)
                .then(|| self.places.run.join(format!("work{number}"))),
        })
    }

    pub fn trees(&self) -> &[Tree] {
        &self.trees
    }

    /// Whether the box wrote straight to a real tree.
    pub fn is_live(&self) -> bool {
        self.trees.iter().any(|tree| tree.kind == TreeKind::Live)
    }

    /// Deletes the stage with every version that it keeps.
    pub(crate) fn remove(&self) -> Result<()> {
        // Without its manifest, a half-removed stage is not taken for a damaged one.
        let (run, manifest) = (&self.places.run, self.manifest());
        fs::remove_file(&manifest).on("remove", &manifest)?;
        let is_own = |entry: &fs::DirEntry| {
            OWN.iter().any(|own| entry.file_name().as_encoded_bytes().starts_with(own.as_bytes()))
        };
        let own: Vec<_> = fs::read_dir(run)
            .on("list", run)?
            .flatten()
            .filter(is_own)
            .map(|entry| entry.path())
            .collect();
        let kept =
            (0..self.trees.len()).filter(|tree| self.is_kept(*tree)).map(|tree| self.upper(tree));
        own.into_iter().chain(kept).try_for_each(|dir| remove_tree(&dir).on("remove", &dir))
    }

    pub(crate) fn manifest(&self) -> PathBuf {
        self.places.run.join(MANIFEST)
    }

    /// Removes the stage of a run that has ended, if what is left in it `may_go`.
    pub fn remove_if(&self, may_go: impl Fn(&Outcome) -> bool) -> Result<bool> {
        let _lock = self.lock()?;
        let mut batches = self.batches()?;
        let goes = is_final(&batches) && may_go(&Outcome::of(&mut batches));
        drop(batches);
        if goes { self.remove().map(|()| true) } else { Ok(false) }
    }

    pub(crate) fn id(&self) -> String {
        self.places.run.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn upper(&self, tree: usize) -> PathBuf {
        match &self.trees[tree].kind {
            TreeKind::Kept { upper } => self.places.run.join(upper),
            _ => self.places.run.join(format!("upper{tree}")),
        }
    }

    pub(crate) fn is_kept(&self, tree: usize) -> bool {
        matches!(self.trees[tree].kind, TreeKind::Kept { .. })
    }

    pub(crate) fn lock(&self) -> Result<Lock> {
        Lock::take(&self.places.state, &self.id())
    }

    /// Removes what only a running box needs.
    pub(crate) fn remove_workings(&self) -> Result<()> {
        let working = |(number, layer): (usize, Layer)| match layer.tree.kind {
            TreeKind::Live => Some(Snapshot::dir(self, number)),
            _ => layer.work,
        };
        self.layers()
            .enumerate()
            .filter_map(working)
            .try_for_each(|dir| remove_tree(&dir).on("remove", &dir))
    }

    /// Whether it is plain at a glance that the run has changed nothing.
    pub(crate) fn is_idle(&self) -> Result<bool> {
        let mut trees = 0..self.trees.len();
        let idle =
            trees.try_fold(true, |idle, tree| Ok::<_, Error>(idle && is_untouched(self, tree)?))?;
        Ok(idle && !self.is_live() && !self.batch_dir(0).exists())
    }

    pub(crate) fn batch_dir(&self, number: usize) -> PathBuf {
        self.places.run.join(format!("changes-{number}"))
    }

    /// The stored batches, oldest first.
    pub(crate) fn batches(&self) -> Result<Vec<Batch<'_>>> {
        (0..).map_while(|number| Batch::load(self, self.batch_dir(number)).transpose()).collect()
    }

    pub(crate) fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock()
    }

    pub(crate) fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock()
    }

    pub(crate) fn save(&self) -> Result<()> {
        let (Places { state, project, run, home }, notes) = (&self.places, self.notes());
        let manifest = Manifest {
            started: self.started,
            home: home.clone(),
            project: project.strip_prefix(state).unwrap_or(project).into(),
            trees: &self.trees,
            seen: notes.seen.iter().map(|(key, seen)| (key.clone(), *seen)).collect(),
            guarded: notes.guarded.clone(),
        };
        stored::save(&run.join(MANIFEST), &manifest, Sync::No)
    }

    /// Copies entries, and the directories above them, from a real tree into its upper layer.
    pub(crate) fn copy_up(&self, tree: usize, paths: impl Iterator<Item = RelPath>) -> Result<()> {
        let (real, upper) = (Root::open(&self.trees[tree].real)?, Root::open(self.upper(tree))?);
        let mut wanted: Vec<_> =
            paths.flat_map(|path| path.lineage().collect::<Vec<_>>()).collect();
        wanted.push(RelPath::default());
        wanted.sort();
        wanted.dedup();
        let owner = (geteuid().as_raw(), getegid().as_raw());
        let mut notes = self.notes();
        let (mut copier, mut copied) = (Copier::up(&real, &upper, owner), Vec::new());
        for path in
            wanted.into_iter().filter(|path| !notes.seen.contains_key(&(tree, path.clone())))
        {
            let concealed = |survey: &Survey| {
                survey.is_hidden(path.as_path()) || survey.secret(path.as_path()).is_some()
            };
            if self.trees[tree].survey.as_ref().is_some_and(concealed) {
                continue;
            }
            let copy = |node| copier.entry(&path, &path, node).map(|()| node);
            match real.stat(&path).and_then(|node| node.map(copy).transpose()) {
                // What the person cannot read, the box cannot change.
                Err(error) if error.is(rustix::io::Errno::ACCESS) => {}
                node => copied.extend(node?.map(|node| (path, node))),
            }
        }
        copier.finish()?;
        let must_wait = copied.iter().any(|(_, node)| !node.is_dir()) && !stamps_finely(&upper)?;
        for (path, node) in copied {
            let seen = Seen { upper: upper.stat(&path)?, real: Some(node), copy: None };
            notes.seen.insert((tree, path), seen);
        }
        if must_wait {
            wait_past(now());
        }
        Ok(())
    }

    /// Whether someone other than this run has touched an entry of a real tree since the start.
    pub(crate) fn is_edited(&self, key: &Key, node: &Node) -> bool {
        let seen = self.notes().seen.get(key).and_then(|seen| seen.real);
        node.touched_since(self.started) && seen.is_none_or(|seen| seen.ctime != node.ctime)
    }

    pub(crate) fn full(&self, change: &Change) -> PathBuf {
        self.trees[change.tree].real.join(change.path.as_path()).components().collect()
    }

    /// Relative inside the project, else absolute.
    pub(crate) fn shown(&self, change: &Change) -> PathBuf {
        match change.tree {
            0 if change.path.is_root() => ".".into(),
            0 => change.path.as_path().into(),
            _ => self.full(change),
        }
    }

    /// The innermost tree that an absolute path lies in.
    pub(crate) fn locate(&self, path: &Path) -> Option<Key> {
        let inside = |(number, tree): (usize, &Tree)| {
            Some((number, RelPath::new(path.strip_prefix(&tree.real).ok()?)?))
        };
        self.trees.iter().enumerate().filter_map(inside).min_by_key(|(_, path)| path.bytes().len())
    }

    pub(crate) fn survey(&self, tree: usize) -> Option<&Survey> {
        self.trees[tree].survey.as_ref()
    }

    pub(crate) fn secret(&self, change: &Change) -> Option<&Secret> {
        self.survey(change.tree)?.secret(change.path.as_path())
    }

    pub(crate) fn is_hidden(&self, change: &Change) -> bool {
        self.survey(change.tree).is_some_and(|survey| survey.is_hidden(change.path.as_path()))
    }

    /// Whether the box never saw this path's real content.
    pub(crate) fn is_concealed(&self, change: &Change) -> bool {
        change.concealed || self.secret(change).is_some() || self.is_hidden(change)
    }
}

pub(crate) fn is_final(batches: &[Batch]) -> bool {
    batches.last().is_some_and(|batch| batch.ledger.origin == Origin::Upper)
}
