//! The end of a run, and the clearing up after one whose supervisor died.

use std::fmt;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use septum_audit::{Event, Kind};
use septum_changes::Outcome;
use septum_policy::text::escape;
use serde::{Deserialize, Serialize};

use super::command::{KILLED, TIMED_OUT};
use super::{Cause, Run, Shared};
use crate::config::AgentState;
use crate::control::protocol::{Json, Reply};
use crate::error::{Error, Result};
use crate::limits::{Cgroup, Limit};
use crate::scratch::{Scratch, TMP};
use crate::store::{RunDir, State, Store};
use crate::{control, review};

/// The gate held all changes unasked, or the run was taken over.
pub(super) const HELD: u8 = 123;
pub(super) const FAILED: u8 = 125;
/// The key of a run's cgroup directories in its notes.
pub(super) const CGROUPS: &str = "cgroups";

/// How a run ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub run_id: String,
    /// The status for Septum to exit with.
    pub status: u8,
    /// What became of the changes.
    pub outcome: Outcome,
    pub limit: Option<Limit>,
    /// How many different requests were denied.
    pub denials: u64,
    /// What the person should know. Escaped.
    pub remarks: Vec<String>,
}

impl Run {
    /// Kills what is left in the box, passes the changes through the gate, and cleans up. `ended`
    /// is the command's status, or why it could not be seen to its end.
    pub fn finish(self, ended: Result<u8>) -> Result<Ending> {
        let shared = self.shared;
        let status = ended.unwrap_or_else(|error| {
            shared.end(Cause::Fault(error.chain()));
            FAILED
        });
        if status == KILLED {
            shared.end_if_killed();
        }
        if shared.alarm.cause().is_none() {
            if status == 0 {
                shared.check_last_step();
            }
            let reached =
                shared.watchdog.lock().last_look(&shared.jail, shared.cgroup.as_ref(), status);
            reached.into_iter().for_each(|limit| shared.reach(limit));
        }
        shared.end(Cause::Stopped);
        shared.monitor.wait();
        let ending = shared.conclude(status);
        shared.cgroup.iter().for_each(Cgroup::remove);
        shared.jail.wait();
        for mourner in shared.mourners.lock().drain(..) {
            let reply = ending
                .as_ref()
                .map_or_else(|e| Reply::Failed(e.chain()), |e| Reply::Ended(e.clone().into()));
            let _ = mourner.send(&Json(reply));
        }
        shared.signals.release();
        ending
    }
}

impl Shared {
    fn conclude(&self, status: u8) -> Result<Ending> {
        let _gate = self.gate.lock();
        drop(self.attached.lock().take());
        let _ = std::fs::remove_file(self.dir.path().join(control::SOCKET));
        let uncovered = self.live.as_ref().and_then(|live| live.finish(self).err());
        let (limit, takeover) = {
            let hold = self.hold.lock();
            (hold.limit, hold.takeover().or_else(|| self.alarm.unheard()))
        };
        let cause = match (takeover, self.alarm.cause(), limit) {
            (Some(reason), ..) => Some(Cause::Takeover(reason)),
            (_, Some(Cause::Stopped) | None, limit) => limit.map(Cause::Limit),
            (_, cause, _) => cause,
        };
        let mut remarks: Vec<String> = cause.iter().map(ToString::to_string).collect();
        remarks.append(&mut self.hold.lock().remarks);
        remarks.extend(self.authority.failures());
        remarks.extend(uncovered.map(|error| error.chain()));
        let unrecorded = self.recording.as_ref().and_then(|recording| recording.end().err());
        remarks.extend(unrecorded.map(|error| format!("the recording is incomplete: {error}")));
        let tidied = [self.keep_home(), Scratch::clear(self.dir.path())];
        remarks.extend(tidied.into_iter().filter_map(Result::err).map(|error| error.chain()));

        let inside = format!("/proc/self/fd/{}{TMP}", self.jail.root().as_raw_fd());
        let kept = self.stage.keep_worktrees(TMP.as_ref(), inside.as_ref());
        remarks.extend(kept.err().map(|error| Error::from(error).chain()));

        let (policy, asker) = (self.authority.policy(), self.authority.run());
        let denials = self.authority.distinct_denials();
        let hold_all = cause.as_ref().map(ToString::to_string);
        // On an error the run stays unfinished, and the next command holds what it left.
        let outcome = review::settle(&self.stage, policy, self.mode, hold_all, &*asker)?;
        let summary = review::sum_up(&self.dir, &outcome)?.map(|event| self.authority.event(event));
        remarks.extend(summary.and_then(Result::err).map(|error| Error::from(error).chain()));
        let status = match cause {
            Some(Cause::Limit(Limit::Time(_))) => TIMED_OUT,
            Some(Cause::Takeover(_)) => HELD,
            Some(Cause::Fault(_)) => FAILED,
            Some(_) if status == 0 => HELD,
            _ if status == 0 && outcome.refused() => HELD,
            _ => status,
        };
        let end = Event { outcome: Some(format!("exit {status}")), ..Event::new(Kind::End) };
        let recorded =
            self.authority.event(end).map_err(Error::from).and_then(|()| Ok(self.log.finish()?));
        remarks.extend(recorded.err().map(|error| error.chain()));
        self.dir
            .end(if outcome.has_held() { State::Held } else { State::Done }, Some(status.into()))?;
        let remarks = remarks.iter().map(|remark| escape(remark).into()).collect();
        Ok(Ending { run_id: self.dir.id().to_owned(), status, outcome, limit, denials, remarks })
    }

    fn keep_home(&self) -> Result<()> {
        self.scratch.keep(&self.dir, &mut self.agent_state.lock(), self.monitor.start_time())
    }
}

/// Finishes an interrupted apply, and clears up after supervisors that died: their boxes died with
/// them, and their changes are held. Safe to repeat, and cheap when there is nothing to do.
pub fn recover(store: &Store, remark: &dyn Fn(&str)) -> Result<()> {
    review::recover(store)?;
    for run in store.abandoned()? {
        match salvage(store, &run, None) {
            Ok(false) => {}
            Ok(true) => remark(&format!(
                "run {0} was cut short; its changes are held: `septum diff {0}`",
                run.id()
            )),
            // One broken run must not stop every later command.
            Err(error) => remark(&escape(&format!(
                "cannot clear up after run {}: {}",
                run.id(),
                error.chain()
            ))),
        }
    }
    Ok(())
}

/// Clears up after a failed set-up. What this cannot do, the next command does.
pub(super) fn abandon(store: &Store, id: &str, error: &Error) {
    for run in store.abandoned().into_iter().flatten().filter(|run| run.id() == id) {
        if let Ok(log) = run.log() {
            let end = Event {
                outcome: Some(format!("exit {FAILED}")),
                rule: Some(error.chain()),
                ..Event::new(Kind::End)
            };
            let _ = log.append(&end).and_then(|()| log.finish());
        }
        let _ = run.note_failed_start();
        let _ = salvage(store, &run, Some(FAILED.into()));
    }
}

/// Says whether changes are held.
fn salvage(store: &Store, run: &RunDir, exit: Option<i32>) -> Result<bool> {
    let cgroups =
        run.meta().notes.remove(CGROUPS).and_then(|note| Vec::<PathBuf>::deserialize(note).ok());
    Cgroup::remove_abandoned(&cgroups.unwrap_or_default());
    let _ = std::fs::remove_file(run.path().join(control::SOCKET));
    if let Some(mut state) = AgentState::load(run) {
        let meta = run.meta();
        let scratch = Scratch::new(run.path(), &store.project_dir(&meta.project)?, None);
        // State that cannot be kept must not stand between the person and the run's changes.
        let _ =
            scratch.keep(run, &mut state, UNIX_EPOCH + meta.started.as_duration().unsigned_abs());
    }
    Scratch::clear(run.path())?;
    crate::live::clear(run.path())?;
    let held = review::salvage(store, run)?;
    run.end(if held { State::Held } else { State::Done }, exit)?;
    Ok(held)
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stopped => write!(f, "the run was stopped"),
            Self::Limit(limit) => write!(f, "the run reached {limit}"),
            Self::Takeover(reason) => write!(f, "the run was taken over: {reason}"),
            Self::Fault(error) => write!(f, "the run failed: {error}"),
        }
    }
}
