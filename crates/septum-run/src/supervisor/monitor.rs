//! The thread that watches a run: its limits, its alarms and its control socket.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex};
use rustix::event::EventfdFlags;
use rustix::process::Signal;
use septum_jail::channel::readable;

use super::{Cause, Shared, connection, spawn};
use crate::error::{At, Error, Result};
use crate::limits::{Limit, Verdict, Watchdog};
use crate::scratch::Scratch;

/// The kernel already refuses what is over these limits, so the command gets to say so itself.
const GRACE: Duration = Duration::from_secs(2);
/// How much of the log may be unsigned.
const CHECKPOINT: Duration = Duration::from_secs(2);
/// How often to look for a new login.
const LOGINS: Duration = Duration::from_millis(50);

pub(super) struct Monitor {
    began: Instant,
    /// The control socket, until the thread takes it.
    listener: Mutex<Option<UnixListener>>,
    /// Hangs up when the thread has ended.
    ended: Mutex<Option<Receiver<()>>>,
}

/// Wakes a thread that polls.
pub(super) struct Bell(OwnedFd);

/// The bells of the commands that hear of questions, and whether each has a person at a terminal.
#[derive(Default)]
pub(super) struct Bells(Mutex<Vec<(Weak<Bell>, bool)>>);

/// How any thread, whatever locks it holds, gets the monitor to act.
pub(super) struct Alarm {
    bell: Bell,
    takeover: Mutex<Option<String>>,
    cause: Mutex<Option<Cause>>,
    ended: Condvar,
}

impl Monitor {
    /// How long a single command may run without it. A thread would add a twentieth to a run that
    /// is over by then.
    const DELAY: Duration = Duration::from_millis(8);

    pub(super) fn new(listener: UnixListener) -> Self {
        Self {
            began: Instant::now(),
            listener: Mutex::new(Some(listener)),
            ended: Mutex::default(),
        }
    }

    pub(super) fn start_time(&self) -> SystemTime {
        SystemTime::now() - self.began.elapsed()
    }

    /// When to call [`Shared::start_monitor`], unless that has been done.
    pub(super) fn due(&self) -> Option<Instant> {
        self.listener.lock().as_ref().map(|_| self.began + Self::DELAY)
    }

    /// Returns when it has ended, or will never start.
    pub(super) fn wait(&self) {
        self.listener.lock().take();
        let _ = self.ended.lock().take().map(|ended| ended.recv());
    }
}

fn watch(shared: &Arc<Shared>, listener: &UnixListener) -> Result<()> {
    let (mut due, mut signed) = (shared.monitor.began + Watchdog::FIRST, Instant::now());
    let (mut base_noted, mut published) = (false, signed);
    let mut last_call: Option<(Instant, Limit)> = None;
    while shared.alarm.cause().is_none() {
        // In a run with one command, the signals are that command's.
        let signals = shared.stays_up.then(|| shared.signals.as_fd());
        let (bell, init) = (shared.alarm.bell.as_fd(), shared.jail.end_notice());
        let slots = [Some(bell), Some(listener.as_fd()), signals, Some(init)];
        let timeout = due.saturating_duration_since(Instant::now());
        let [alarm, caller, signal, gone] =
            readable(slots, Some(timeout)).during("watch the run")?;
        if gone {
            shared.end_if_killed();
        }
        if alarm {
            shared.alarm.bell.clear();
            let takeover = shared.alarm.takeover.lock().take();
            takeover.inspect(|reason| shared.take_over(reason));
        }
        if caller {
            accept(shared, listener);
        }
        if signal && matches!(shared.signals.take(), Some(Signal::TERM | Signal::INT | Signal::HUP))
        {
            shared.end(Cause::Stopped);
        }
        if Instant::now() < due || shared.alarm.cause().is_some() {
            continue;
        }
        if !std::mem::replace(&mut base_noted, true) {
            let shared = shared.clone();
            spawn(move || shared.stage.note_base())?;
        }
        if signed.elapsed() > CHECKPOINT {
            signed = Instant::now();
            // A failure shows at the next record, which then stops its action.
            let _ = shared.log.checkpoint();
        }
        if published.elapsed() > LOGINS {
            published = Instant::now();
            let home = shared.scratch.written(Scratch::HOME);
            // What fails is tried again, and reported at the end.
            let _ = shared.agent_state.lock().publish_logins(&shared.dir, &home, false);
        }
        shared.keep_hold();
        let verdict = shared.watchdog.lock().look(&shared.jail, shared.cgroup.as_ref());
        shared.set_hold(|hold| hold.throttled = matches!(verdict, Verdict::Throttle(_)));
        due = Instant::now()
            + match verdict {
                Verdict::Fine(pause) | Verdict::Throttle(pause) => pause,
                Verdict::Reached(limit) => {
                    shared.reach(limit);
                    if shared.is_refused_by_kernel(limit) {
                        last_call.get_or_insert((Instant::now() + GRACE, limit));
                    } else {
                        shared.end(Cause::Limit(limit));
                    }
                    Watchdog::FIRST
                }
            };
        if let Some((_, limit)) = last_call.filter(|(deadline, _)| Instant::now() > *deadline) {
            shared.end(Cause::Limit(limit));
        }
    }
    Ok(())
}

fn accept(shared: &Arc<Shared>, listener: &UnixListener) {
    let Ok((socket, _)) = listener.accept() else {
        // Out of descriptors, most likely. The caller waits.
        return std::thread::sleep(Watchdog::FIRST);
    };
    let caller = rustix::net::sockopt::socket_peercred(&socket);
    if caller.is_ok_and(|caller| caller.uid == rustix::process::geteuid()) {
        // Where no thread can be had, the caller sees its connection close.
        let _ = connection::serve(shared.clone(), socket.into());
    }
}

impl Shared {
    /// Starts it once. A run that cannot be watched is ended.
    pub(super) fn start_monitor(self: &Arc<Self>) {
        let mut waiting = self.monitor.listener.lock();
        let Some(listener) = waiting.take() else { return };
        let (shared, (alive, ended)) = (self.clone(), channel());
        *self.monitor.ended.lock() = Some(ended);
        let fail = |shared: &Self, error: Error| shared.end(Cause::Fault(error.chain()));
        spawn(move || {
            watch(&shared, &listener).unwrap_or_else(|error| fail(&shared, error));
            drop(alive);
        })
        .unwrap_or_else(|error| fail(self, error));
    }

    fn is_refused_by_kernel(&self, limit: Limit) -> bool {
        match limit {
            Limit::OpenFiles(_) => true,
            // RLIMIT_NPROC does not bind root.
            Limit::Pids(_) => self.cgroup.is_some() || !rustix::process::geteuid().is_root(),
            _ => false,
        }
    }

    /// A box can be killed whole from outside: by systemd-oomd, say, which picks on its scope.
    pub(super) fn end_if_killed(&self) {
        if self.alarm.cause().is_none() && self.jail.check().is_err() {
            self.end(Cause::Fault("its box was killed from outside".into()));
        }
    }

    /// Kills the box. The first cause stands.
    pub(super) fn end(&self, cause: Cause) {
        self.alarm.cause.lock().get_or_insert(cause);
        self.alarm.bell.ring();
        self.jail.finish();
        self.alarm.ended.notify_all();
    }
}

impl Alarm {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            bell: Bell::new()?,
            takeover: Mutex::default(),
            cause: Mutex::default(),
            ended: Condvar::new(),
        })
    }

    /// Starts a takeover.
    pub(super) fn raise(&self, reason: String) {
        self.takeover.lock().get_or_insert(reason);
        self.bell.ring();
    }

    /// A takeover that the monitor has not got to.
    pub(super) fn unheard(&self) -> Option<String> {
        self.takeover.lock().take()
    }

    pub(super) fn cause(&self) -> Option<Cause> {
        self.cause.lock().clone()
    }

    pub(super) fn wait_for_end(&self) {
        self.ended.wait_while(&mut self.cause.lock(), |cause| cause.is_none());
    }
}

impl Bell {
    fn new() -> Result<Self> {
        rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .map(Self)
            .during("make an eventfd")
    }

    fn ring(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub(super) fn clear(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Bells {
    /// A bell that is rung at once, and then until it is dropped.
    pub(super) fn add(&self, attended: bool) -> Result<Arc<Bell>> {
        let bell = Arc::new(Bell::new()?);
        bell.ring();
        let mut bells = self.0.lock();
        bells.retain(|(bell, _)| bell.strong_count() > 0);
        bells.push((Arc::downgrade(&bell), attended));
        Ok(bell)
    }

    pub(super) fn ring(&self) {
        self.0.lock().iter().filter_map(|(bell, _)| bell.upgrade()).for_each(|bell| bell.ring());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().iter().all(|(bell, attended)| !attended || bell.strong_count() == 0)
    }
}
