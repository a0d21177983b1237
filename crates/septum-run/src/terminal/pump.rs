//! One direction of a relay between the caller's stream and the box's.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::modes::Modes;

const CHUNK: usize = 64 << 10;
/// After the command's end, more than this can only come from something that it left running.
const LEFT_OVER: usize = 2 << 20;

pub(super) struct Pump {
    /// 0, 1 or 2.
    pub stream: usize,
    pub from: OwnedFd,
    /// `None` once either side has ended. Closing it passes the end on.
    to: Option<OwnedFd>,
    pending: Vec<u8>,
    pub failure: Option<io::Error>,
    /// Only for what a terminal shows.
    pub modes: Option<Modes>,
}

impl Pump {
    pub(super) fn new(stream: usize, from: OwnedFd, to: OwnedFd) -> Self {
        Self { stream, from, to: Some(to), pending: Vec::new(), failure: None, modes: None }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.to.is_none()
    }

    /// What [`Self::step`] waits for.
    pub(super) fn interest(&self) -> Option<PollFd<'_>> {
        let to = self.to.as_ref()?;
        Some(match self.pending.is_empty() {
            true => PollFd::new(&self.from, PollFlags::IN),
            false => PollFd::new(to, PollFlags::OUT),
        })
    }

    /// Moves what is ready, and says how many it read.
    pub(super) fn step(&mut self) -> usize {
        let Some(to) = &self.to else { return 0 };
        if !self.pending.is_empty() {
            match rustix::io::write(to, &self.pending) {
                Ok(written) => drop(self.pending.drain(..written)),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(error) => {
                    // A reader that left, or a terminal that hung up, is no fault.
                    let lost = !matches!(error, Errno::PIPE | Errno::IO | Errno::CONNRESET);
                    self.failure = lost.then(|| error.into());
                    self.to = None;
                }
            }
            return 0;
        }
        self.pending.reserve(CHUNK);
        match rustix::io::read(&self.from, rustix::buffer::spare_capacity(&mut self.pending)) {
            Ok(1..) | Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => self.to = None,
        }
        self.modes.iter_mut().for_each(|modes| modes.watch(&self.pending));
        self.pending.len()
    }

    /// Passes on all that is waiting. `from` must not block.
    pub(super) fn flush(&mut self) {
        let mut moved = 0;
        while let Some(to) = self.to.as_ref().map(AsFd::as_fd) {
            if !self.pending.is_empty() {
                wait_writable(to);
                self.step();
            } else if moved > LEFT_OVER || self.step() == 0 {
                return;
            } else {
                moved += self.pending.len();
            }
        }
    }

    /// What was read and not passed on.
    pub(super) fn undelivered(&self) -> usize {
        self.pending.len()
    }
}

fn wait_writable(fd: BorrowedFd) {
    let _ = poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None);
}
