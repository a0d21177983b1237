//! A box that writes straight to its trees.
//!
//! The trees are bind-mounted, so ordinary files cost nothing. What the box must not see or change
//! lies under a mount of its own, a cover. The host can knock a cover off, by replacing the file
//! beneath it, and either side can make new files that need attention. So the trees are watched
//! for as long as the run lasts, and no program starts while anything is left to attend to.

mod arrivals;
mod author;
mod copy;
mod cover;
mod guards;
mod inside;
mod sentry;
mod trees;
mod watch;

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrivals::Arrivals;
use author::Author;
use guards::Guards;
use parking_lot::{Mutex, MutexGuard};
use rustix::event::EventfdFlags;
use rustix::io::Errno;
use sentry::{Alert, Sentry};
use septum_changes::{Stage, remove_tree};
use septum_jail::channel::readable;
use septum_jail::{Exec, Jail, Notice, Rename};
use septum_project::Host;
use trees::Trees;
pub(crate) use trees::{RUN, Site, backstage_name};
use watch::{News, Watch};

use crate::error::{At, Result};

/// How long a file may be absent while an editor saves it, or git checks it out.
const GRACE: Duration = Duration::from_millis(250);
/// Not every directory is watched, so the trees are also searched at least this far apart.
const ROUND: Duration = Duration::from_secs(1);
/// The kernel takes abandoned watches apart one run at a time. Runs as brief as this wait for that,
/// or a series of them could use up the person's allowance.
const BRIEF: Duration = Duration::from_millis(250);
/// After this many events without a rest, the next ones are left to pile up for a moment.
const BURST: usize = 64;
const PILE_UP: Duration = Duration::from_millis(4);

/// What live mode needs of the supervisor.
pub(crate) trait Supervisor {
    fn jail(&self) -> &Jail;
    fn stage(&self) -> &Stage;
    fn freeze(&self, _frozen: bool) {}
    /// Records what was done to a path.
    fn note(&self, _path: &Path, _outcome: &str, _reason: &str) {}
    /// Tells the person that a concealed file has lost its cover, unless they had paused the run.
    fn uncovered(&self, _path: &Path) {}
    fn take_over(&self, _reason: String) {}
}

/// A box in which nothing runs yet.
impl Supervisor for (&Jail, &Stage) {
    fn jail(&self) -> &Jail {
        self.0
    }

    fn stage(&self) -> &Stage {
        self.1
    }
}

pub(crate) struct Live {
    /// `None` once the run has ended.
    state: Mutex<Option<State>>,
    sentry: Posted,
    /// Held while the sentry keeps the box still. It is taken before `state`.
    saving: Mutex<()>,
    /// Becomes readable at the end.
    ended: OwnedFd,
    started: Instant,
}

/// `None` once the run has ended.
type Posted = Arc<Mutex<Option<Sentry>>>;

struct State {
    trees: Trees,
    watch: Watch,
    guards: Guards,
    arrivals: Arrivals,
    author: Author,
    sentry: Posted,
    next_round: Instant,
}

/// Freezes the box when first asked to, until it is dropped.
struct Stillness<'a> {
    supervisor: &'a dyn Supervisor,
    frozen: bool,
}

impl Live {
    /// Puts the covers in place. `None` if no tree is live.
    pub(crate) fn start(site: Site, jail: &Jail, stage: &Stage) -> Result<Option<Self>> {
        if !stage.is_live() {
            return Ok(None);
        }
        let (trees, mut watch) = (Trees::new(site, stage)?, Watch::new()?);
        let mut protected = trees.protected();
        for root in trees.roots() {
            watch.spread(root, &mut |path| {
                protected.extend(trees.is_ruled(path).then(|| path.to_owned()));
            });
        }
        watch.require(&trees.copies())?;
        let guards = Guards::new(&trees, &protected);
        stage.guard(guards.paths().map(Path::to_owned))?;
        let ended = rustix::event::eventfd(0, EventfdFlags::CLOEXEC).during("make an eventfd")?;
        let (sentry, now) = (Arc::new(Mutex::new(Some(Sentry::new()?))), Instant::now());
        let (arrivals, author) = (Arrivals::new(&trees, protected), Author::default());
        let mut state = State {
            trees,
            watch,
            guards,
            arrivals,
            author,
            sentry: sentry.clone(),
            next_round: now,
        };
        state.look(&mut Stillness::of(&(jail, stage)), true)?;
        for (_, upper) in state.guards.hook_layers(&state.trees) {
            state.watch.require(&upper)?;
        }
        Ok(Some(Self {
            state: Mutex::new(Some(state)),
            sentry,
            saving: Mutex::default(),
            ended,
            started: now,
        }))
    }

    /// Attends to the trees until the run ends.
    pub(crate) fn serve(&self, supervisor: &dyn Supervisor) -> Result<()> {
        let Some(events) = self.lock().as_ref().map(|state| state.watch.events()) else {
            return Ok(());
        };
        let mut burst = 0;
        loop {
            let due = match &mut *self.lock() {
                None => return Ok(()),
                Some(state) => {
                    // The loss of a watch is no news, but the kernel wakes this thread for it all the same.
                    burst += state.attend(supervisor)?.max(1);
                    state.do_what_is_due(supervisor)?
                }
            };
            if burst > BURST {
                std::thread::sleep(PILE_UP);
            }
            let waiting = Instant::now();
            let timeout = due.saturating_duration_since(waiting);
            let [_, ended] =
                readable([Some(events.as_fd()), Some(self.ended.as_fd())], Some(timeout))
                    .during("watch the project")?;
            if ended {
                return Ok(());
            }
            if waiting.elapsed() > PILE_UP {
                burst = 0;
            }
        }
    }

    /// Keeps the box still while the host saves a concealed file, until the run ends.
    pub(crate) fn stand_guard(&self, supervisor: &dyn Supervisor) -> Result<()> {
        let Some(events) = self.sentry.lock().as_ref().map(Sentry::events) else { return Ok(()) };
        let slots = [events.as_fd(), self.ended.as_fd()].map(Some);
        while let [_, false] = readable(slots, None).during("watch the project")? {
            self.see_saves_through(supervisor)?;
        }
        Ok(())
    }

    fn see_saves_through(&self, supervisor: &dyn Supervisor) -> Result<()> {
        let (_saving, jail) = (self.saving.lock(), supervisor.jail());
        let mut stillness = Stillness::of(supervisor);
        let next = || self.sentry.lock().as_mut().map_or(Ok(BTreeSet::new()), Sentry::alerts);
        let (mut alerts, mut saved, mut displaced) = (next()?, false, BTreeSet::new());
        while !alerts.is_empty() {
            stillness.keep();
            let since = Instant::now();
            for alert in alerts {
                if matches!(&alert, Alert::Draft(path) if !exists(path) || author::is_open(jail, path))
                {
                    continue;
                }
                alert.wait(since);
                saved = true;
                if let Alert::Displaced(path) = alert {
                    displaced.insert(path);
                }
            }
            alerts = next()?;
        }
        displaced.iter().for_each(|path| account_for(path, supervisor));
        if saved && let Some(state) = &mut *self.lock() {
            state.attend(supervisor)?;
            state.look(&mut stillness, false)?;
        }
        Ok(())
    }

    /// Catches up with the host, so that a program never sees what was saved before it started.
    pub(crate) fn before_exec(&self, supervisor: &dyn Supervisor, exec: &Exec) -> Result<()> {
        self.see_saves_through(supervisor)?;
        let Some(state) = &mut *self.lock() else { return Ok(()) };
        state.attend(supervisor)?;
        state.author.runs(exec);
        Ok(())
    }

    /// Catches up with what the person did while the box was frozen.
    pub(crate) fn before_thaw(&self, supervisor: &dyn Supervisor) -> Result<()> {
        self.see_saves_through(supervisor)?;
        self.lock().as_mut().map_or(Ok(()), |state| state.attend(supervisor).map(drop))
    }

    /// Carries out a rename onto a covered file, which the kernel would refuse. `None` for any other.
    pub(crate) fn rename(
        &self,
        supervisor: &dyn Supervisor,
        rename: &Rename,
        notice: &Notice,
    ) -> Result<Option<Result<(), Errno>>> {
        let Some(state) = &mut *self.lock() else { return Ok(None) };
        let name = Path::new(rename.to.0.file_name().unwrap_or_default());
        if !state.guards.has_copy_called(name) && !state.trees.surveys[0].is_affected_by(name) {
            return Ok(None);
        }
        let resolve = notice.resolver();
        let real = |path: &Path| Some(resolve(path.parent()?)?.join(path.file_name()?));
        let in_tree = |path: &PathBuf| state.trees.locate(path).is_some();
        let Some((from, to)) =
            real(&rename.from.0).filter(in_tree).zip(real(&rename.to.0).filter(in_tree))
        else {
            return Ok(None);
        };
        state.attend(supervisor)?;
        let State { guards, trees, author, .. } = state;
        match guards.copy_at(&to).filter(|_| rename.flags == 0) {
            Some(copy) => copy.replace_with(&from, trees, supervisor).map(Some),
            None => {
                author.wrote(supervisor.jail(), &from, &to);
                Ok(None)
            }
        }
    }

    /// Leaves all that is to be held in the stage. The box must be dead.
    pub(crate) fn finish(&self, supervisor: &dyn Supervisor) -> Result<()> {
        let alerts = self.dismiss_sentry(supervisor);
        let Some(State { mut trees, mut guards, mut arrivals, watch, .. }) = self.lock().take()
        else {
            return Ok(());
        };
        for events in alerts.into_iter().chain([watch.events()]) {
            if self.started.elapsed() > BRIEF {
                supervisor.jail().close_with_remains(events.as_fd());
            }
        }
        // In this order, this thread is not the one that waits for the watches to be taken apart.
        drop(watch);
        let _ = rustix::io::write(&self.ended, &1u64.to_ne_bytes());
        guards.collect_edits(&trees, supervisor.stage())?;
        guards.forget_absent();
        trees.survey_again()?;
        arrivals.finish(&trees, &guards, supervisor)?;
        guards.tidy(&trees);
        clear(&trees.site.run)
    }

    /// The box may have ended sooner than the sentry could act. Gives the sentry's watch.
    fn dismiss_sentry(&self, supervisor: &dyn Supervisor) -> Option<Arc<OwnedFd>> {
        let _saving = self.saving.lock();
        let mut sentry = self.sentry.lock().take()?;
        for alert in sentry.alerts().unwrap_or_default() {
            if let Alert::Displaced(path) = alert {
                account_for(&path, supervisor);
            }
        }
        Some(sentry.events())
    }

    fn lock(&self) -> MutexGuard<'_, Option<State>> {
        self.state.lock()
    }
}

/// Removes what the covers of the run in `run` were made of.
pub(crate) fn clear(run: &Path) -> Result<()> {
    let dir = run.join(trees::SCRATCH);
    remove_tree(&dir).at("remove", &dir)
}

impl State {
    /// Acts on what has happened in the trees, and says how much that was.
    fn attend(&mut self, supervisor: &dyn Supervisor) -> Result<usize> {
        let news = self.watch.drain()?;
        let (mut stillness, jail) = (Stillness::of(supervisor), supervisor.jail());
        let (mut stale, mut edited, mut displaced) = (false, false, BTreeSet::new());
        let mut harmless = Path::new("");
        for item in &news {
            let News::Entry { path, created, written } = item else {
                (stale, edited) = (true, true);
                self.guards.doubt_layers();
                continue;
            };
            // A new file is heard of twice.
            if harmless.as_os_str() == path.as_os_str() {
                continue;
            }
            if path.starts_with(&self.trees.site.run) {
                edited = true;
                self.arrivals.expect();
                continue;
            }
            // Files come by the directory, and what lies above it was looked up for the last one.
            let [last, dir] = [harmless, path].map(|path| path.parent().map(Path::as_os_str));
            let levels = if last == dir { 1 } else { usize::MAX };
            if self.guards.is_concerned_by(path, levels) {
                stale = true;
                displaced.extend(self.guards.displaced_at(path, jail));
                if !displaced.is_empty() {
                    stillness.keep();
                }
            } else if self.arrivals.is_concerned_by(&self.trees, path, levels) {
                stale = true;
                self.watch.heed(path);
                self.author.observe(jail, path, *created, *written);
            } else {
                harmless = path;
            }
        }
        // While a guarded path is free, the box could put its own file there.
        wait_until(Instant::now() + GRACE, || displaced.iter().all(|path| exists(path)));
        if edited {
            self.guards.collect_edits(&self.trees, supervisor.stage())?;
        }
        if stale {
            self.look(&mut stillness, false)?;
            self.arrivals.expect();
        }
        Ok(news.len())
    }

    /// Says when there will be more to do.
    fn do_what_is_due(&mut self, supervisor: &dyn Supervisor) -> Result<Instant> {
        let mut stillness = Stillness::of(supervisor);
        if Instant::now() >= self.next_round {
            self.look(&mut stillness, false)?;
            self.arrivals.expect();
        }
        if self.arrivals.due().is_some_and(|due| Instant::now() >= due)
            && self.arrivals.examine(&self.trees, &mut self.guards, &mut stillness)?
        {
            self.look(&mut stillness, false)?;
        }
        Ok(self.arrivals.due().map_or(self.next_round, |due| due.min(self.next_round)))
    }

    /// Surveys the trees again, and makes the covers match.
    fn look(&mut self, stillness: &mut Stillness, first: bool) -> Result<()> {
        let (started, supervisor) = (Instant::now(), stillness.supervisor);
        let earlier = self.guards.read_files();
        self.trees.survey_again()?;
        let cost = started.elapsed();
        for (path, concealment) in self.trees.concealed(first) {
            if !self.guards.has(&path)
                && (first || !self.author.is_the_box(&self.trees, supervisor.jail(), &path))
            {
                supervisor.note(&path, "covered", "it appeared during a live run");
                self.guards.conceal(path, concealment);
            }
        }
        if let Some(sentry) = &mut *self.sentry.lock() {
            sentry.post(self.guards.concealed(&self.trees), |path| self.guards.has(path))?;
        }
        if self.guards.mend(&self.trees, &earlier, stillness)? {
            self.guards.directories().iter().try_for_each(|dir| self.watch.require(dir))?;
        }
        self.next_round = Instant::now() + ROUND.max((cost * 200).min(ROUND * 10));
        Ok(())
    }
}

/// Says what the frozen box may have got of a concealed file that the host has replaced.
fn account_for(path: &Path, supervisor: &dyn Supervisor) {
    let (processes, Some(real)) = (supervisor.jail().processes(), cover::stat(path)) else {
        return;
    };
    let mut open = processes.list().into_iter().flat_map(|it| processes.open_files(it.pid));
    if open.any(|file| (file.st_dev, file.st_ino) == (real.st_dev, real.st_ino)) {
        // No cover keeps it from reading and writing through that descriptor.
        supervisor.take_over(format!("the box has the real {} open", path.display()));
    } else {
        supervisor.uncovered(path);
    }
}

fn exists(path: &Path) -> bool {
    matches!(Host.stat(path), Ok(Some(_)))
}

fn wait_until(deadline: Instant, done: impl Fn() -> bool) {
    while !done() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
}

impl<'a> Stillness<'a> {
    fn of(supervisor: &'a dyn Supervisor) -> Self {
        Self { supervisor, frozen: false }
    }

    fn keep(&mut self) {
        if !std::mem::replace(&mut self.frozen, true) {
            self.supervisor.freeze(true);
        }
    }
}

impl Drop for Stillness<'_> {
    fn drop(&mut self) {
        if self.frozen {
            self.supervisor.freeze(false);
        }
    }
}
