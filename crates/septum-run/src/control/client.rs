//! One connection to a supervisor.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::process::Signal;
use septum_jail::channel::{Descriptors, readable};
use septum_jail::{JobOrder, Stdio};

use super::protocol::{Call, Json, Reply, ToSupervisor};
use super::{Event, Exit, Launch, with_address};
use crate::authority::{AuthorityCall, AuthorityReply};
use crate::error::{At, Error, Result};
use crate::store::RunDir;
use crate::{Ending, StepReport, Usage};

/// How long a supervisor may take over a simple question. It may be stopped by Ctrl-Z.
const PATIENCE: Duration = Duration::from_secs(15);
/// How much of each stream [`Client::output`] keeps: half from its start, half from its end.
const KEPT: usize = 64 << 20;

#[derive(Debug)]
pub struct Client(pub(crate) ToSupervisor);

/// A running command. Dropping it before its end kills the command.
#[derive(Debug)]
pub struct Child(ToSupervisor);

/// A finished command, and what it printed.
#[derive(Debug)]
pub struct Output {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The bytes left out of the middle of very long output.
    pub omitted: u64,
}

impl Client {
    pub fn connect(run: &RunDir) -> Result<Self> {
        match with_address(run.path(), UnixStream::connect) {
            Ok(socket) => Ok(Self(socket.into())),
            Err(_) if !run.state().is_live() => Err(Error::Refused(format!(
                "run {} has ended; `septum start` begins one that stays up",
                run.id()
            ))),
            Err(error) => Err(error).at("reach the supervisor of", run.path()),
        }
    }

    /// Starts a command with the given streams.
    pub fn spawn(self, launch: Launch, stdio: Stdio) -> Result<Child> {
        self.spawn_on_terminal(launch, stdio, false)
    }

    /// Runs a command with no input, and collects what it prints.
    pub fn output(self, launch: Launch) -> Result<Output> {
        let pipe = || io::pipe().during("make a pipe");
        let ((stdout, to_stdout), (stderr, to_stderr)) = (pipe()?, pipe()?);
        let streams = [None, Some(to_stdout.into()), Some(to_stderr.into())];
        self.spawn(launch, Stdio { streams, ..Stdio::default() })?.collect([stdout, stderr])
    }

    /// Leases and approvals.
    pub fn authority(&self, call: AuthorityCall) -> Result<AuthorityReply> {
        match self.call(Call::Authority(call), Some(PATIENCE))?.0 {
            Reply::Authority(reply) => Ok(reply),
            other => Err(unexpected(&other)),
        }
    }

    /// Freezes every process of the run.
    pub fn pause(&self) -> Result<()> {
        self.call(Call::Pause, Some(PATIENCE)).map(drop)
    }

    /// Continues a paused run. After a takeover, this also restores the policy's leases.
    pub fn resume(&self) -> Result<()> {
        self.call(Call::Resume, Some(PATIENCE)).map(drop)
    }

    pub fn usage(&self) -> Result<Usage> {
        match self.call(Call::Usage, Some(Duration::from_secs(2)))?.0 {
            Reply::Usage(usage) => Ok(usage),
            other => Err(unexpected(&other)),
        }
    }

    /// Runs the current step's check, and passes the changes so far through the gate.
    pub fn finish_step(&self) -> Result<StepReport> {
        match self.call(Call::FinishStep, None)?.0 {
            Reply::Step(report) => Ok(*report),
            other => Err(unexpected(&other)),
        }
    }

    /// Ends the run through the gate.
    pub fn stop(self) -> Result<Ending> {
        match self.call(Call::Stop, None)?.0 {
            Reply::Ended(ending) => Ok(*ending),
            other => Err(unexpected(&other)),
        }
    }

    pub(crate) fn open_pty(&self) -> Result<OwnedFd> {
        self.call(Call::OpenPty, None)?.1.required().during("receive a terminal")
    }

    pub(crate) fn spawn_on_terminal(
        self,
        launch: Launch,
        stdio: Stdio,
        foreground: bool,
    ) -> Result<Child> {
        self.spawn_with_umask(launch, stdio, foreground, crate::umask::umask())
    }

    pub(crate) fn spawn_with_umask(
        self,
        launch: Launch,
        stdio: Stdio,
        foreground: bool,
        umask: u32,
    ) -> Result<Child> {
        let call = Json(Call::Exec { launch, umask, foreground });
        self.0.send_with(&call, &stdio.slots()).during("reach the supervisor")?;
        set_socket_timeout(&self.0, Timeout::Recv, None).during("reach the supervisor")?;
        Ok(Child(self.0))
    }

    fn call(&self, call: Call, patience: Option<Duration>) -> Result<(Reply, Descriptors)> {
        set_socket_timeout(&self.0, Timeout::Recv, patience).during("reach the supervisor")?;
        self.0.send(&Json(call)).during("reach the supervisor")?;
        receive(&self.0)
    }
}

impl Child {
    /// Waits for the next event. Nothing follows [`Event::Exited`].
    pub fn event(&self) -> Result<Event> {
        match receive(&self.0)?.0 {
            Reply::Event(event) => Ok(event),
            other => Err(unexpected(&other)),
        }
    }

    pub fn wait(&self) -> Result<Exit> {
        loop {
            if let Event::Exited(exit) = self.event()? {
                return Ok(exit);
            }
        }
    }

    /// Signals the command, or its whole process group.
    pub fn signal(&self, signal: Signal, group: bool) {
        self.send(Call::Job(JobOrder::Signal { signal: signal.as_raw(), group }), &[]);
    }

    /// Kills the command and all that it started.
    pub fn kill(&self) {
        self.send(Call::Job(JobOrder::Kill), &[]);
    }

    /// Reads the command's output and error streams until it ends.
    pub fn collect(&self, pipes: [PipeReader; 2]) -> Result<Output> {
        let (mut open, mut texts, mut omitted) = (pipes.map(Some), [Vec::new(), Vec::new()], 0);
        let mut read = |pipe: &mut Option<PipeReader>, text: &mut Vec<u8>| {
            let Some(reader) = pipe else { return };
            let waiting = rustix::io::ioctl_fionread(&*reader).unwrap_or(0);
            if !reader.take(waiting).read_to_end(text).is_ok_and(|read| read > 0) {
                *pipe = pipe.take().filter(|reader| !has_hung_up(reader.as_fd()));
            }
            if text.len() > KEPT + KEPT / 4 {
                omitted += text.drain(KEPT / 2..text.len() - KEPT / 2).len() as u64;
            }
        };
        let exit = loop {
            let [out, err] = open.each_ref().map(|pipe| pipe.as_ref().map(AsFd::as_fd));
            let [.., ended] =
                readable([out, err, Some(self.as_fd())], None).during("read output")?;
            let event = ended.then(|| self.event()).transpose()?;
            open.iter_mut().zip(&mut texts).for_each(|(pipe, text)| read(pipe, text));
            if let Some(Event::Exited(exit)) = event {
                break exit;
            }
        };
        self.send(Call::Drain, &open.each_ref().map(|pipe| pipe.as_ref().map(AsFd::as_fd)));
        let [stdout, stderr] = texts;
        Ok(Output { exit, stdout, stderr, omitted })
    }

    /// A supervisor that has gone shows in the next event.
    pub(crate) fn send(&self, call: Call, slots: &[Option<BorrowedFd>]) {
        let _ = self.0.send_with(&Json(call), slots);
    }
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn receive(channel: &ToSupervisor) -> Result<(Reply, Descriptors)> {
    match channel.receive() {
        Ok((Json(Reply::Failed(message)), _)) => Err(Error::Refused(message)),
        Ok((Json(reply), slots)) => Ok((reply, slots)),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            Err(Error::Refused("the run's supervisor does not answer; is it suspended?".into()))
        }
        Err(error) => Err(error).during("hear from the run's supervisor, which has ended"),
    }
}

fn unexpected(reply: &Reply) -> Error {
    Error::Refused(format!("the supervisor gave an unexpected answer: {reply:?}"))
}

/// Whether a pipe is empty and has no writer left.
fn has_hung_up(pipe: BorrowedFd) -> bool {
    readable([Some(pipe)], Some(Duration::ZERO)).is_ok_and(|[ready]| ready)
        && rustix::io::ioctl_fionread(pipe).is_ok_and(|waiting| waiting == 0)
}
