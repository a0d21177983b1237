//! Freezing a run: for a person, for a takeover, or for a moment.

use std::time::{Duration, Instant};

use septum_audit::{Event, Kind};
use septum_policy::text::escape;
use serde_json::json;

use super::{Cause, Shared};
use crate::control::Prompt;
use crate::error::{Error, Result};
use crate::limits::Limit;
use crate::store::State;

/// How long a takeover waits for the person at the terminal.
const TAKEOVER_PATIENCE: Duration = Duration::from_secs(600);

/// The box is frozen while any of these holds.
#[derive(Default)]
pub(super) struct Hold {
    paused: bool,
    /// Its reason, and the time since which it is on record.
    takeover: Option<(String, Option<Instant>)>,
    pub suspended: bool,
    pub throttled: bool,
    pub at_gate: bool,
    /// How many threads are putting the covers of a live tree right.
    pub mending: usize,
    /// The first limit that the run reached. It freezes nothing.
    pub limit: Option<Limit>,
    /// Nor do these: whether the last step's check has begun, and what is to be said of it.
    pub checked: bool,
    pub remarks: Vec<String>,
}

impl Hold {
    fn is_frozen(&self) -> bool {
        self.awaits_person() || self.suspended || self.throttled || self.at_gate || self.mending > 0
    }

    pub(super) fn awaits_person(&self) -> bool {
        self.paused || self.takeover.is_some()
    }

    pub(super) fn takeover(&self) -> Option<String> {
        self.takeover.as_ref().map(|(reason, _)| reason.clone())
    }
}

impl Shared {
    /// Changes the reasons, and freezes or thaws to match. A box that will not freeze is ended.
    pub(super) fn set_hold(&self, change: impl FnOnce(&mut Hold)) {
        let mut hold = self.hold.lock();
        let was_frozen = hold.is_frozen();
        change(&mut hold);
        if hold.is_frozen() != was_frozen {
            self.freeze(hold.is_frozen());
        }
    }

    /// Stops again whatever has started or been woken since the freeze, and ends a takeover that
    /// nobody attends to.
    pub(super) fn keep_hold(&self) {
        let hold = self.hold.lock();
        match &hold.takeover {
            Some((reason, Some(since)))
                if self.terminals.is_empty() || since.elapsed() > TAKEOVER_PATIENCE =>
            {
                self.end(Cause::Takeover(reason.clone()));
            }
            _ if hold.is_frozen() => self.freeze(true),
            _ => {}
        }
    }

    pub(super) fn pause(&self) -> Result<()> {
        self.authority.event(Event::new(Kind::Pause))?;
        self.set_hold(|hold| hold.paused = true);
        Ok(self.dir.set_state(State::Paused)?)
    }

    pub(super) fn resume(&self) -> Result<()> {
        if !self.hold.lock().awaits_person() {
            return Err(Error::Refused(format!("run {} is not paused", self.dir.id())));
        }
        self.authority.event(Event::new(Kind::Resume))?;
        if self.hold.lock().takeover.is_some() {
            self.authority.restore_policy_leases()?;
        }
        self.dir.set_state(State::Running)?;
        self.with_live(|live| live.before_thaw(self));
        self.set_hold(|hold| (hold.paused, hold.takeover) = (false, None));
        self.terminals.ring();
        Ok(())
    }

    /// Freezes the run, revokes its leases and calls the person. With nobody there, ends it.
    pub(super) fn take_over(&self, reason: &str) {
        let mut first = false;
        self.set_hold(|hold| {
            first = hold.takeover.is_none();
            hold.takeover.get_or_insert((reason.to_owned(), None));
        });
        if !first {
            return;
        }
        // The log may be what broke, and the run stops whether or not these are recorded.
        let scene = json!({ "processes": self.jail.processes().command_lines() });
        let _ = self.authority.event(Event {
            rule: Some(reason.into()),
            detail: Some(scene),
            ..Event::new(Kind::Takeover)
        });
        let _ = self.authority.revoke_all("takeover");
        let _ = self.dir.set_state(State::Paused);
        // Only now may the run be ended, or there would be no scene to record.
        self.hold.lock().takeover.iter_mut().for_each(|(_, since)| *since = Some(Instant::now()));
        self.terminals.ring();
        self.keep_hold();
    }

    /// Records the first limit that the run reaches.
    pub(super) fn reach(&self, limit: Limit) {
        let mut first = false;
        self.hold.lock().limit.get_or_insert_with(|| {
            first = true;
            limit
        });
        if !first {
            return;
        }
        let (resource, rule) = (Some(limit.key().into()), Some(format!("the run reached {limit}")));
        let _ = self.authority.event(Event {
            resource,
            rule,
            outcome: Some("reached".into()),
            ..Event::new(Kind::Limit)
        });
    }

    /// What the person is to be asked now.
    pub(super) fn prompt(&self) -> Option<Prompt> {
        let takeover = self
            .hold
            .lock()
            .takeover()
            .map(|reason| Prompt::Takeover { reason: escape(&reason).into() });
        takeover.or_else(|| {
            let pending = self.authority.pending().into_iter().next()?;
            Some(Prompt::Approval {
                request: pending.summary(),
                rule: escape(&pending.rule).into(),
                id: pending.id,
            })
        })
    }

    fn freeze(&self, frozen: bool) {
        let by_signal = || Ok(if frozen { self.jail.freeze() } else { self.jail.thaw() }?);
        let done =
            self.cgroup.as_ref().and_then(|cgroup| cgroup.freeze(frozen)).unwrap_or_else(by_signal);
        if let Err(error) = done {
            self.end(Cause::Fault(error.chain()));
        }
    }
}
