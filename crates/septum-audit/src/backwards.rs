//! Reads a file's lines from its end, where the news is, in bounded memory.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::error::{During, Result};
use crate::lines::MAX_LINE;

/// The lines of a file, last first. Empty ones are skipped, and the last needs no line break.
pub struct Backwards {
    path: PathBuf,
    file: File,
    /// `buffer[..unread]` is what the file holds from `start` on, and has not been given yet.
    buffer: Vec<u8>,
    unread: usize,
    start: u64,
}

impl Backwards {
    /// Begins at the offset `before`, or at the file's end if that comes first.
    pub fn open(path: &Path, before: u64) -> Result<Self> {
        let file = File::open(path).during("open", path)?;
        let start = before.min(file.metadata().during("inspect", path)?.len());
        Ok(Self { path: path.to_owned(), file, buffer: Vec::new(), unread: 0, start })
    }

    /// The line before the last one given. A line longer than any record comes in pieces.
    pub fn next_line(&mut self) -> Result<Option<&[u8]>> {
        loop {
            let unread = &self.buffer[..self.unread];
            let end =
                unread.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |at| at + 1);
            self.unread = match memchr::memrchr(b'\n', &unread[..end]) {
                Some(at) => at + 1,
                None if self.start == 0 || end >= MAX_LINE => 0,
                None => {
                    self.fill(end)?;
                    continue;
                }
            };
            return Ok(Some(&self.buffer[self.unread..end]).filter(|line| !line.is_empty()));
        }
    }

    /// Where the last line given starts.
    pub fn offset(&self) -> u64 {
        self.start + self.unread as u64
    }

    /// Reads further back, and again the `kept` bytes of a line whose start is still to be found.
    fn fill(&mut self, kept: usize) -> Result<()> {
        // Most callers want a line or two, so the steps begin small.
        let step = (2 * self.buffer.len()).clamp(4 << 10, 128 << 10).min(self.start as usize);
        self.start -= step as u64;
        self.unread = step + kept;
        self.buffer.resize(self.unread, 0);
        self.file.read_exact_at(&mut self.buffer, self.start).during("read", &self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_any_length_come_last_first_with_their_offsets() {
        let (mut random, file) =
            (fastrand::Rng::with_seed(1), tempfile::NamedTempFile::new().unwrap());
        for _ in 0..50 {
            let (mut text, mut expected) = (String::new(), Vec::new());
            for number in 0..random.usize(..40) {
                let longest = 1 << random.usize(..18);
                let line = format!("{number}{}", "x".repeat(random.usize(..longest)));
                text += ["\n", "\n\n", "\r\n"][random.usize(..3)];
                expected.push((text.len() as u64, line.clone()));
                text += &line;
            }
            std::fs::write(&file, text + ["", "\n"][random.usize(..2)]).unwrap();
            let mut lines = Backwards::open(file.path(), u64::MAX).unwrap();
            while let Some(line) = lines.next_line().unwrap() {
                let line = String::from_utf8(line.to_vec()).unwrap();
                assert_eq!(Some((lines.offset(), line)), expected.pop());
            }
            assert_eq!((expected.len(), lines.offset()), (0, 0));
        }
    }
}
