//! The supervisor's part in a live run.

use std::path::Path;
use std::sync::Arc;

use septum_audit::{Event, Kind};
use septum_changes::Stage;
use septum_jail::Jail;

use super::{Cause, Shared, spawn};
use crate::error::Result;
use crate::live::{Live, Supervisor};

impl Shared {
    pub(super) fn watch_live_trees(self: &Arc<Self>) -> Result<()> {
        let duties = [Live::serve, Live::stand_guard];
        duties.into_iter().filter(|_| self.live.is_some()).try_for_each(|duty| {
            let shared = self.clone();
            spawn(move || shared.with_live(|live| duty(live, &*shared)).unwrap_or_default())
        })
    }

    /// A box whose covers cannot be vouched for is ended.
    pub(super) fn with_live<T>(&self, work: impl FnOnce(&Live) -> Result<T>) -> Option<T> {
        work(self.live.as_ref()?).map_err(|error| self.end(Cause::Fault(error.chain()))).ok()
    }
}

impl Supervisor for Shared {
    fn jail(&self) -> &Jail {
        &self.jail
    }

    fn stage(&self) -> &Stage {
        &self.stage
    }

    fn freeze(&self, frozen: bool) {
        self.set_hold(|hold| if frozen { hold.mending += 1 } else { hold.mending -= 1 });
    }

    fn note(&self, path: &Path, outcome: &str, reason: &str) {
        // A log that cannot be written raises its own alarm.
        let _ = self.authority.event(Event {
            resource: Some(path.to_string_lossy().into()),
            outcome: Some(outcome.into()),
            rule: Some(reason.into()),
            ..Event::new(Kind::Notice)
        });
    }

    fn uncovered(&self, path: &Path) {
        const REASON: &str = "it was replaced while the box ran";
        let remark = format!(
            "{} was uncovered for a moment, because {REASON}. A program that read it just then has \
             its real content; `septum pause` or Ctrl-Z makes such an edit safe",
            path.display()
        );
        let mut hold = self.hold.lock();
        if hold.awaits_person() || hold.suspended || hold.remarks.contains(&remark) {
            return;
        }
        hold.remarks.push(remark);
        drop(hold);
        self.note(path, "uncovered", REASON);
    }

    fn take_over(&self, reason: String) {
        self.alarm.raise(reason);
    }
}
