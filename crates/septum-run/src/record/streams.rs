//! Stands between a command and its streams, and keeps what passes.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rustix::fs::OFlags;
use rustix::pty::OpenptFlags;
use rustix::termios::{self, OptionalActions};
use septum_jail::Stdio;
use septum_jail::channel::readable;

use super::Journal;
use super::evidence::Draft;
use super::format::{Digest, Screen, StepResult, Stimulus, Wire};
use super::input::Inputs;

/// A terminal tells only its foreground job of a new size, and the outer one has none.
const RESIZE_POLL: Duration = Duration::from_millis(100);
/// More than a pipe holds. What follows is from a process that outlived the command.
const LAST_WORDS: usize = 2 << 20;

pub struct Streams {
    pub wires: [Wire; 3],
    pub screen: Option<Screen>,
    pub inputs: Arc<Inputs>,
    /// A reader of the output left, as `head` does.
    unheard: Arc<AtomicBool>,
    /// Closing it tells the relays that the command has ended.
    running: PipeWriter,
    outputs: mpsc::Receiver<(&'static str, io::Result<Digest>)>,
}

/// What each relay's thread has.
#[derive(Clone)]
struct Relay {
    inputs: Arc<Inputs>,
    unheard: Arc<AtomicBool>,
    ended: Arc<PipeReader>,
}

type Sealed = mpsc::Sender<(&'static str, io::Result<Digest>)>;

impl Streams {
    /// Gives `stdio` new streams, which are relayed to the ones that it had.
    pub fn interpose(
        journal: &Arc<Journal>,
        stdio: &mut Stdio,
        open_pty: impl FnOnce() -> io::Result<OwnedFd>,
    ) -> io::Result<Self> {
        let (inputs, unheard) =
            (Arc::new(Inputs::new(journal.clone())?), Arc::<AtomicBool>::default());
        // Output that the caller throws away is compared all the same.
        for stream in stdio.streams[1..].iter_mut().filter(|stream| stream.is_none()) {
            *stream = Some(File::options().write(true).open("/dev/null")?.into());
        }
        let ((ended, running), (sealed, outputs)) = (io::pipe()?, mpsc::channel());
        let relay =
            Relay { inputs: inputs.clone(), unheard: unheard.clone(), ended: Arc::new(ended) };
        let [input, output, errors] = stdio.streams.each_ref().map(Option::as_ref);
        let wire = |stream: Option<&OwnedFd>| match stream {
            None => Wire::Null,
            Some(_) if is_same(stream, stdio.terminal.as_ref()) => Wire::Terminal,
            Some(_) => Wire::Pipe,
        };
        let mut wires = [input, output, errors].map(wire);
        if wires[2] == Wire::Pipe && is_same(output, errors) {
            wires[2] = Wire::WithOutput;
        }

        let outer = std::mem::take(stdio);
        let mut screen = None;
        let mut master = None;
        if let Some(terminal) = outer.terminal {
            let (inner, mut modes) = (open_pty()?, termios::tcgetattr(&terminal)?);
            let size = termios::tcgetwinsize(&terminal)?;
            termios::tcsetattr(&inner, OptionalActions::Now, &modes)?;
            termios::tcsetwinsize(&inner, size)?;
            let bits =
                [modes.input_modes.bits(), modes.output_modes.bits(), modes.local_modes.bits()];
            screen = Some(Screen { rows: size.ws_row, columns: size.ws_col, modes: bits });
            modes.make_raw();
            termios::tcsetattr(&terminal, OptionalActions::Now, &modes)?;
            relay.input(terminal.try_clone()?, inner.try_clone()?, None)?;
            relay.output("terminal", inner.try_clone()?, terminal, sealed.clone())?;
            master = Some(inner);
        }
        let ends;
        (*stdio, ends) = plumb(wires, master.as_ref())?;
        for ((name, near), far) in ["", "stdout", "stderr"].into_iter().zip(ends).zip(outer.streams)
        {
            match near.zip(far) {
                Some((near, far)) if name.is_empty() => {
                    relay.input(far, near, Some(sealed.clone()))?
                }
                Some((near, far)) => relay.output(name, near, far, sealed.clone())?,
                None => {}
            }
        }
        Ok(Self { wires, screen, inputs, unheard, running, outputs })
    }

    /// Waits until all that the command printed has been passed on.
    pub fn end(self, status: u8, cut_short: bool) -> io::Result<StepResult> {
        drop(self.running);
        let named = |(name, digest): (&str, io::Result<Digest>)| Ok((name.to_owned(), digest?));
        let outputs: Vec<io::Result<_>> = self.outputs.iter().map(named).collect();
        let input = self.inputs.seal()?;
        let outputs = outputs.into_iter().collect::<io::Result<_>>()?;
        let cut_short = cut_short || self.unheard.load(Ordering::Relaxed);
        Ok(StepResult { status, cut_short, outputs, input })
    }
}

/// A command's streams as `wires` describes them, and the other end of each pipe.
pub fn plumb(
    wires: [Wire; 3],
    master: Option<&OwnedFd>,
) -> io::Result<(Stdio, [Option<OwnedFd>; 3])> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let terminal =
        master.map(|master| rustix::pty::ioctl_tiocgptpeer(master, flags)).transpose()?;
    let (mut stdio, mut ends) = (Stdio { terminal, ..Stdio::default() }, [None, None, None]);
    for (number, wire) in wires.into_iter().enumerate() {
        stdio.streams[number] = match wire {
            Wire::Null => None,
            Wire::Terminal => stdio.terminal.as_ref().map(OwnedFd::try_clone).transpose()?,
            Wire::WithOutput => stdio.streams[1].as_ref().map(OwnedFd::try_clone).transpose()?,
            Wire::Pipe => {
                let (reader, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
                let (theirs, ours) = if number == 0 { (reader, writer) } else { (writer, reader) };
                if number == 0 {
                    // See `Inputs::lend`. A replay's reads must be cut the same way.
                    rustix::pipe::fcntl_setpipe_size(&ours, 1)?;
                }
                ends[number] = Some(ours);
                Some(theirs)
            }
        };
    }
    Ok((stdio, ends))
}

impl Relay {
    /// With `sealed`, the input is a stream, and the step's end waits for the last of it.
    fn input(&self, from: OwnedFd, to: OwnedFd, sealed: Option<Sealed>) -> io::Result<()> {
        let (Self { inputs, ended, .. }, from, to) =
            (self.clone(), File::from(from), File::from(to));
        let work = move || match sealed.map(|_until| inputs.lend(&from, &to, &ended)).transpose()? {
            Some(true) => Ok(()),
            Some(false) => inputs.copy(&from, &to, &ended, Stimulus::Piped),
            None => inputs.copy(&from, &to, &ended, Stimulus::Typed),
        };
        std::thread::Builder::new().spawn(work).map(drop)
    }

    fn output(
        &self,
        name: &'static str,
        from: OwnedFd,
        to: OwnedFd,
        sealed: Sealed,
    ) -> io::Result<()> {
        let (relay, mut from, mut to) = (self.clone(), File::from(from), File::from(to));
        let mut draft = self.inputs.journal.evidence.draft();
        let work = move || {
            let is_open = relay.pump(&mut from, &mut to, |bytes| {
                if let Ok(Err(error)) = draft.as_mut().map(|draft| draft.write_all(bytes)) {
                    draft = Err(error);
                }
            });
            // A command whose reader has left must get its SIGPIPE now.
            let rest = is_open.unwrap_or(false).then_some((from, to));
            let _ = sealed.send((name, draft.and_then(Draft::seal)));
            drop(sealed);
            rest.map(|(mut from, mut to)| io::copy(&mut from, &mut to))
        };
        std::thread::Builder::new().spawn(work).map(drop)
    }

    /// Copies until the command has ended, and says whether others may still write.
    fn pump(
        &self,
        from: &mut File,
        to: &mut File,
        mut keep: impl FnMut(&[u8]),
    ) -> io::Result<bool> {
        let (mut buffer, mut late) = ([0; 32 << 10], 0);
        let resize = termios::isatty(&*from).then_some(RESIZE_POLL);
        rustix::fs::fcntl_setfl(&*to, rustix::fs::fcntl_getfl(&*to)? - OFlags::NONBLOCK)?;
        while late < LAST_WORDS {
            // The end is looked for first, so that nothing written before it is missed.
            let [ended, ready] = readable([Some(self.ended.as_fd()), Some(from.as_fd())], resize)?;
            if resize.is_some() {
                termios::tcsetwinsize(&*from, termios::tcgetwinsize(&*to)?)?;
            }
            match (ready, ended) {
                (false, true) => break,
                (false, false) => continue,
                (true, _) => {}
            }
            let length @ 1.. = from.read(&mut buffer)? else { return Ok(false) };
            keep(&buffer[..length]);
            self.inputs.printed.fetch_add(length as u64, Ordering::Relaxed);
            let passed = to.write_all(&buffer[..length]);
            passed.inspect_err(|_| self.unheard.store(true, Ordering::Relaxed))?;
            late += if ended { length } else { 0 };
        }
        Ok(true)
    }
}

fn is_same(one: Option<&OwnedFd>, other: Option<&OwnedFd>) -> bool {
    let inode = |fd: Option<&OwnedFd>| rustix::fs::fstat(fd?).ok().map(|it| (it.st_dev, it.st_ino));
    inode(one).is_some() && inode(one) == inode(other)
}
