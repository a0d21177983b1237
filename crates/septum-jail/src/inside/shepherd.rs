//! The parent of one command. It leads the command's session, so that job control works, and stays
//! until all that the command started has gone.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{
    DumpableBehavior, Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group,
};
use rustix::termios::tcsetpgrp;

use super::walls::Walls;
use super::{network, rename};
use crate::channel::{Channel, readable};
use crate::error::During;
use crate::signals::{self, Signals};
use crate::{Command, JobEvent, JobOrder, Processes, Result, Stdio, fork};

type Supervisor = Channel<JobEvent, JobOrder>;

pub(super) fn run(
    supervisor: &Supervisor,
    command: &Command,
    stdio: Stdio,
    network: Option<OwnedFd>,
    walls: &Walls,
) {
    let _ = match confine(supervisor, command, &stdio, network, walls) {
        Ok(listener) => {
            let sent = supervisor.send_with(&JobEvent::Confined(Ok(())), &[Some(listener.as_fd())]);
            drop(listener);
            sent.and_then(|()| tend(supervisor, command, stdio))
        }
        Err(error) => supervisor.send(&JobEvent::Confined(Err(error))),
    };
}

fn confine(
    supervisor: &Supervisor,
    command: &Command,
    stdio: &Stdio,
    network: Option<OwnedFd>,
    walls: &Walls,
) -> Result<OwnedFd> {
    if let Some(network) = network {
        network::enter(&network)?;
    }
    // SAFETY: init keeps descriptors 0 to 2 open for good.
    let standard = [0, 1, 2].map(|fd| unsafe { BorrowedFd::borrow_raw(fd) });
    let streams = stdio.slots().into_iter().flatten();
    let keep: Vec<_> =
        walls.descriptors().chain(streams).chain(standard).chain([supervisor.as_fd()]).collect();
    // SAFETY: the other descriptors belong to init's frames, to which this process never returns.
    unsafe { fork::close_all_but(&keep) }.during("close init's descriptors")?;

    rustix::process::setsid().during("start a session")?;
    if let Some(terminal) = &stdio.terminal {
        rustix::process::ioctl_tiocsctty(terminal).during("take the box's terminal")?;
    }
    rustix::process::set_child_subreaper(Some(getpid())).during("adopt orphans")?;
    rustix::process::umask(Mode::from(command.umask));
    let listener = walls.raise()?;
    let cwd = &command.cwd.0;
    rustix::process::chdir(cwd).during(format_args!("enter {} in the box", cwd.display()))?;
    Ok(listener)
}

fn tend(supervisor: &Supervisor, command: &Command, stdio: Stdio) -> io::Result<()> {
    // Signals meant for the command, or for everyone, must not end its shepherd.
    use Signal as S;
    let signals = Signals::catch(&[S::CHILD, S::HUP, S::INT, S::QUIT, S::TERM, S::TSTP, S::TTOU])?;
    let Stdio { streams, terminal } = stdio;
    let pid = match start(command, streams, terminal.as_ref().filter(|_| command.foreground)) {
        Ok(pid) => pid,
        Err(error) => {
            let errno = error.raw_os_error().unwrap_or(libc::EINVAL);
            return supervisor.send(&JobEvent::Failed { errno });
        }
    };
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
            JobOrder::Kill => kill_descendants()?,
            JobOrder::Rename { token, rename } => {
                let errno = rename::rename(&rename).err().map(Errno::raw_os_error);
                supervisor.send(&JobEvent::Renamed { token, errno })?;
            }
        }
    }
}

fn start(
    command: &Command,
    streams: [Option<OwnedFd>; 3],
    foreground: Option<&OwnedFd>,
) -> io::Result<Pid> {
    let (program, arguments) = command.argv.split_first().ok_or(Errno::NOENT)?;
    let [stdin, stdout, stderr] =
        streams.map(|fd| fd.map_or_else(std::process::Stdio::null, Into::into));
    let mut process = std::process::Command::new(program);
    process.args(arguments).envs(command.env.iter().map(|(name, value)| (name, value)));
    process.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0);
    let foreground = foreground.map(OwnedFd::try_clone).transpose()?;
    let last_steps = move || {
        if let Some(terminal) = &foreground {
            tcsetpgrp(terminal, getpid())?;
        }
        signals::mask(libc::SIG_SETMASK, &[]);
        // The supervisor must read this `exec`'s arguments. No one else can: Landlock keeps other
        // commands out, and this one has not started.
        Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable)?)
    };
    // SAFETY: the closure makes system calls only.
    let child = unsafe { process.pre_exec(last_steps) }.spawn()?;
    Ok(Pid::from_child(&child))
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
