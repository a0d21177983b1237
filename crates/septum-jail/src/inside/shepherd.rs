//! The parent of one command. It leads the command's session, so that job control works, and stays
//! until all that the command started has gone.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{
    DumpableBehavior, Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group,
};
use rustix::termios::tcsetpgrp;

use super::launch::launch;
use super::walls::Walls;
use super::{network, rename, root};
use crate::channel::{Channel, readable};
use crate::error::During;
use crate::protocol::Reply;
use crate::signals::{self, Signals};
use crate::{JobEvent, JobOrder, Processes, Result, Stdio, fork};

type Supervisor = Channel<JobEvent, JobOrder>;
/// Where the first shepherd, which is born before the root is built, hears that it is.
pub(super) type GoAhead = Channel<(), Reply>;

/// Confines itself, then waits for its command, so that most can be done ahead of need.
pub(super) fn run(
    supervisor: &Supervisor,
    network: Option<OwnedFd>,
    go_ahead: Option<GoAhead>,
    walls: &Walls,
) -> io::Result<()> {
    // Signals meant for the command, or for everyone, must not end its shepherd.
    use Signal as S;
    let caught = [S::CHILD, S::HUP, S::INT, S::QUIT, S::TERM, S::TSTP, S::TTOU];
    signals::mask(libc::SIG_BLOCK, &caught);
    let kept = || {
        walls
            .ruleset()
            .into_iter()
            .chain(go_ahead.iter().map(AsFd::as_fd))
            .chain([supervisor.as_fd()])
    };
    match confine(kept(), network, walls) {
        Ok(listener) => {
            supervisor.send_with(&JobEvent::Confined(Ok(())), &[Some(listener.as_fd())])?
        }
        Err(error) => return supervisor.send(&JobEvent::Confined(Err(error))),
    }
    close_all_but(kept())?;
    let signals = Signals::catch(&caught)?;
    let (JobOrder::Start(command), mut slots) = supervisor.receive()? else { return Ok(()) };
    let built = go_ahead.map_or(Ok(Ok(())), await_root)?;
    if let Err(error) = built.and_then(|()| walls.close()) {
        return supervisor.send(&JobEvent::Confined(Err(error)));
    }
    while signals.take().is_some() {}
    let Stdio { streams, terminal, named } = Stdio::from_slots(&mut slots);
    let failed = |error: io::Error, in_cwd| {
        supervisor
            .send(&JobEvent::Failed { errno: error.raw_os_error().unwrap_or(libc::EINVAL), in_cwd })
    };
    rustix::process::umask(Mode::from(command.umask));
    if let Err(errno) = rustix::process::chdir(Path::new("/").join(&command.cwd.0)) {
        return failed(errno.into(), true);
    }
    terminal.as_ref().map(rustix::process::ioctl_tiocsctty).transpose()?;
    match launch(&command, streams, named, terminal.as_ref().filter(|_| command.foreground)) {
        Ok(pid) => tend(supervisor, &signals, pid, terminal),
        Err(error) => failed(error, false),
    }
}

/// Init reports twice: when it has entered the new root, and when it has dropped the host's.
fn await_root(init: GoAhead) -> io::Result<Result<()>> {
    match init.receive()?.0 {
        Ok(()) if !root::is_host_gone() => Ok(init.receive()?.0),
        entered => Ok(entered),
    }
}

fn confine<'a>(
    kept: impl Iterator<Item = BorrowedFd<'a>>,
    network: Option<OwnedFd>,
    walls: &'a Walls,
) -> Result<OwnedFd> {
    if let Some(network) = network {
        network::enter(&network)?;
    }
    close_all_but(kept.chain(walls.cgroup_tasks())).during("close init's descriptors")?;
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .during("protect the shepherd")?;
    rustix::process::setsid().during("start a session")?;
    rustix::process::set_child_subreaper(Some(getpid())).during("adopt orphans")?;
    walls.raise()
}

fn close_all_but<'a>(keep: impl IntoIterator<Item = BorrowedFd<'a>>) -> io::Result<()> {
    // SAFETY: init keeps descriptors 0 to 2 open for good. The others belong to init's frames, to
    // which this process never returns.
    unsafe {
        let standard = [0, 1, 2].map(|fd| BorrowedFd::borrow_raw(fd));
        fork::close_all_but(&keep.into_iter().chain(standard).collect::<Vec<_>>())
    }
}

fn tend(
    supervisor: &Supervisor,
    signals: &Signals,
    pid: Pid,
    terminal: Option<OwnedFd>,
) -> io::Result<()> {
    loop {
        let [order, signal] = readable([Some(supervisor.as_fd()), Some(signals.as_fd())], None)?;
        if signal {
            // Only a session's leader hears that its terminal has gone.
            if signals.take() == Some(Signal::HUP) {
                let _ = kill_process_group(pid, Signal::HUP);
            }
            if !report(supervisor, pid)? {
                return Ok(());
            }
        }
        if !order {
            continue;
        }
        match supervisor.receive()?.0 {
            JobOrder::Signal { signal, group } => {
                let kill = if group { kill_process_group } else { kill_process };
                let _ = Signal::from_named_raw(signal).map(|signal| kill(pid, signal));
            }
            JobOrder::Foreground => {
                let _ = terminal.as_ref().map(|terminal| tcsetpgrp(terminal, pid));
                let _ = kill_process_group(pid, Signal::CONT);
            }
            JobOrder::Start(_) => {}
            JobOrder::Kill => kill_descendants()?,
            JobOrder::Rename { token, rename } => {
                let errno = rename::rename(&rename).err().map(Errno::raw_os_error);
                supervisor.send(&JobEvent::Renamed { token, errno })?;
            }
        }
    }
}

/// Reaps, tells the supervisor about the command, and says whether any child is left.
fn report(supervisor: &Supervisor, command: Pid) -> io::Result<bool> {
    loop {
        let status = match rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            Ok(Some((pid, status))) if pid == command => status,
            Ok(Some(_)) => continue,
            Ok(None) => return Ok(true),
            Err(_) => return Ok(false),
        };
        let exit = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
        if let Some(status) = exit {
            supervisor.send(&JobEvent::Exited { status: status as u8 })?;
        } else if let Some(signal) = status.stopping_signal() {
            supervisor.send(&JobEvent::Stopped { signal })?;
        }
    }
}

/// Orphans become this process's children, so killing children until none is left gets them all.
fn kill_descendants() -> io::Result<()> {
    let processes = Processes::new(rustix::fs::open("/proc", OFlags::CLOEXEC, Mode::empty())?);
    let me = getpid().as_raw_pid();
    loop {
        let children = processes.list().into_iter().filter(|p| p.parent == me && p.state != b'Z');
        let children: Vec<Pid> =
            children.filter_map(|process| Pid::from_raw(process.pid)).collect();
        if children.is_empty() {
            return Ok(());
        }
        for child in children {
            let _ = kill_process(child, Signal::KILL);
        }
        std::thread::yield_now();
    }
}
