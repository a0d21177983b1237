//! One command in a box, as the supervisor sees it.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use serde::{Deserialize, Serialize};

use crate::channel::{Channel, Descriptors};
use crate::{Listener, Rename, Source};

const MOST_NAMED: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub cwd: Source,
    pub umask: u32,
    /// Starts in the foreground of its terminal. Otherwise it stops when it first needs the
    /// terminal, and waits for [`JobOrder::Foreground`].
    pub foreground: bool,
}

/// A command's streams. An empty one is the box's own `/dev/null`.
#[derive(Debug, Default)]
pub struct Stdio {
    pub streams: [Option<OwnedFd>; 3],
    /// The controlling terminal: the far side of [`crate::Jail::open_pty`].
    pub terminal: Option<OwnedFd>,
    /// One for each of [`named_descriptors`], or fewer.
    pub named: Vec<Option<OwnedFd>>,
}

/// The descriptors that arguments name, as a shell's `<(…)` makes them do.
pub fn named_descriptors(argv: &[OsString]) -> impl Iterator<Item = i32> {
    let number = |word: &OsString| {
        let (directory, number) = word.to_str()?.rsplit_once("/fd/")?;
        let own = directory.ends_with("/dev") || directory.ends_with("/proc/self");
        number.parse().ok().filter(|number| own && (3..1024).contains(number))
    };
    argv.iter().filter_map(number).take(MOST_NAMED)
}

/// A started command. Its program is not loaded until the listener lets that `exec` proceed.
#[derive(Debug)]
pub struct Job {
    pub shepherd: Channel<JobOrder, JobEvent>,
    pub listener: Listener,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum JobOrder {
    /// The first order, with the slots of [`Stdio`].
    Start(Command),
    /// Signals the command, or its whole process group.
    Signal { signal: i32, group: bool },
    /// Gives the command its terminal and continues it.
    Foreground,
    /// Kills the command and all that it started.
    Kill,
    /// Renames a directory, rebuilding it where the overlay refuses.
    Rename { token: u64, rename: Rename },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum JobEvent {
    /// The first event, with the seccomp listener. It comes again if the last step fails.
    Confined(Result<(), crate::Error>),
    /// The program could not be started, or its directory not entered.
    Failed {
        errno: i32,
        in_cwd: bool,
    },
    Stopped {
        signal: i32,
    },
    /// The exit status, or 128 plus the signal.
    Exited {
        status: u8,
    },
    Renamed {
        token: u64,
        errno: Option<i32>,
    },
}

impl Stdio {
    /// The descriptors, for a message.
    pub fn slots(&self) -> Vec<Option<BorrowedFd<'_>>> {
        let [stdin, stdout, stderr] = &self.streams;
        let slots = [stdin, stdout, stderr, &self.terminal].into_iter().chain(&self.named);
        slots.map(|slot| slot.as_ref().map(AsFd::as_fd)).collect()
    }

    /// The inverse of [`Self::slots`].
    pub fn from_slots(slots: &mut Descriptors) -> Self {
        let (streams, terminal) = ([(); 3].map(|()| slots.optional()), slots.optional());
        Self { streams, terminal, named: (0..MOST_NAMED).map(|_| slots.optional()).collect() }
    }
}
