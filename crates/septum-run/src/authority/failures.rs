//! Allowed requests that came to nothing: one notice for each host and cause.

use septum_audit::{Event, Kind};
use septum_policy::{Capability, Failure, text};

use super::Authority;

/// The `outcome` of such a notice.
pub const FAILED: &str = "failed";

const MOST_RECORDED: usize = 64;
const MOST_TOLD: usize = 3;
const LONGEST_CAUSE: usize = 500;

impl Authority {
    /// What to tell the person at the run's end. Not escaped.
    pub fn failures(&self) -> Vec<String> {
        let mut failures = self.state().failures.clone();
        // `why` has all but the asides.
        failures.sort_by_key(|failure| failure.aside.is_none());
        let tell = |Failure { resource, cause, aside }: &Failure| {
            let said = aside.as_ref().map(|line| format!("; it said: {line}")).unwrap_or_default();
            format!("a request to {resource} failed: {cause}{said}")
        };
        let more = (failures.len() > MOST_TOLD).then(|| "`septum why` has more failures".into());
        failures.iter().take(MOST_TOLD).map(tell).chain(more).collect()
    }

    pub(super) fn note_failure(&self, mut failure: Failure) {
        failure.cause = text::shorten(&failure.cause, LONGEST_CAUSE).into_owned();
        let mut state = self.state();
        let same =
            |known: &Failure| known.resource == failure.resource && known.cause == failure.cause;
        if state.failures.len() >= MOST_RECORDED || state.failures.iter().any(same) {
            return;
        }
        state.failures.push(failure.clone());
        drop(state);
        // A log that takes no record has raised its own alarm.
        let _ = self.event(Event {
            capability: Some(Capability::NetworkConnect.to_string()),
            resource: Some(failure.resource),
            outcome: Some(FAILED.into()),
            rule: Some(failure.cause),
            ..Event::new(Kind::Notice)
        });
    }
}
