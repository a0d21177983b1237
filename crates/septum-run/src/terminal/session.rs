//! The loop that stands between the caller and a running command.

use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;
use septum_jail::JobOrder;

use super::Attachment;
use super::console::Console;
use super::dialog::{self, Dialog};
use super::pump::Pump;
use super::streams::Streams;
use crate::control::protocol::Call;
use crate::control::{Child, Event, Exit, Prompt};
use crate::error::{At, Result};

/// A shell sends no signal when it brings a running job to the foreground.
const FOREGROUND_POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

pub(super) struct Session<'a> {
    child: Child,
    streams: Streams,
    console: Option<Console>,
    attachment: Attachment<'a>,
    /// The command is in the foreground of its own terminal, so it is to have the keys.
    has_keys: bool,
    /// This process was told to stop, and does so once the command has.
    stopping: bool,
    prompt: Option<Prompt>,
    dialog: Option<Dialog>,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        child: Child,
        streams: Streams,
        console: Option<Console>,
        attachment: Attachment<'a>,
    ) -> Self {
        let has_keys = console.as_ref().is_some_and(Console::is_taken);
        Self {
            child,
            streams,
            console,
            attachment,
            has_keys,
            stopping: false,
            prompt: None,
            dialog: None,
        }
    }

    pub(super) fn run(mut self) -> Result<Exit> {
        let mut announced = None;
        loop {
            let in_background = self.arrange_terminal();
            if (in_background || self.console.is_none()) && self.prompt != announced {
                self.prompt.iter().for_each(dialog::announce);
                announced.clone_from(&self.prompt);
            }
            let ready = self.wait(in_background)?;
            self.relay(&ready[2..]);
            while let Some(signal) = ready[1].then(|| self.attachment.signals.take()).flatten() {
                self.pass_on(signal);
            }
            match ready[0].then(|| self.child.event()).transpose()? {
                Some(Event::Exited(exit)) => return self.finish(exit),
                Some(Event::Stopped { signal }) => self.stopped(signal),
                Some(Event::Prompt(prompt)) => self.prompt = prompt,
                None => {}
            }
        }
    }

    /// Takes or leaves the caller's terminal, and shows the current question. Says whether that has
    /// to wait for the foreground.
    fn arrange_terminal(&mut self) -> bool {
        let Some(console) = &mut self.console else { return false };
        if let Some(stale) =
            self.dialog.take_if(|dialog| Some(&dialog.prompt) != self.prompt.as_ref())
        {
            stale.close(console);
        }
        if !self.has_keys && self.prompt.is_none() {
            console.release();
            return false;
        }
        if !console.take() {
            return true;
        }
        if let Some(prompt) = self.prompt.clone().filter(|_| self.dialog.is_none()) {
            console.screen.flush();
            self.dialog = Some(Dialog::open(prompt, console));
        }
        false
    }

    /// Which are ready: the command's events, signals, keys, the screen, then each other stream.
    fn wait(&self, in_background: bool) -> Result<Vec<bool>> {
        let console = self.console.as_ref();
        let keys =
            console.filter(|console| console.is_taken()).and_then(|console| match self.dialog {
                Some(_) => Some(PollFd::new(&console.keys.from, PollFlags::IN)),
                None => console.keys.interest(),
            });
        let screen =
            console.filter(|_| self.dialog.is_none()).and_then(|console| console.screen.interest());
        let events = Some(PollFd::new(&self.child, PollFlags::IN));
        let signals = Some(PollFd::new(self.attachment.signals, PollFlags::IN));
        let slots: Vec<_> = [events, signals, keys, screen]
            .into_iter()
            .chain(self.streams.pumps.iter().map(Pump::interest))
            .collect();
        let mut polled: Vec<PollFd> = slots.iter().flatten().cloned().collect();
        let timeout = in_background.then_some(&FOREGROUND_POLL);
        rustix::io::retry_on_intr(|| poll(&mut polled, timeout)).during("wait for the command")?;
        let mut ready = polled.iter().map(|fd| !fd.revents().is_empty());
        Ok(slots.iter().map(|slot| slot.is_some() && ready.next() == Some(true)).collect())
    }

    fn relay(&mut self, ready: &[bool]) {
        if let Some(console) = &mut self.console {
            match &mut self.dialog {
                Some(dialog) if ready[0] => {
                    if let Some(answer) = dialog.read(console) {
                        self.child.send(answer, &[]);
                        self.prompt = None;
                    }
                }
                None if ready[0] => drop(console.keys.step()),
                _ => {}
            }
            if ready[1] {
                console.screen.step();
            }
            // The caller's terminal has gone. Closing ours tells the command.
            if console.keys.has_ended() {
                self.console = None;
            }
        }
        for (pump, _) in self.streams.pumps.iter_mut().zip(&ready[2..]).filter(|(_, ready)| **ready)
        {
            pump.step();
        }
        // Closing the pipe of an output that nobody reads gives the command its SIGPIPE.
        self.streams
            .pumps
            .retain(|pump| pump.stream == 0 || !pump.has_ended() || pump.failure.is_some());
        if self.streams.pumps.iter().any(|pump| pump.failure.is_some()) {
            self.child.kill();
        }
    }

    fn pass_on(&mut self, signal: Signal) {
        match signal {
            Signal::WINCH => self.console.iter().for_each(Console::resize),
            Signal::TTIN | Signal::TTOU => {}
            // What a terminal sends, it sends to the whole job.
            Signal::INT | Signal::QUIT | Signal::HUP | Signal::TSTP | Signal::CONT => {
                self.stopping = signal == Signal::TSTP;
                self.child.signal(signal, true);
            }
            _ => self.child.signal(signal, false),
        }
    }

    fn stopped(&mut self, signal: i32) {
        let wants_terminal = [Signal::TTIN, Signal::TTOU].map(Signal::as_raw).contains(&signal);
        match &mut self.console {
            Some(console) if wants_terminal && !self.has_keys => {
                self.has_keys = console.take();
                if self.has_keys {
                    return self.child.send(Call::Job(JobOrder::Foreground), &[]);
                }
            }
            Some(console) if console.is_taken() => {
                console.screen.flush();
                console.release();
                // The raw terminal kept Ctrl-Z from the rest of the caller's job.
                return self.suspend(true);
            }
            _ if !self.stopping => return,
            _ => {}
        }
        self.suspend(false);
    }

    fn suspend(&mut self, whole_job: bool) {
        self.stopping = false;
        self.attachment.on_suspend.inspect(|on_suspend| on_suspend(true));
        septum_jail::signals::suspend(whole_job);
        self.attachment.on_suspend.inspect(|on_suspend| on_suspend(false));
        self.arrange_terminal();
        self.child.signal(Signal::CONT, true);
    }

    fn finish(mut self, exit: Exit) -> Result<Exit> {
        self.prompt = None;
        self.arrange_terminal();
        self.streams.rewind();
        let screen = self.console.iter_mut().map(|console| &mut console.screen);
        let mut outputs: Vec<&mut Pump> =
            self.streams.pumps.iter_mut().filter(|pump| pump.stream > 0).chain(screen).collect();
        for pump in &mut outputs {
            pump.flush();
            pump.failure.take().map_or(Ok(()), Err).during("write the command's output")?;
        }
        let open: Vec<_> =
            outputs.iter().filter(|p| !p.has_ended()).map(|p| Some(p.from.as_fd())).collect();
        if !open.is_empty() && self.attachment.on_suspend.is_none() {
            self.child.send(Call::Drain, &open);
        }
        Ok(exit)
    }
}
