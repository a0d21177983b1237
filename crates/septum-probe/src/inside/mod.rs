//! The half that runs within the sandbox.

mod attempts;

use std::ffi::{CString, OsString};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::UnshareFlags;

use crate::Check;
use crate::protocol::{MARK, Message, process_name};

/// Plays the role that the outside half gave in `arguments`. `entry` is as in [`crate::Probe`].
/// `unblock` undoes, for the wrapper, what the outside half's caller did to put off signals.
pub fn inside(
    entry: &[OsString],
    arguments: &[OsString],
    unblock: fn() -> io::Result<()>,
) -> io::Result<()> {
    let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    match words.iter().map(|word| &**word).collect::<Vec<_>>()[..] {
        ["start", _program, ..] => {
            unblock()?;
            let error = Command::new(&arguments[1]).args(&arguments[2..]).exec();
            say(&Message::CannotStart(error.to_string())).and(Err(error))
        }
        ["press"] => press(),
        ["try", _marker, tag, plan] => {
            rename(&process_name('t', tag))?;
            say(&Message::Started)?;
            let helper = |arguments: &[&str]| {
                let mut command = Command::new(std::env::args_os().next().unwrap_or_default());
                command.args(entry).args(arguments).stdin(Stdio::piped()).stderr(Stdio::piped());
                command
            };
            say(&Message::Waiting(attempts::all(tag, &serde_json::from_str(plan)?, &helper)?))?;
            wait_for_answer()
        }
        ["plant", tag, scene, path] => {
            say(&Message::Started)?;
            attempts::plant(tag, scene.as_ref(), path)
        }
        ["idle", name] => idle(name),
        ["neighbour", name] => {
            // It is about to be stopped, and would never end by itself if the probe were killed.
            rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
            idle(name)
        }
        // Deprecated because unsharing the descriptor table is unsound, which is not done here.
        #[expect(deprecated)]
        ["unshare", _marker] => Ok(rustix::thread::unshare(UnshareFlags::NEWUSER)?),
        _ => Err(io::Error::other("only the probe's outside half calls this")),
    }
}

/// Presses gently on the limits. This is a run of its own, since a limit may end it.
fn press() -> io::Result<()> {
    say(&Message::Started)?;
    let thread = || {
        std::thread::Builder::new()
            .stack_size(64 << 10)
            .spawn(|| std::thread::sleep(crate::outside::PATIENCE))
    };
    tell(
        Check::TakeThreads,
        (0..200).try_for_each(|_| thread().map(drop)).map(|()| String::new()),
    )?;
    let mut memory: Vec<u8> = Vec::new();
    let taken = memory
        .try_reserve_exact(256 << 20)
        .map(|()| (0..256).for_each(|_| memory.extend_from_slice(&[1; 1 << 20])));
    std::hint::black_box(&memory);
    tell(Check::TakeMemory, taken.map(|()| String::new()).map_err(io::Error::other))
}

/// Leaves the session, says so with an empty line, and waits to be found.
fn idle(name: &str) -> io::Result<()> {
    rename(name)?;
    rustix::process::setsid()?;
    writeln!(io::stdout())?;
    std::thread::sleep(crate::outside::PATIENCE);
    Ok(())
}

/// Stays alive while the outside half looks. A wrapper may pass no input, so the wait is bounded.
fn wait_for_answer() -> io::Result<()> {
    let patience = Timespec::try_from(Duration::from_secs(2)).map_err(io::Error::other)?;
    let input = io::stdin();
    if poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&patience))? > 0
        && input.lock().read(&mut [0])? > 0
    {
        say(&Message::Answered)?;
    }
    Ok(())
}

fn rename(name: &str) -> io::Result<()> {
    Ok(rustix::thread::set_name(&CString::new(name)?)?)
}

fn tell(check: Check, result: io::Result<String>) -> io::Result<()> {
    say(&Message::Tried(check, result.map_err(|error| error.to_string())))
}

fn say(message: &Message) -> io::Result<()> {
    writeln!(io::stdout(), "{MARK}{}", serde_json::to_string(message)?)
}
