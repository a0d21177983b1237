//! What reaches a running command: its input, keys and signals.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::pipe::{SpliceFlags, tee};
use septum_jail::channel::readable;

use super::Journal;
use super::evidence::Draft;
use super::format::{Digest, Input, Stimulus};

pub struct Inputs {
    pub journal: Arc<Journal>,
    /// How many bytes the command has printed.
    pub printed: AtomicU64,
    began: Instant,
    track: Mutex<Option<Draft>>,
}

impl Inputs {
    pub fn new(journal: Arc<Journal>) -> io::Result<Self> {
        let track = Some(journal.evidence.draft()?).into();
        Ok(Self { journal, printed: 0.into(), began: Instant::now(), track })
    }

    pub fn note(&self, what: Stimulus) {
        self.keep(&self.now(what));
    }

    pub fn seal(&self) -> io::Result<Option<Digest>> {
        self.track.lock().take().map(Draft::seal).transpose()
    }

    /// Passes a pipe's content on, and takes from it only what the command has read: the rest is
    /// for whoever reads next, as in `while read …; do septum run …; done`. `to` holds one page, so
    /// it has room only when it is empty. Says whether `from` is a pipe.
    pub fn lend(&self, mut from: &File, to: &File, ended: &PipeReader) -> io::Result<bool> {
        while let [_, false] = readable([Some(from.as_fd()), Some(ended.as_fd())], None)? {
            let mut input = self.now(Stimulus::Closed);
            let lent = match tee(from, to, 1 << 16, SpliceFlags::NONBLOCK) {
                Ok(0) => {
                    self.keep(&input);
                    break;
                }
                Err(Errno::INVAL) => return Ok(false),
                Err(Errno::AGAIN) => continue,
                lent => lent?,
            };
            let mut either = [PollFd::new(to, PollFlags::OUT), PollFd::new(ended, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut either, None))?;
            let mut taken = vec![0; lent.saturating_sub(rustix::io::ioctl_fionread(to)? as usize)];
            from.read_exact(&mut taken)?;
            let is_all = taken.len() == lent;
            input.what = Stimulus::Piped(taken);
            self.keep(&input);
            if !is_all {
                break;
            }
        }
        Ok(true)
    }

    pub fn copy(
        &self,
        mut from: &File,
        mut to: &File,
        ended: &PipeReader,
        kind: fn(Vec<u8>) -> Stimulus,
    ) -> io::Result<()> {
        let mut buffer = [0; 4096];
        while let [_, false] = readable([Some(from.as_fd()), Some(ended.as_fd())], None)? {
            match from.read(&mut buffer) {
                Ok(length @ 1..) => {
                    self.note(kind(buffer[..length].into()));
                    to.write_all(&buffer[..length])?;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => {
                    self.note(Stimulus::Closed);
                    break;
                }
            }
        }
        Ok(())
    }

    fn now(&self, what: Stimulus) -> Input {
        Input { at: self.began.elapsed(), after: self.printed.load(Ordering::Relaxed), what }
    }

    fn keep(&self, input: &Input) {
        if let Some(Err(error)) = self.track.lock().as_mut().map(|track| track.append(input)) {
            self.journal.fail(&error);
        }
    }
}
