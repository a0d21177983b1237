//! How long a run's versions and its log are kept.

use std::fs::{self, File};
use std::time::{Duration, Instant, SystemTime};

use septum_changes::{Outcome, Stage};
use serde::Serialize;

use super::Result;
use crate::store::{RunDir, State, Store};

/// The keys of a run's notes: how much its stage keeps, and that the stage was removed.
pub(super) const KEPT_BYTES: &str = "kept_bytes";
pub(super) const EXPIRED: &str = "expired";

const DAY: Duration = Duration::from_secs(24 * 3600);
/// A run that keeps this much does not wait for the daily sweep.
const LARGE: u64 = 256 << 20;
/// How long a sweep that nobody asked for may hold up a run's end. The next run continues it.
const PATIENCE: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// How long a run can be undone, and a project's live snapshot is kept unused.
    pub age: Duration,
    /// Beyond this many bytes of kept versions, the oldest runs lose theirs early.
    pub size: u64,
    /// How long a run's audit log is kept.
    pub log_age: Duration,
    /// Also remove at once the runs' changes that were all discarded.
    pub discarded: bool,
    /// Treat held changes like any others.
    pub held: bool,
}

/// What a sweep removed.
#[derive(Debug, Default, Serialize)]
pub struct Swept {
    /// The runs that can no longer be undone or applied.
    pub expired: Vec<String>,
    /// The runs that are gone, with their logs.
    pub removed: Vec<String>,
    pub bytes: u64,
    /// The runs that were spared because they have held changes.
    pub held: Vec<String>,
    /// What could not be removed, and why.
    pub failures: Vec<String>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { age: 30 * DAY, size: 5 << 30, log_age: 90 * DAY, discarded: false, held: false }
    }
}

impl Retention {
    pub fn sweep(&self, store: &Store) -> Result<Swept> {
        self.sweep_until(store, None)
    }

    /// Applies the default retention about once a day. Usually this is one `stat`.
    pub fn keep_up(store: &Store, after: &Outcome) -> Result<()> {
        let stamp = store.root().join("swept");
        let last = stamp.metadata().and_then(|stamp| stamp.modified());
        if last.as_ref().is_ok_and(|last| age(*last) < DAY) && after.kept_bytes < LARGE {
            return Ok(());
        }
        let deadline = Instant::now() + PATIENCE;
        if last.is_ok() {
            Self::default().sweep_until(store, Some(deadline))?;
        }
        let time = if Instant::now() < deadline {
            SystemTime::now()
        } else {
            SystemTime::now() - DAY + DAY / 24
        };
        // Without its stamp, a sweep only comes sooner.
        let _ = File::create(stamp).and_then(|stamp| stamp.set_modified(time));
        Ok(())
    }

    fn sweep_until(&self, store: &Store, deadline: Option<Instant>) -> Result<Swept> {
        let (mut swept, mut total, mut worked) = (Swept::default(), 0u64, false);
        for run in store.list()?.into_iter().filter(|run| run.meta().ended.is_some()) {
            if worked && deadline.is_some_and(|deadline| Instant::now() > deadline) {
                break;
            }
            let (meta, id) = (run.meta(), run.id().to_owned());
            let (age, size) = (
                meta.ended.map_or(Duration::ZERO, |ended| {
                    age(SystemTime::UNIX_EPOCH
                        + Duration::from_secs(ended.as_second().unsigned_abs()))
                }),
                kept_bytes(&run),
            );
            // Unasked, even a huge run stays long enough for its person to look at it.
            let crowded = total.saturating_add(size) > self.size
                && (deadline.is_none() || total > 0 && age > DAY / 24);
            let is_due = age >= self.age || size > 0 && crowded;
            if is_due && meta.state == State::Held && !self.held {
                swept.held.push(id);
                continue;
            }
            let before = swept.expired.len() + swept.removed.len();
            match self.expire(run, is_due, age, &mut swept) {
                Ok(true) => swept.bytes += size,
                Ok(false) => total = total.saturating_add(size),
                Err(error) => swept.failures.push(format!("run {id}: {error}")),
            }
            worked |= swept.expired.len() + swept.removed.len() > before;
        }
        for project in fs::read_dir(store.root().join("projects")).into_iter().flatten().flatten() {
            if let Err(error) = septum_changes::drop_snapshots(&project.path(), self.age) {
                swept.failures.push(error.to_string());
            }
        }
        Ok(swept)
    }

    /// Says whether the run's stage is gone.
    fn expire(&self, run: RunDir, is_due: bool, age: Duration, swept: &mut Swept) -> Result<bool> {
        let stage = (is_due || self.discarded)
            .then(|| Stage::open(run.store().root(), run.path()))
            .transpose()?;
        if let Some(Some(stage)) = &stage {
            let may_go = |left: &Outcome| match is_due {
                true => self.held || !left.has_held(),
                false => left.discarded > 0 && left.applied + left.held + left.undone == 0,
            };
            if !stage.remove_if(may_go)? {
                return Ok(false);
            }
            run.update(|meta| {
                meta.notes.extend([(EXPIRED.into(), true.into()), (KEPT_BYTES.into(), 0.into())]);
                meta.state = State::Done;
            })?;
            swept.expired.push(run.id().into());
        }
        if is_due && age >= self.log_age {
            let id = run.id().to_owned();
            run.remove()?;
            swept.removed.push(id);
        }
        Ok(stage.is_some())
    }
}

pub(super) fn kept_bytes(run: &RunDir) -> u64 {
    run.meta().notes.get(KEPT_BYTES).and_then(serde_json::Value::as_u64).unwrap_or(0)
}

fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}
