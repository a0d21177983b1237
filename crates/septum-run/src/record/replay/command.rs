//! Runs a recorded command again, on streams like those it had, and gives it the same input.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::OFlags;
use rustix::process::Signal;
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, OutputModes, Winsize};
use septum_jail::channel::readable;

use super::perform::{Redone, TICK, patience};
use super::script::Step;
use crate::control::protocol::Call;
use crate::control::{Child, Event};
use crate::error::{At, Result};
use crate::record::evidence::{Evidence, Track};
use crate::record::format::{Command, Input, Screen, StepResult, Stimulus, Word};
use crate::record::streams::plumb;
use crate::{Launch, Run};

/// How much longer than in the recording to wait for output that came before an input or an end.
const SLACK: Duration = Duration::from_secs(2);
/// A program gets this long after its prompt to set its terminal up.
const KEYSTROKE: Duration = Duration::from_millis(200);
const OUTPUTS: [&str; 3] = ["stdout", "stderr", "terminal"];

/// What the command prints, in the order of [`OUTPUTS`].
struct Outputs {
    from: [Option<File>; 3],
    to: [File; 3],
    printed: u64,
}

struct Feeder {
    track: Option<Track>,
    next: Option<Input>,
    pipe: Option<File>,
    terminal: Option<File>,
    /// The next input is due, and waits for room in the pipe.
    is_full: bool,
    /// The recorded time of the latest input, and when that input or output last passed.
    last: (Duration, Instant),
}

pub fn redo(
    run: &Run,
    evidence: &Evidence,
    command: &Command,
    step: &Step,
    result: &StepResult,
    over: &AtomicBool,
) -> Result<Redone> {
    let client = run.client()?;
    let master = command.terminal.map(|_| client.open_pty()).transpose()?;
    let prepare = || {
        master
            .iter()
            .zip(command.terminal)
            .try_for_each(|(master, screen)| arrange(master, screen))?;
        let (stdio, [input, stdout, stderr]) = plumb(command.streams, master.as_ref())?;
        let keys = master.as_ref().map(OwnedFd::try_clone).transpose()?;
        let feeder = Feeder::new(
            result.input.as_ref().map(|it| evidence.track(it)).transpose()?,
            input,
            keys,
        )?;
        let spool = || tempfile::tempfile_in(run.dir().store().root());
        let from = [stdout, stderr, master].map(|fd| fd.map(File::from));
        let recorded =
            result.outputs.values().map(|it| evidence.size(it)).sum::<io::Result<u64>>()?;
        io::Result::Ok((
            stdio,
            feeder,
            Outputs { from, to: [spool()?, spool()?, spool()?], printed: 0 },
            recorded,
        ))
    };
    let (stdio, mut feeder, mut outputs, recorded) =
        prepare().during("set up the command's streams")?;
    let launch = Launch {
        cwd: command.cwd.as_ref().map(|cwd| cwd.path().into()),
        env: command.env.iter().map(|(name, value)| (name.os(), value.os())).collect(),
        network: command.network.clone(),
        ..Launch::new(command.argv.iter().map(Word::os))
    };
    let child =
        client.spawn_with_umask(launch, stdio, command.terminal.is_some(), command.umask)?;

    let (began, mut killed) = (Instant::now(), false);
    let status = loop {
        let (elapsed, printed) = (began.elapsed(), outputs.printed);
        let far_enough =
            elapsed > step.took && (printed >= recorded || elapsed > step.took * 2 + SLACK);
        let hopeless = elapsed > patience(step) || printed > recorded * 2 + (16 << 20);
        if !killed && (result.cut_short && far_enough || hopeless || over.load(Ordering::Relaxed)) {
            killed = true;
            child.kill();
        }
        let fed = feeder.feed(&child, elapsed, printed).during("read the recorded input")?;
        let heard = wait(&child, &outputs, &feeder, if fed { Duration::ZERO } else { TICK })
            .during("wait for the command")?;
        let event = heard.then(|| child.event()).transpose()?;
        let rounds = if matches!(event, Some(Event::Exited(_))) { 64 } else { 1 };
        if outputs.read(rounds).during("keep the command's output")? {
            feeder.last.1 = Instant::now();
        }
        if let Some(Event::Exited(exit)) = event {
            break exit.status;
        }
    };
    child.send(Call::Drain, &outputs.from.each_ref().map(|it| it.as_ref().map(AsFd::as_fd)));
    // Had it been left alone, the recorded command might have ended about now too.
    let unknown = killed || result.cut_short && began.elapsed() * 2 > step.took;
    Ok(Redone {
        status: (!unknown).then_some(status),
        outputs: outputs.finish().during("read the command's output")?,
    })
}

/// Waits for output, for room for input or for an event, and says whether there is an event.
fn wait(child: &Child, outputs: &Outputs, feeder: &Feeder, time: Duration) -> io::Result<bool> {
    let mut polled = vec![PollFd::new(child, PollFlags::IN)];
    polled.extend(outputs.from.iter().flatten().map(|from| PollFd::new(from, PollFlags::IN)));
    polled.extend(
        feeder.pipe.iter().filter(|_| feeder.is_full).map(|to| PollFd::new(to, PollFlags::OUT)),
    );
    let time = time.try_into().ok();
    rustix::io::retry_on_intr(|| poll(&mut polled, time.as_ref()))?;
    Ok(!polled[0].revents().is_empty())
}

fn arrange(
    master: &OwnedFd,
    Screen { rows, columns, modes: [input, output, local] }: Screen,
) -> io::Result<()> {
    let mut modes = termios::tcgetattr(master)?;
    modes.input_modes = InputModes::from_bits_retain(input);
    modes.output_modes = OutputModes::from_bits_retain(output);
    modes.local_modes = LocalModes::from_bits_retain(local);
    termios::tcsetattr(master, OptionalActions::Now, &modes)?;
    Ok(termios::tcsetwinsize(
        master,
        Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
    )?)
}

impl Outputs {
    /// Reads what is waiting, up to `rounds` times from each stream, and says whether there was any.
    fn read(&mut self, rounds: usize) -> io::Result<bool> {
        let (before, mut buffer) = (self.printed, [0; 32 << 10]);
        for (slot, to) in self.from.iter_mut().zip(&mut self.to) {
            for _ in 0..rounds {
                let Some(from) = slot else { break };
                if readable([Some(from.as_fd())], Some(Duration::ZERO))? == [false] {
                    break;
                }
                match from.read(&mut buffer) {
                    Ok(length @ 1..) => {
                        to.write_all(&buffer[..length])?;
                        self.printed += length as u64;
                    }
                    _ => *slot = None,
                }
            }
        }
        Ok(self.printed > before)
    }

    fn finish(self) -> io::Result<BTreeMap<String, Box<dyn BufRead + Send>>> {
        let reopen = |(name, mut file): (&str, File)| {
            file.rewind()?;
            Ok((name.to_owned(), Box::new(BufReader::new(file)) as Box<dyn BufRead + Send>))
        };
        OUTPUTS.into_iter().zip(self.to).map(reopen).collect()
    }
}

impl Feeder {
    fn new(
        track: Option<Track>,
        pipe: Option<OwnedFd>,
        terminal: Option<OwnedFd>,
    ) -> io::Result<Self> {
        pipe.iter()
            .chain(&terminal)
            .try_for_each(|fd| rustix::fs::fcntl_setfl(fd, OFlags::NONBLOCK))?;
        let (pipe, terminal) = (pipe.map(File::from), terminal.map(File::from));
        Ok(Self {
            track,
            next: None,
            pipe,
            terminal,
            is_full: false,
            last: (Duration::ZERO, Instant::now()),
        })
    }

    /// Passes on the next input if it is due, and says whether it did. An input waits for the
    /// output that came before it; a signal waits for its time as well.
    fn feed(&mut self, child: &Child, elapsed: Duration, printed: u64) -> io::Result<bool> {
        self.is_full = false;
        if self.next.is_none() {
            self.next = self.track.as_mut().map(Track::take).transpose()?.flatten();
        }
        let Some(Input { at, after, what }) = &mut self.next else { return Ok(false) };
        let rested = self.last.1.elapsed() >= at.saturating_sub(self.last.0).min(KEYSTROKE);
        let is_piped = matches!(what, Stimulus::Piped(_));
        let (to, bytes) = match what {
            _ if printed < *after && elapsed < *at + SLACK => return Ok(false),
            Stimulus::Piped(bytes) => (&mut self.pipe, bytes),
            Stimulus::Typed(bytes) if rested || elapsed >= *at => (&mut self.terminal, bytes),
            Stimulus::Signal { signal, group } if elapsed >= *at => {
                Signal::from_named_raw(*signal).into_iter().for_each(|it| child.signal(it, *group));
                return Ok(self.next.take().is_some());
            }
            Stimulus::Closed => {
                self.pipe = None;
                return Ok(self.next.take().is_some());
            }
            Stimulus::Typed(_) | Stimulus::Signal { .. } => return Ok(false),
        };
        match to.as_mut().map(|to| to.write(bytes)) {
            Some(Ok(length)) => drop(bytes.drain(..length)),
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {
                self.is_full = is_piped;
                return Ok(false);
            }
            _ => bytes.clear(),
        }
        if bytes.is_empty() {
            (self.last, self.next) = ((*at, Instant::now()), None);
        }
        Ok(true)
    }
}
