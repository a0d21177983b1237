//! Reads a file line by line in bounded memory, also while it grows.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::error::{During, Result};

/// Above anything that the writer produces.
pub(crate) const MAX_LINE: usize = 1 << 20;

/// The lines of a log. A byte order mark and carriage returns are dropped.
pub struct Lines {
    path: PathBuf,
    file: File,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    offset: u64,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).during("open", path)?;
        let buffer = vec![0; 8 << 10];
        Ok(Self { path: path.to_owned(), file, buffer, start: 0, end: 0, offset: 0 })
    }

    /// The next whole line, or `None` at the present end; ask again to follow a growing file.
    /// A line longer than any record comes in pieces.
    pub fn next_line(&mut self) -> Result<Option<&[u8]>> {
        let length = loop {
            match memchr::memchr(b'\n', self.fragment()) {
                Some(at) => break at + 1,
                None if self.fragment().len() >= MAX_LINE => break MAX_LINE,
                None if self.fill()? == 0 => return Ok(None),
                None => {}
            }
        };
        let mut line = &self.buffer[self.start..self.start + length];
        if self.offset == 0 {
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        }
        self.start += length;
        self.offset += length as u64;
        line = line.strip_suffix(b"\n").unwrap_or(line);
        Ok(Some(line.strip_suffix(b"\r").unwrap_or(line)))
    }

    /// Where the next line starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Goes to an earlier result of [`Self::offset`].
    pub fn seek(&mut self, offset: u64) -> Result<()> {
        self.file.seek(SeekFrom::Start(offset)).during("read", &self.path)?;
        (self.start, self.end, self.offset) = (0, 0, offset);
        Ok(())
    }

    /// Once [`Self::next_line`] gives `None`: what follows the last line break.
    pub(crate) fn fragment(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    fn fill(&mut self) -> Result<usize> {
        let was_full = self.end == self.buffer.len();
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        // Small logs are read by the thousand, so the buffer only grows for a long one.
        if was_full && (self.buffer.len() < 128 << 10 || self.end == self.buffer.len()) {
            self.buffer.resize(2 * self.buffer.len(), 0);
        }
        let read = self.file.read(&mut self.buffer[self.end..]).during("read", &self.path)?;
        self.end += read;
        Ok(read)
    }
}
