//! The state directory and its register of runs.
//!
//! ```text
//! audit.key, ledger.jsonl   the audit key and the ledger
//! index.jsonl               a line for each run, in the order they began
//! runs/ID/run.jsonl         what is known of a run; its supervisor holds a lock on this
//! runs/ID/audit.jsonl       its audit log
//! runs/.next/               empty: made ahead of need for the next run
//! live/ID.PROJECT           a hard link to run.jsonl, until the run has ended
//! held/ID                   another, while its changes wait for a person
//! projects/PROJECT/         what a project keeps between runs
//! ```
//!
//! Starting a run only appends, and reads nothing that grows with history.

mod error;
mod index;
mod meta;
mod proof;
mod run_dir;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};
use septum_audit::Ledger;
use septum_project::Project;
use sha2::{Digest, Sha256};

use error::{During, if_present, if_readable};
pub use error::{Error, Result};
pub use meta::{Meta, State};
pub use run_dir::RunDir;

const NEXT: &str = ".next";

/// The state directory. Cheap to clone.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    root: PathBuf,
    ledger: OnceLock<Ledger>,
}

impl Store {
    /// Opens `$SEPTUM_HOME`, else `$XDG_STATE_HOME/septum`, else `~/.local/state/septum`.
    pub fn open() -> Result<Self> {
        let named = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let states = || {
            let xdg = named("XDG_STATE_HOME").filter(|path| path.is_absolute());
            xdg.or_else(|| Some(env::home_dir()?.join(".local/state")))
        };
        let root = named("SEPTUM_HOME").or_else(|| Some(states()?.join("septum")));
        Self::at(&root.ok_or(Error::NoHome)?)
    }

    /// Opens the state directory at `root`, making it if need be.
    pub fn at(root: &Path) -> Result<Self> {
        let runs = root.join("runs");
        let found = match fs::metadata(&runs) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                make_private(root).map_err(|error| match error {
                    Error::Io { path, source, .. } => Error::NoPlace { root: path, source },
                    other => other,
                })?;
                // A directory that already holds other things keeps its mode, and so does one
                // that is not ours to change; all that goes into it is private anyway.
                if fs::read_dir(root).during("read", root)?.next().is_none() {
                    let _ = fs::set_permissions(root, Permissions::from_mode(0o700));
                }
                // `runs` comes last, since it stands for the rest.
                for name in ["live", "projects", "runs"] {
                    make_private(&root.join(name))?;
                }
                spread_out(&runs);
                fs::metadata(&runs)
            }
            other => other,
        };
        let owner = found.during("open", &runs)?.uid();
        if owner != rustix::process::geteuid().as_raw() {
            return Err(Error::Foreign { root: root.to_owned(), owner });
        }
        let root = root.canonicalize().during("open", root)?;
        Ok(Self(Arc::new(Inner { root, ledger: OnceLock::new() })))
    }

    /// The directory's real path. No box may see it.
    pub fn root(&self) -> &Path {
        &self.0.root
    }

    pub fn ledger(&self) -> Result<&Ledger> {
        if let Some(ledger) = self.0.ledger.get() {
            return Ok(ledger);
        }
        let ledger = Ledger::open(self.root())?;
        Ok(self.0.ledger.get_or_init(|| ledger))
    }

    /// Where the project at `root` keeps things between runs. The directory exists on return.
    pub fn project_dir(&self, root: &Path) -> Result<PathBuf> {
        let path = self.root().join("projects").join(project_key(root));
        make_private(&path)?;
        Ok(path)
    }

    /// Registers a new run, which counts as live until [`RunDir::end`] or this process's death.
    pub fn create_run(
        &self,
        project: &Path,
        name: Option<&str>,
        command: Vec<String>,
    ) -> Result<RunDir> {
        if let Some(name) = name.filter(|name| !is_usable_name(name)) {
            return Err(Error::Name(name.to_owned()));
        }
        let _reserved = name.map(|name| self.reserve(name)).transpose()?;
        let run = RunDir::create(self, Meta::new(project, name, command)?)?;
        // After the link in `live`, and before the look at it: of two runs that overlap, the one
        // later in the index then always sees the other.
        index::add(self, &run.meta())?;
        let key = project_key(project);
        if self.live_links()?.iter().any(|(id, project)| id != run.id() && *project == key) {
            run.update(|meta| meta.overlapped = true)?;
        }
        Ok(run)
    }

    /// Makes the next run's directory, which can mean reading from the disk.
    pub(crate) fn expect_run(&self) {
        let _ = DirBuilder::new().mode(0o700).create(self.run_path(NEXT));
    }

    /// The run with exactly this id.
    pub fn get(&self, id: &str) -> Result<RunDir> {
        RunDir::load(self, id)?.ok_or_else(|| Error::Gone(id.to_owned()))
    }

    /// The run that a person means: an id, a name, a unique prefix, or `project`'s latest.
    pub fn resolve(&self, run: Option<&str>, project: &Path) -> Result<RunDir> {
        self.get(&self.resolve_id(run, project)?)
    }

    /// As [`Self::resolve`], for commands that talk to a run: the latest that is still up comes
    /// before any that has ended.
    pub fn resolve_live(&self, run: Option<&str>, project: &Path) -> Result<RunDir> {
        let live = if run.is_none() { self.live()? } else { Vec::new() };
        let found = live.into_iter().find(|live| live.meta().project == project);
        found.map_or_else(|| self.resolve(run, project), Ok)
    }

    /// As [`Self::resolve`], for commands that change the project: where the latest run
    /// overlapped another, it has to be named.
    pub fn resolve_to_change(&self, run: Option<&str>, project: &Path) -> Result<RunDir> {
        let found = self.resolve(run, project)?;
        if run.is_none() && found.meta().overlapped {
            return Err(Error::Overlapped(found.id().to_owned()));
        }
        Ok(found)
    }

    /// As [`Self::resolve`], but also finds a run whose directory is gone.
    pub fn resolve_id(&self, run: Option<&str>, project: &Path) -> Result<String> {
        match run {
            Some(id) if meta::is_id(id) && self.run_path(id).exists() => Ok(id.to_owned()),
            Some(word) => index::find(self, word, &project_key(project)),
            None => index::latest(self, &project_key(project))?
                .ok_or_else(|| Error::NoRuns(project.to_owned())),
        }
    }

    /// The ids of all runs, in no order.
    pub fn ids(&self) -> Result<Vec<String>> {
        Ok(self.names_in("runs")?.into_iter().filter(|name| meta::is_id(name)).collect())
    }

    /// All runs, newest first.
    pub fn list(&self) -> Result<Vec<RunDir>> {
        self.load_all(self.ids()?)
    }

    /// Every run that is live or held, and the latest `done` others, of all projects or of one.
    /// Also says whether there are older ones. The cost does not grow with history.
    pub fn recent(&self, done: usize, project: Option<&Path>) -> Result<(Vec<RunDir>, bool)> {
        let mut open: BTreeSet<_> = self.live_links()?.into_iter().map(|(id, _)| id).collect();
        open.extend(self.names_in("held")?);
        let mut runs = self.load_all(open.into_iter().filter(|id| meta::is_id(id)))?;
        runs.retain(|run| {
            run.state() != State::Done && project.is_none_or(|root| run.meta().project == root)
        });
        let listed: BTreeSet<_> = runs.iter().map(|run| run.id().to_owned()).collect();
        let mut older = false;
        index::newest_first(self, project.map(project_key).as_deref(), |id| {
            let run =
                if listed.contains(&id) { None } else { if_readable(RunDir::load(self, &id))? };
            older = run.is_some() && runs.len() - listed.len() == done;
            runs.extend(run.filter(|_| !older));
            Ok(!older)
        })?;
        Ok((newest_first(runs), older))
    }

    /// The runs whose supervisor is alive, newest first. The cost does not grow with history.
    pub fn live(&self) -> Result<Vec<RunDir>> {
        let mut runs = self.load_all(self.live_links()?.into_iter().map(|(id, _)| id))?;
        runs.retain(|run| run.state().is_live());
        Ok(runs)
    }

    /// Claims the runs whose supervisor died, so that no other process cleans up after them at
    /// the same time. Call [`RunDir::end`] on each when done; one that is dropped comes up again.
    pub fn abandoned(&self) -> Result<Vec<RunDir>> {
        let claim = |(id, project): (String, String)| {
            if_readable(RunDir::claim(self, &id, &project)).transpose()
        };
        self.live_links()?.into_iter().filter_map(claim).collect()
    }

    /// Where a run's audit log is, or was.
    pub fn log_path(&self, id: &str) -> PathBuf {
        self.run_path(id).join("audit.jsonl")
    }

    /// Refuses the name of a live run. No other named run begins until the result is dropped.
    fn reserve(&self, name: &str) -> Result<fs::File> {
        let path = self.root().join("live");
        let turn = fs::File::open(&path).during("open", &path)?;
        turn.lock().during("lock", &path)?;
        match self.live()?.iter().find(|run| run.meta().name.as_deref() == Some(name)) {
            Some(run) => Err(Error::Taken { name: name.to_owned(), id: run.id().to_owned() }),
            None => Ok(turn),
        }
    }

    fn run_path(&self, id: &str) -> PathBuf {
        self.root().join("runs").join(id)
    }

    fn link_path(&self, id: &str, project_key: &str) -> PathBuf {
        self.root().join(format!("live/{id}.{project_key}"))
    }

    fn load_all(&self, ids: impl IntoIterator<Item = String>) -> Result<Vec<RunDir>> {
        let ((), loaded) = crate::spread(
            |push| ids.into_iter().zip(1..).for_each(|(id, count)| push(id, count % 256 == 0)),
            |ids| {
                Vec::from_iter(
                    ids.iter().filter_map(|id| if_readable(RunDir::load(self, id)).transpose()),
                )
            },
        );
        loaded.into_iter().flatten().collect::<Result<_>>().map(newest_first)
    }

    /// The id and the project key of each run that has not ended.
    fn live_links(&self) -> Result<Vec<(String, String)>> {
        let split = |name: &String| name.split_once('.').map(|(id, key)| (id.into(), key.into()));
        Ok(self.names_in("live")?.iter().filter_map(split).collect())
    }

    fn names_in(&self, directory: &str) -> Result<Vec<String>> {
        let path = self.root().join(directory);
        (if_present(fs::read_dir(&path)).during("read", &path)?.into_iter().flatten())
            .map(|entry| {
                Ok(entry.during("read", &path)?.file_name().to_string_lossy().into_owned())
            })
            .collect()
    }
}

/// The root of the project that the current directory is in, for [`Store::resolve`].
pub fn current_project() -> Result<PathBuf> {
    // A run may have deleted the very directory that a person wants to undo it from.
    let cwd =
        env::current_dir().or_else(|error| env::var_os("PWD").map(PathBuf::from).ok_or(error));
    let cwd = cwd.during("find", Path::new("."))?;
    // Where there is no project, no run is its latest, but any can still be named.
    let found = Project::discover(&cwd, &env::home_dir().unwrap_or_default());
    Ok(found.map_or(cwd, |project| project.root))
}

fn newest_first(mut runs: Vec<RunDir>) -> Vec<RunDir> {
    runs.sort_by_cached_key(|run| std::cmp::Reverse(run.meta().started));
    runs
}

fn project_key(root: &Path) -> String {
    hex::encode(&Sha256::digest(root.as_os_str().as_encoded_bytes())[..12])
}

fn make_private(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).during("create", path)
}

/// Tells ext4 that the subdirectories are unrelated, so that it puts each in a block group of its own.
/// In a shared one, and without a journal, each new inode is sought past all that were freed lately.
fn spread_out(directory: &Path) {
    let mark = |file| ioctl_setflags(&file, ioctl_getflags(&file)? | IFlags::TOPDIR);
    // Other filesystems have no such flag.
    let _ = fs::File::open(directory).map(mark);
}

fn is_usable_name(name: &str) -> bool {
    (1..=100).contains(&name.chars().count())
        && !name.starts_with('-')
        && septum_policy::text::escape(name) == name
}
