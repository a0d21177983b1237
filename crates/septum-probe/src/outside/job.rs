//! A command that the probe has started in its scene, and ends if it does not see it through.

use std::io::{self, Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process};

use crate::kernel::Process;

pub const TICK: Duration = Duration::from_millis(5);
/// How long a sandbox has to clear up after itself.
const GRACE: Duration = Duration::from_secs(2);

pub struct Job<'a> {
    pub child: Child,
    interrupted: &'a AtomicBool,
}

impl<'a> Job<'a> {
    pub fn start(command: &mut Command, interrupted: &'a AtomicBool) -> io::Result<Self> {
        Ok(Self { child: command.spawn()?, interrupted })
    }

    /// Runs `command` to its end, and gives its standard output.
    pub fn output(
        mut command: Command,
        interrupted: &'a AtomicBool,
    ) -> io::Result<(ExitStatus, Vec<u8>)> {
        let (mut file, mut printed) = (tempfile::tempfile()?, Vec::new());
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(Stdio::null());
        let mut job = Self::start(&mut command, interrupted)?;
        loop {
            if let Some(status) = job.status()? {
                file.rewind()?;
                return file.read_to_end(&mut printed).map(|_| (status, printed));
            }
        }
    }

    /// Waits for a moment, and tells whether it has ended. Fails once the probe is interrupted.
    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        std::thread::sleep(TICK);
        match self.interrupted.load(Ordering::Relaxed) {
            true => Err(io::ErrorKind::Interrupted.into()),
            false => self.child.try_wait(),
        }
    }
}

/// It shares the probe's process group, so that it can ask for a password on the terminal. So its
/// processes are found by descent.
impl Drop for Job<'_> {
    fn drop(&mut self) {
        if !matches!(self.child.try_wait(), Ok(None)) {
            return;
        }
        let mut family = Process::family(self.child.id());
        for signal in [Signal::TERM, Signal::KILL] {
            family.iter().filter_map(Process::pid).for_each(|pid| _ = kill_process(pid, signal));
            let sent = Instant::now();
            while !family.is_empty() && sent.elapsed() < GRACE {
                std::thread::sleep(TICK);
                family.retain(Process::is_alive);
            }
        }
        let _ = self.child.try_wait();
    }
}
