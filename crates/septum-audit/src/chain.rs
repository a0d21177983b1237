//! A file of chained lines that several processes append to.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Statx, StatxFlags};

use crate::error::{During, Error, Result};
use crate::frame::{Flaw, Frame, Head};
use crate::key::Key;
use crate::lines::MAX_LINE;

pub(crate) struct Chain {
    pub path: PathBuf,
    file: File,
}

/// The exclusive right to append.
pub(crate) struct Locked<'a>(&'a Chain);

/// How a file ends.
pub(crate) struct Tail {
    /// The last whole line, if it was written with the key.
    pub head: Option<Head>,
    /// What follows the last line break.
    pub fragment: Vec<u8>,
}

impl Chain {
    pub fn open(path: &Path, must_be_new: bool) -> Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).append(true).create(true).create_new(must_be_new).mode(0o600);
        Ok(Self { file: options.open(path).during("open", path)?, path: path.to_owned() })
    }

    pub fn lock(&self) -> Result<Locked<'_>> {
        rustix::io::retry_on_intr(|| {
            rustix::fs::flock(&self.file, rustix::fs::FlockOperation::LockExclusive)
        })
        .during("lock", &self.path)?;
        Ok(Locked(self))
    }
}

impl Locked<'_> {
    /// Only the size and the count of links. Asking for a time makes the next write store one.
    pub fn stat(&self) -> Result<Statx> {
        let wanted = StatxFlags::SIZE | StatxFlags::NLINK;
        rustix::fs::statx(&self.0.file, c"", AtFlags::EMPTY_PATH, wanted)
            .during("inspect", &self.0.path)
    }

    /// Appends all of `bytes` to a file of length `len`, or nothing.
    pub fn append(&self, len: u64, bytes: &[u8]) -> Result<()> {
        let written = (&self.0.file).write_all(bytes);
        if written.is_err() {
            self.0.file.set_len(len).during("write", &self.0.path)?;
        }
        written.during("write", &self.0.path)
    }

    pub fn tail(&self, len: u64, key: &Key) -> Result<Tail> {
        let mut window = 1024;
        loop {
            let mut bytes = vec![0; len.min(window) as usize];
            let start = len - bytes.len() as u64;
            self.0.file.read_exact_at(&mut bytes, start).during("read", &self.0.path)?;
            let mut parts = bytes.rsplitn(3, |byte| *byte == b'\n');
            let (fragment, line) = (parts.next().unwrap_or_default(), parts.next());
            if parts.next().is_some() || start == 0 || window > 2 * MAX_LINE as u64 {
                let head = match line.map(|line| Frame::check(line, Some(key))) {
                    None if start == 0 => Some(Head::START),
                    Some(Ok(frame)) => Some(frame.head),
                    Some(Err(Flaw::Version(found))) => {
                        return Err(Error::Version { path: self.0.path.clone(), found });
                    }
                    _ => None,
                };
                return Ok(Tail { head, fragment: fragment.to_vec() });
            }
            window *= 8;
        }
    }

    /// Makes the file end in a line break, and returns the place to go on from and the length.
    ///
    /// The chain is known to have reached `reached`. If the file no longer shows that, it goes on
    /// from there all the same, so that the gap stays for verification to find. The only thing
    /// ever removed is the part of a line that a killed writer left.
    pub fn settle(&self, len: u64, key: &Key, reached: Head) -> Result<(Head, u64)> {
        let Tail { head, fragment } = self.tail(len, key)?;
        let sound = head.filter(|head| head.seq > reached.seq || *head == reached);
        let head = sound.unwrap_or(reached);
        if fragment.is_empty() {
            Ok((head, len))
        } else if sound.is_some() && head.could_precede(&fragment) {
            let len = len - fragment.len() as u64;
            self.0.file.set_len(len).during("write", &self.0.path)?;
            Ok((head, len))
        } else {
            self.append(len, b"\n")?;
            Ok((head, len + 1))
        }
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // Unlocking an open descriptor cannot fail.
        let _ = self.0.file.unlock();
    }
}
