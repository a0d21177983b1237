//! Runs a command in the box on this process's own streams, terminal and signals, so that it
//! behaves as it would outside.

mod console;
mod dialog;
mod escapes;
mod modes;
mod pump;
mod session;
mod streams;

use std::os::fd::{AsFd, OwnedFd};

use console::Console;
use rustix::fs::FileType;
use rustix::process::Signal;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::isatty;
use septum_jail::Stdio;
use septum_jail::signals::Signals;
use session::Session;
use streams::Streams;

use crate::error::{At, Result};
use crate::{Client, Exit, Launch};

/// How a command is tied to this process.
pub struct Attachment<'a> {
    /// From [`catch_signals`].
    pub signals: &'a Signals,
    /// Given where this process is the supervisor, and the box ends with the command. Called with
    /// true before Ctrl-Z stops the process, and with false after.
    pub on_suspend: Option<&'a dyn Fn(bool)>,
}

/// Takes over the signals that a command is to get. Call it before starting any thread.
pub fn catch_signals() -> Result<Signals> {
    use Signal as S;
    let passed = [S::HUP, S::INT, S::QUIT, S::TERM, S::USR1, S::USR2, S::ALARM];
    let job_control = [S::TSTP, S::TTIN, S::TTOU, S::CONT, S::WINCH];
    Signals::catch(&[&passed[..], &job_control].concat()).during("catch signals")
}

/// Runs the command to its end.
pub fn attach(client: Client, launch: Launch, attachment: Attachment) -> Result<Exit> {
    let standard = [stdin(), stdout(), stderr()];
    let terminals = standard.map(isatty);
    let mut stdio = Stdio::default();
    let (mut console, mut foreground) = (None, false);
    if let Some(output) =
        [1, 2, 0].into_iter().find(|&stream| terminals[stream]).map(|s| standard[s])
    {
        // A pager further down the pipeline needs the keys, unless the command turns out to.
        let piped =
            rustix::fs::fstat(stdout()).is_ok_and(|s| FileType::from_raw_mode(s.st_mode).is_fifo());
        let shared = piped || !terminals[0] || !Console::is_foreground(output);
        let controlling = || {
            std::fs::File::open("/dev/tty")
                .map(OwnedFd::from)
                .or_else(|_| output.try_clone_to_owned())
        };
        let input = if terminals[0] { stdin().try_clone_to_owned() } else { controlling() };
        let master = client.open_pty()?;
        let (mut opened, inner) = input
            .and_then(|input| Console::new(master, input, output, shared))
            .during("set up the terminal")?;
        foreground = !shared && opened.take();
        (console, stdio.terminal) = (Some(opened), Some(inner));
    }

    let mut streams = Streams::default();
    for (number, outer) in standard.into_iter().enumerate() {
        // What outlives a command in a run that stays up must not keep the caller's pipe open.
        let relay_pipes = number > 0 && attachment.on_suspend.is_none();
        let inner = match stdio.terminal.as_ref().filter(|_| terminals[number]) {
            Some(terminal) => terminal.as_fd().try_clone_to_owned().map(Some),
            None => streams.add(number, outer, relay_pipes),
        };
        stdio.streams[number] = inner.during("pass on a standard stream")?;
    }
    streams.seal();
    stdio.named =
        septum_jail::named_descriptors(&launch.argv).map(streams::inherited_pipe).collect();
    let child = client.spawn_on_terminal(launch, stdio, foreground)?;
    Session::new(child, streams, console, attachment).run()
}
