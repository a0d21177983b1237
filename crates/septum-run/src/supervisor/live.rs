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
        let shared = self.clone();
        let serve = move || shared.with_live(|live| live.serve(&*shared)).unwrap_or_default();
        self.live.as_ref().map_or(Ok(()), |_| spawn(serve))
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
        self.set_hold(|hold| hold.mending = frozen);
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

    fn take_over(&self, reason: String) {
        self.alarm.raise(reason);
    }
}
