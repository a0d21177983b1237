//! The evaluating process and its keeper. They exchange lines of JSON over a socket: first the
//! programs, then one input at a time.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::{fd::OwnedFd, unix::net::UnixStream, unix::process::CommandExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use septum_policy::{Objections, RegoProgram, text};
use serde::Serialize;

use crate::Engine;

/// The argument on which the `septum` binary calls [`serve`].
pub const SUBCOMMAND: &str = "evaluate-rego";

/// For one request. Loading gets five times as long.
const TIME: Duration = Duration::from_secs(1);
const MEMORY: u64 = 512 << 20;
const MAX_REASONS: usize = 8;
const MAX_REASON: usize = 1000;

/// Why there is no answer. The request is then denied.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Rules(String),
    #[error("the rules took longer than {TIME:?}")]
    TimedOut,
    #[error("the rules crashed or used over {} MiB", MEMORY >> 20)]
    Died,
    #[error("cannot start the evaluator: {0}")]
    Start(io::Error),
}

/// Starts the process, and starts it again after each time that it had to be ended.
pub struct Evaluator {
    septum: PathBuf,
    programs: Vec<RegoProgram>,
    process: Option<Process>,
}

struct Process {
    child: Child,
    socket: BufReader<UnixStream>,
}

type Reply = Result<Objections, String>;

impl Evaluator {
    /// `septum` is the path of the binary. Fails if the programs do not load.
    pub fn start(septum: PathBuf, programs: Vec<RegoProgram>) -> Result<Self, Error> {
        let mut evaluator = Self { septum, programs, process: None };
        evaluator.process = Some(evaluator.spawn()?);
        Ok(evaluator)
    }

    pub fn evaluate(&mut self, input: &impl Serialize) -> Result<Objections, Error> {
        let mut process = self.process.take().map_or_else(|| self.spawn(), Ok)?;
        let reply = process.exchange(input, TIME)?;
        self.process = Some(process);
        reply.map_err(Error::Rules)
    }

    fn spawn(&self) -> Result<Process, Error> {
        let start = || {
            let (ours, theirs) = UnixStream::pair()?;
            let child = Command::new(&self.septum)
                .arg(SUBCOMMAND)
                .env_clear()
                .current_dir("/")
                // Out of reach of the terminal's Ctrl-C and Ctrl-Z.
                .process_group(0)
                .stdin(OwnedFd::from(theirs.try_clone()?))
                .stdout(OwnedFd::from(theirs))
                .stderr(Stdio::null())
                .spawn()?;
            Ok(Process { child, socket: BufReader::new(ours) })
        };
        let mut process = start().map_err(Error::Start)?;
        process.exchange(&self.programs, 5 * TIME)?.map_err(Error::Rules)?;
        Ok(process)
    }
}

impl Process {
    fn exchange(&mut self, message: &impl Serialize, time: Duration) -> Result<Reply, Error> {
        let mut exchange = || -> io::Result<Reply> {
            self.socket.get_ref().set_read_timeout(Some(time))?;
            self.socket.get_ref().set_write_timeout(Some(time))?;
            send(self.socket.get_mut(), message)?;
            let mut line = String::new();
            self.socket.by_ref().take(1 << 20).read_line(&mut line)?;
            Ok(serde_json::from_str(&line)?)
        };
        exchange().map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => Error::TimedOut,
            _ => Error::Died,
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The evaluating process: answers on standard output until standard input ends.
pub fn serve() -> io::Result<()> {
    lower(Resource::Data, MEMORY)?;
    lower(Resource::Core, 0)?;
    let mut lines = io::stdin().lock().lines();
    let Some(programs) = lines.next() else { return Ok(()) };
    let programs: Vec<RegoProgram> = serde_json::from_str(&programs?)?;
    bound_time(10)?;
    let mut engine = match Engine::new(&programs) {
        Ok(engine) => engine,
        Err(error) => return answer(Err(error)),
    };
    answer(Ok(Objections::default()))?;
    lines.try_for_each(|input| {
        bound_time(10)?;
        answer(engine.evaluate(&input?))
    })
}

/// If the keeper is killed while a rule spins, nobody else is left to end it.
fn bound_time(seconds: u64) -> io::Result<()> {
    let used = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).tv_sec;
    lower(Resource::Cpu, used.unsigned_abs() + seconds)
}

fn lower(resource: Resource, value: u64) -> io::Result<()> {
    let maximum = getrlimit(resource).maximum;
    let current = Some(maximum.map_or(value, |maximum| value.min(maximum)));
    Ok(setrlimit(resource, Rlimit { current, maximum })?)
}

fn answer(result: anyhow::Result<Objections>) -> io::Result<()> {
    let short = |text: &String| text::shorten(text, MAX_REASON).into_owned();
    let few = |reasons: Vec<String>| reasons.iter().take(MAX_REASONS).map(short).collect();
    let reply: Reply = match result {
        Ok(Objections { deny, ask }) => Ok(Objections { deny: few(deny), ask: few(ask) }),
        Err(error) => Err(short(&summary(&error))),
    };
    send(&mut io::stdout().lock(), &reply)
}

/// regorus draws the source line and a caret; the place and the message are enough.
fn summary(error: &anyhow::Error) -> String {
    let whole = format!("{error:#}");
    let lines = whole.lines().map(|line| line.trim().trim_start_matches("--> "));
    let drawn = |line: &str| {
        line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|')
    };
    lines.filter(|line| !line.is_empty() && !drawn(line)).collect::<Vec<_>>().join(": ")
}

fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}
