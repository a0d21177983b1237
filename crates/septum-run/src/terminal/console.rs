//! The caller's terminal, and the box's own that stands in for it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::OFlags;
use rustix::pty::OpenptFlags;
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, Termios};

use super::modes::Modes;
use super::pump::Pump;

pub(super) struct Console {
    /// Keys go from the caller's terminal to the box's, and output back.
    pub keys: Pump,
    pub screen: Pump,
    output: OwnedFd,
    /// The modes to restore, while the caller's terminal is raw.
    saved: Option<Termios>,
    /// Others in a pipeline write to the caller's terminal too, so it keeps translating newlines.
    shared: bool,
}

impl Console {
    /// Returns the console and the box's side of it.
    pub(super) fn new(
        master: OwnedFd,
        input: OwnedFd,
        output: BorrowedFd,
        shared: bool,
    ) -> io::Result<(Self, OwnedFd)> {
        let mut modes = termios::tcgetattr(output)?;
        if shared {
            modes.output_modes.remove(OutputModes::OPOST);
        }
        termios::tcsetattr(&master, OptionalActions::Now, &modes)?;
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let inner = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
        rustix::fs::fcntl_setfl(&master, OFlags::NONBLOCK)?;
        let mut console = Self {
            keys: Pump::new(0, input, master.try_clone()?),
            screen: Pump::new(1, master, output.try_clone_to_owned()?),
            output: output.try_clone_to_owned()?,
            saved: None,
            shared,
        };
        console.screen.modes = Some(Modes::default());
        console.resize();
        Ok((console, inner))
    }

    pub(super) fn is_foreground(terminal: impl AsFd) -> bool {
        // One that is not our controlling terminal has no job control for us to respect.
        termios::tcgetpgrp(terminal).map_or(true, |group| group == rustix::process::getpgrp())
    }

    pub(super) fn is_taken(&self) -> bool {
        self.saved.is_some()
    }

    /// Makes the caller's terminal raw, if this job is in its foreground.
    pub(super) fn take(&mut self) -> bool {
        if !self.is_taken() && Self::is_foreground(&self.output) {
            let Ok(saved) = termios::tcgetattr(&self.output) else { return false };
            let mut raw = saved.clone();
            raw.make_raw();
            if self.shared {
                raw.output_modes = saved.output_modes;
            }
            self.saved =
                termios::tcsetattr(&self.output, OptionalActions::Now, &raw).ok().map(|()| saved);
            self.resize();
        }
        self.is_taken()
    }

    /// Restores the modes. Unread input is dropped: it was meant for the box, or made by it.
    pub(super) fn release(&mut self) {
        if let Some(saved) = self.saved.take() {
            let _ = termios::tcsetattr(&self.output, OptionalActions::Flush, &saved);
        }
    }

    pub(super) fn resize(&self) {
        if let Ok(size) = termios::tcgetwinsize(&self.output) {
            let _ = termios::tcsetwinsize(&self.screen.from, size);
        }
    }

    /// Makes a full-screen program draw itself again, which it does only for a new size. The size
    /// has to last, since programs wait for a resize to settle and then compare.
    pub(super) fn ask_for_redraw(&self) {
        let (Ok(outer), Ok(inner)) = (self.output.try_clone(), self.screen.from.try_clone()) else {
            return;
        };
        let _ = std::thread::Builder::new().spawn(move || {
            for (rows_less, millis) in [(1, 1000), (0, 0)] {
                let Ok(mut size) = termios::tcgetwinsize(&outer) else { return };
                size.ws_row = size.ws_row.saturating_sub(rows_less);
                let _ = termios::tcsetwinsize(&inner, size);
                std::thread::sleep(std::time::Duration::from_millis(millis));
            }
        });
    }

    /// Whether the command reads single keys, as programs that draw their own screen do.
    pub(super) fn is_drawn_on(&self) -> bool {
        termios::tcgetattr(&self.screen.from)
            .is_ok_and(|modes| !modes.local_modes.contains(LocalModes::ICANON))
    }

    pub(super) fn is_on_alternate_screen(&self) -> bool {
        self.screen.modes.as_ref().is_some_and(Modes::is_alternate)
    }

    /// Stops the terminal's reports and shows its cursor. Gives what undoes that.
    pub(super) fn quieten(&self) -> String {
        let [quiet, back] =
            self.screen.modes.as_ref().map(Modes::around_question).unwrap_or_default();
        self.say(&quiet);
        back
    }

    pub(super) fn drop_typed_ahead(&self) {
        let _ = termios::tcflush(&self.keys.from, termios::QueueSelector::IFlush);
    }

    /// Writes Septum's own text.
    pub(super) fn say(&self, text: &str) {
        if !text.is_empty()
            && let Ok(output) = self.output.try_clone()
        {
            let _ = io::Write::write_all(&mut std::fs::File::from(output), text.as_bytes());
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        // A program that was killed has not put the terminal back.
        self.say(&self.screen.modes.as_ref().map(Modes::reset).unwrap_or_default());
        self.release();
    }
}
