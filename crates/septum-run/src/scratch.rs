//! Where a run's writes to its home go, and what is kept of them for the project's next run.
//!
//! ```text
//! runs/ID/home/{home,beside}    what the run wrote in its home, and beside the project
//! runs/ID/home.json             what is to be kept of it, for whoever clears up after a crash
//! runs/ID/cache-N               what it added to one of the host's caches
//! projects/P/kept/home          the caches and state of earlier runs: a lower layer of each
//! ```

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;
use rustix::fs::FlockOperation;
use septum_changes::remove_tree;
use septum_jail::Upper;

use crate::config::{self, AgentState};
use crate::error::{At, Result};
use crate::store::RunDir;

/// Package caches, beneath the home. Their neighbours hold logs and logins, so each is named.
pub(crate) const CACHES: &str = ".cargo/registry .cargo/git .npm/_cacache .npm/_npx .cache/pip .cache/uv \
    .cache/pypoetry .cache/yarn .yarn/berry/cache .local/share/pnpm/store .cache/node/corepack \
    .cache/node-gyp .bun/install/cache .cache/deno .cache/go-build go/pkg .m2/repository .m2/wrapper \
    .gradle/caches .gradle/wrapper .cache/ccache";

/// Dropped with the box, but for git worktrees.
pub(crate) const TMP: &str = "/tmp";

const MAX_JOINED_BYTES: u64 = 64 << 20;

pub(crate) struct Scratch {
    run: PathBuf,
    project_dir: PathBuf,
    beside: Option<PathBuf>,
    /// The caches that have an overlay of their own in this run.
    caches: Mutex<Vec<PathBuf>>,
}

impl Scratch {
    pub(crate) const HOME: &str = "home";
    pub(crate) const BESIDE: &str = "beside";
    pub(crate) const TERMS: &str = "home.json";

    /// `beside` is the project's parent, where that is to be writable and not part of the home.
    pub(crate) fn new(run: &Path, project_dir: &Path, beside: Option<&Path>) -> Self {
        let (run, project_dir) = (run.to_owned(), project_dir.to_owned());
        Self { run, project_dir, beside: beside.map(Path::to_owned), caches: Mutex::default() }
    }

    pub(crate) fn beside(&self) -> Option<&Path> {
        self.beside.as_deref()
    }

    pub(crate) fn kept(&self) -> PathBuf {
        self.project_dir.join("kept")
    }

    /// Where the writes to [`Self::HOME`] or [`Self::BESIDE`] land. Absent if there were none.
    pub(crate) fn written(&self, corner: &str) -> PathBuf {
        self.run.join("home").join(corner)
    }

    /// Makes the directories for the home's overlay, or for a cache's.
    pub(crate) fn upper(&self, cache: Option<&Path>) -> Result<Upper> {
        let name = cache.map_or("home".into(), |cache| {
            let mut caches = self.caches.lock();
            caches.push(cache.to_owned());
            format!("cache-{}", caches.len())
        });
        let (dir, work) = (self.run.join(&name), self.run.join(name + ".work"));
        for path in [&dir, &work] {
            fs::create_dir(path).at("create", path)?;
        }
        Ok(Upper { dir: dir.into(), work: work.into() })
    }

    /// Keeps what the run, which `began` then, added to caches and to the state in its home. The
    /// box must be dead.
    pub(crate) fn keep(
        &self,
        run: &RunDir,
        state: &mut AgentState,
        began: SystemTime,
    ) -> Result<()> {
        if state.discard {
            return Ok(state.publish_logins(run, &self.written(Self::HOME), true)?);
        }
        state.settle(run, &self.written(Self::HOME))?;
        let state = &state.keep;
        let caches = self.caches.lock();
        let mut additions: Vec<(PathBuf, &Path)> = (1..)
            .zip(caches.iter())
            .map(|(number, cache)| (self.run.join(format!("cache-{number}")), cache.as_path()))
            .filter(|(upper, _)| fs::remove_dir(upper).is_err())
            .collect();
        let home = self.written(Self::HOME);
        if home.exists() {
            let names =
                CACHES.split_whitespace().map(Path::new).chain(state.iter().map(PathBuf::as_path));
            // A link on the way would lead out of the box's home into the host's.
            let direct = |name: &&Path| {
                home.join(name).canonicalize().is_ok_and(|real| real == home.join(name))
            };
            additions.extend(names.filter(direct).map(|name| (home.join(name), name)));
        }
        if additions.is_empty() {
            return Ok(());
        }
        let kept = self.kept().join(Self::HOME);
        fs::create_dir_all(&kept).at("create", &kept)?;
        let lock = fs::File::open(&kept).at("open", &kept)?;
        rustix::fs::flock(&lock, FlockOperation::LockExclusive).at("lock", &kept)?;
        for (upper, name) in additions {
            let target = kept.join(name);
            make_parents(&kept, name)
                .and_then(|()| merge(&upper, &target, began))
                .at("keep", &target)?;
        }
        Ok(())
    }

    /// Removes all but work left outside the home's dot-directories. Safe to repeat.
    pub(crate) fn clear(run: &Path) -> Result<()> {
        let is_scratch =
            |name: &str| name == "home.work" || name == Self::TERMS || name.starts_with("cache-");
        let mut doomed: Vec<PathBuf> = entries(run, is_scratch).collect();
        if fs::remove_dir(run.join("home")).is_err() {
            let home = run.join("home").join(Self::HOME);
            let _ = make_enterable(&home);
            doomed.extend(entries(&home, |name| name.starts_with('.')));
            let plain = CACHES.split_whitespace().filter(|cache| !cache.starts_with('.'));
            doomed.extend(
                plain
                    .map(|cache| home.join(cache))
                    .filter(|p| p.canonicalize().is_ok_and(|r| r == *p)),
            );
        }
        doomed.iter().try_for_each(|path| remove_tree(path).at("remove", path))?;
        if doomed.iter().any(|path| path.starts_with(run.join("home"))) {
            let _ = fs::remove_dir(run.join("home").join(Self::HOME))
                .and_then(|()| fs::remove_dir(run.join("home")));
        }
        Ok(())
    }
}

fn entries(directory: &Path, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries
        .filter(move |entry| wanted(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
}

/// Makes the directories above `name`, in place of whatever else an earlier run left there.
fn make_parents(root: &Path, name: &Path) -> io::Result<()> {
    let mut path = root.to_owned();
    for component in name.parent().into_iter().flatten() {
        path.push(component);
        if !is_directory(&path) {
            remove_tree(&path)?;
            fs::create_dir(&path)?;
        }
    }
    Ok(())
}

/// Moves an overlay's upper onto one of its lower layers, whiteouts and all.
fn merge(upper: &Path, lower: &Path, began: SystemTime) -> io::Result<()> {
    let mut pending = vec![(upper.to_owned(), lower.to_owned())];
    while let Some((upper, lower)) = pending.pop() {
        if is_directory(&upper) {
            make_enterable(&upper)?;
            let opaque =
                rustix::fs::lgetxattr(&upper, "user.overlay.opaque", &mut [0u8; 4]).is_ok();
            if !opaque && is_directory(&lower) {
                make_enterable(&lower)?;
                for entry in fs::read_dir(&upper)? {
                    let name = entry?.file_name();
                    pending.push((upper.join(&name), lower.join(&name)));
                }
                continue;
            }
        }
        if upper.extension().is_some_and(|extension| extension == "jsonl") {
            // Where they cannot be joined, the later run's stands.
            let _ = join_logs(&upper, &lower, began);
        }
        // One rename replaces a file, so that a run in progress never finds it missing.
        if fs::rename(&upper, &lower).is_err() {
            remove_tree(&lower)?;
            fs::rename(&upper, &lower)?;
        }
    }
    Ok(())
}

/// Where another run has kept `lower` since this one `began`, makes `upper` hold the lines of both.
fn join_logs(upper: &Path, lower: &Path, began: SystemTime) -> io::Result<()> {
    let found = [upper.symlink_metadata()?, lower.symlink_metadata()?];
    let fit = found.iter().all(|file| file.is_file() && file.len() <= MAX_JOINED_BYTES);
    if !fit || config::changed(&found[1]) < began {
        return Ok(());
    }
    let (ours, theirs) = (fs::read_to_string(upper)?, fs::read_to_string(lower)?);
    let known: HashSet<&str> = theirs.lines().collect();
    let lines = theirs.lines().chain(ours.lines().filter(|line| !known.contains(line)));
    fs::write(upper, lines.flat_map(|line| [line, "\n"]).collect::<String>())
}

fn is_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// Go makes its cache read-only.
fn make_enterable(directory: &Path) -> io::Result<()> {
    match directory.symlink_metadata()?.mode() {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs::set_permissions(directory, fs::Permissions::from_mode(mode | 0o700)),
    }
}
