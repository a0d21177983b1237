//! The supervisor of one run: the process outside the box that decides, records and cleans up.
//!
//! Its threads: a monitor for limits, alarms and new connections; one per control connection; and
//! one per command that answers the command's system calls.

mod absent;
mod begin;
mod calls;
mod command;
mod connection;
mod copies;
mod finish;
mod hold;
mod live;
mod monitor;
mod steps;
mod threads;

use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

pub use begin::Setup;
pub use finish::{Ending, recover};
use hold::Hold;
use monitor::{Alarm, Bells, Monitor};
use parking_lot::Mutex;
use septum_audit::Log;
use septum_changes::Stage;
use septum_jail::Jail;
use septum_jail::signals::Signals;
use septum_policy::{Mode, Policy};
pub use steps::{Check, StepReport};
use threads::spawn;

use crate::authority::Authority;
use crate::blueprint::Environment;
use crate::config::AgentState;
use crate::control::protocol::ToClient;
use crate::error::{At, Result};
use crate::limits::{Cgroup, Limit, Limits, Watchdog};
use crate::live::Live;
use crate::network::{Attached, Egress};
use crate::record::Recording;
use crate::scratch::Scratch;
use crate::store::RunDir;
use crate::terminal::{self, Attachment};
use crate::{Client, Exit, Launch};

/// A run, supervised by this process. End it with [`Run::finish`].
pub struct Run {
    shared: Arc<Shared>,
    /// The command line to run, with what an agent's profile adds.
    command: Launch,
}

/// What the supervisor's threads have in common.
struct Shared {
    dir: RunDir,
    project: PathBuf,
    mode: Mode,
    stays_up: bool,
    log: Arc<Log>,
    authority: Authority,
    stage: Stage,
    live: Option<Live>,
    scratch: Scratch,
    agent_state: Mutex<AgentState>,
    env: Environment,
    network: Egress,
    recording: Option<Recording>,
    /// The network that commands share, until the run ends.
    attached: Mutex<Option<Arc<Attached>>>,
    limits: Limits,
    cgroup: Option<Cgroup>,
    watchdog: Mutex<Watchdog>,
    jail: Jail,
    monitor: Monitor,
    tidied: Once,
    signals: Signals,
    alarm: Arc<Alarm>,
    terminals: Arc<Bells>,
    hold: Mutex<Hold>,
    /// Held while changes pass the gate.
    gate: Mutex<()>,
    /// How often each system call has been refused.
    refusals: Mutex<HashMap<String, u64>>,
    /// Those who asked the run to stop, and wait to hear how it ended.
    mourners: Mutex<Vec<ToClient>>,
}

/// Why a run ends before, or without, its command.
#[derive(Clone, Debug)]
enum Cause {
    Stopped,
    Limit(Limit),
    Takeover(String),
    Fault(String),
}

impl Run {
    pub fn dir(&self) -> &RunDir {
        &self.shared.dir
    }

    pub fn project(&self) -> &Path {
        &self.shared.project
    }

    pub fn policy(&self) -> &Arc<Policy> {
        self.shared.authority.policy()
    }

    pub fn authority(&self) -> &Authority {
        &self.shared.authority
    }

    pub fn stage(&self) -> &Stage {
        &self.shared.stage
    }

    pub fn mode(&self) -> Mode {
        self.shared.mode
    }

    pub fn recording(&self) -> Option<&Recording> {
        self.shared.recording.as_ref()
    }

    /// Whether a signal or a person has ended the run.
    pub(crate) fn was_stopped(&self) -> bool {
        matches!(self.shared.alarm.cause(), Some(Cause::Stopped))
    }

    /// Whether anything runs in the box.
    pub(crate) fn has_processes(&self) -> bool {
        !self.shared.jail.processes().command_lines().is_empty()
    }

    /// The box's `/`. All beneath it is hostile: resolve with `RESOLVE_IN_ROOT` or stricter.
    pub fn box_root(&self) -> BorrowedFd<'_> {
        self.shared.jail.root()
    }

    /// The command that the run was set up for.
    pub fn command(&self) -> Launch {
        self.command.clone()
    }

    /// A new connection to this supervisor.
    pub fn client(&self) -> Result<Client> {
        self.shared.client()
    }

    /// Runs a command on this process's streams and terminal. Only for a run that does not stay up.
    pub fn attach(&self, launch: Launch) -> Result<Exit> {
        // A stopped supervisor watches no limits, so nothing may run meanwhile.
        let on_suspend = |suspended| {
            self.shared.with_live(|live| live.before_thaw(&*self.shared));
            self.shared.set_hold(|hold| hold.suspended = suspended);
        };
        let attachment =
            Attachment { signals: &self.shared.signals, on_suspend: Some(&on_suspend) };
        terminal::attach(self.client()?, launch, attachment)
    }

    /// Returns once the run is to end: by `stop`, a signal, a limit or a takeover.
    pub fn wait(&self) {
        self.shared.alarm.wait_for_end();
    }

    /// [`Self::wait`], for a thread that may outlive the run.
    pub fn waiter(&self) -> impl FnOnce() + Send + use<> {
        let alarm = self.shared.alarm.clone();
        move || alarm.wait_for_end()
    }

    /// Kills all in the box, as `stop` does. [`Self::finish`] is still due.
    pub fn stop(&self) {
        self.shared.end(Cause::Stopped);
    }

    /// Ends the run, with its changes held, when nothing more can be read from `lifeline`.
    pub fn end_with(&self, mut lifeline: std::fs::File) -> Result<()> {
        let shared = Arc::downgrade(&self.shared);
        let watch = move || {
            let _ = std::io::copy(&mut lifeline, &mut std::io::sink());
            shared.upgrade().inspect(|shared| {
                shared.end(Cause::Fault("its owner left without stopping it".into()))
            });
        };
        spawn(watch)
    }
}

impl Shared {
    /// Does, once, what would otherwise delay this run's end or the next one's start.
    fn tidy(&self) {
        self.tidied.call_once(|| {
            self.jail.sweep();
            self.dir.store().expect_run();
        });
    }

    fn client(self: &Arc<Self>) -> Result<Client> {
        let (ours, theirs) = ToClient::pair().during("connect to the supervisor")?;
        connection::serve(self.clone(), ours)?;
        Ok(Client(theirs))
    }
}
