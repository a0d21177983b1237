//! One run of the inside half through the wrapper.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Instant;

use super::PATIENCE;
use super::job::{Job, TICK};
use crate::protocol::{Attempts, MARK, Message, Surroundings};

/// The most that is read of a wrapper's output.
const OUTPUT: u64 = 16 << 20;

/// What the inside half said.
#[derive(Default)]
pub struct Report {
    pub started: bool,
    pub attempts: Attempts,
    /// There once all attempts are made.
    pub surroundings: Option<Surroundings>,
    /// It was still running when the outside half looked.
    pub answered: bool,
    /// How the wrapper ended, and the start of its standard error.
    pub ending: String,
}

/// Runs `command` to its end, calling `look` while the inside half waits.
pub fn run(
    mut command: Command,
    interrupted: &AtomicBool,
    mut look: impl FnMut(),
) -> io::Result<Report> {
    let mut errors = tempfile::tempfile()?;
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone()?);
    let mut job = Job::start(&mut command, interrupted)?;
    let messages = listen(&mut job.child)?;
    let (mut report, start) = (Report::default(), Instant::now());
    let mut ended = None;
    // A leftover process may hold the pipe open, so the wrapper's exit ends this, and not end of file.
    while start.elapsed() < PATIENCE {
        match messages.recv_timeout(if ended.is_some() { 200 * TICK } else { TICK }) {
            Ok(Message::Started) => report.started = true,
            Ok(Message::CannotStart(why)) => return Err(io::Error::other(why)),
            Ok(Message::Tried(check, result)) => drop(report.attempts.insert(check, result)),
            Ok(Message::Answered) => report.answered = true,
            Ok(Message::Waiting(surroundings)) => {
                report.surroundings = Some(surroundings);
                look();
                let _ = job.child.stdin.take().map(|mut input| input.write_all(b"\n"));
            }
            Err(_) if ended.is_some() => break,
            Err(_) => ended = job.status()?,
        }
    }
    if ended.is_none() {
        return Err(io::Error::new(io::ErrorKind::TimedOut, ending(None, &mut errors)?));
    }
    report.ending = ending(ended, &mut errors)?;
    Ok(report)
}

fn listen(child: &mut Child) -> io::Result<Receiver<Message>> {
    let output = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.take(OUTPUT));
    let (sender, messages) = sync_channel(64);
    let parse = |line: Vec<u8>| {
        serde_json::from_str(String::from_utf8_lossy(&line).split_once(MARK)?.1).ok()
    };
    std::thread::spawn(move || {
        output
            .split(b'\n')
            .map_while(Result::ok)
            .filter_map(parse)
            .try_for_each(|message| sender.send(message))
    });
    Ok(messages)
}

fn ending(status: Option<ExitStatus>, errors: &mut File) -> io::Result<String> {
    let mut bytes = Vec::new();
    errors.rewind()?;
    errors.take(2000).read_to_end(&mut bytes)?;
    let status = status
        .map_or_else(|| format!("still running after {PATIENCE:?}"), |status| status.to_string());
    Ok(format!("{status}\n{}", String::from_utf8_lossy(&bytes)).trim().into())
}
