//! One command in a box, as the supervisor sees it.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use serde::{Deserialize, Serialize};

use crate::channel::{Channel, Descriptors};
use crate::{Listener, Rename, Source};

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
    /// The first event, with the seccomp listener.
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
    pub fn slots(&self) -> [Option<BorrowedFd<'_>>; 4] {
        let [stdin, stdout, stderr] = &self.streams;
        [stdin, stdout, stderr, &self.terminal].map(|slot| slot.as_ref().map(AsFd::as_fd))
    }

    /// The inverse of [`Self::slots`].
    pub fn from_slots(slots: &mut Descriptors) -> Self {
        Self { streams: [(); 3].map(|()| slots.optional()), terminal: slots.optional() }
    }
}
