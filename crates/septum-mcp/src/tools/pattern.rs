//! The lines of one file that match a pattern.

use std::fmt;
use std::io::{self, BufRead, Read};

use memchr::{memchr, memchr_iter, memrchr};
use regex::bytes::{Regex, RegexBuilder};
use septum_policy::text::decode;
use serde::Deserialize;

use super::text;
use crate::reply::Failure;
use crate::session::Call;

/// How much of a line is shown on each side of a match.
const AROUND: usize = 200;
/// A file is searched in pieces of whole lines, of about this size.
const PIECE: u64 = 1 << 20;

pub struct Pattern {
    regex: Regex,
    /// It names a line break. Otherwise `\s` and `[^x]` end with the line, as they do in grep.
    spans_lines: bool,
}

/// What one thread searches with.
pub struct Scanner<'a> {
    pattern: &'a Pattern,
    piece: Vec<u8>,
}

/// Displays as `number:text`.
pub struct Found<'a> {
    number: usize,
    pub line: &'a [u8],
    at: usize,
}

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    literal: Option<bool>,
}

impl Pattern {
    pub fn of(call: &Call) -> Result<Self, Failure> {
        let Arguments { pattern, literal } = call.parse()?;
        let pattern = if literal == Some(true) { regex::escape(&pattern) } else { pattern };
        Self::new(&pattern).map_err(|error| {
            Failure::new(format!("{error}\nSet literal to search for the text as it is."))
        })
    }

    pub fn scanner(&self) -> Scanner<'_> {
        Scanner { pattern: self, piece: Vec::new() }
    }

    fn new(pattern: &str) -> Result<Self, regex::Error> {
        let regex = RegexBuilder::new(pattern).multi_line(true).crlf(true).build()?;
        Ok(Self { regex, spans_lines: pattern.contains('\n') || pattern.contains(r"\n") })
    }

    /// `number` is that of the piece's first line. Says whether `take` wants more.
    fn each_line(
        &self,
        piece: &[u8],
        mut number: usize,
        take: &mut impl FnMut(Found) -> bool,
    ) -> bool {
        // All of the piece is searched at once, which is far quicker than line by line. Only
        // where a match ran over the end of a line is each line that it touched searched alone.
        let (mut start, mut doubtful) = (0, 0);
        while start < piece.len() {
            let mut found = None;
            if start >= doubtful {
                let Some(next) = self.regex.find_at(piece, start) else { break };
                let before = &piece[start..next.start()];
                number += memchr_iter(b'\n', before).count();
                start += memrchr(b'\n', before).map_or(0, |at| at + 1);
                found = Some(next);
            }
            let end = memchr(b'\n', &piece[start..]).map_or(piece.len(), |length| start + length);
            let line = &piece[start..end];
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            let at = match found {
                _ if start == piece.len() => None,
                Some(found) if self.spans_lines || found.end() <= end => {
                    Some(found.start() - start)
                }
                _ => {
                    doubtful = found.map_or(doubtful, |found| found.end());
                    self.regex.find(line).map(|found| found.start())
                }
            };
            if at.is_some_and(|at| !take(Found { number, line, at })) {
                return false;
            }
            (start, number) = (end + 1, number + 1);
        }
        true
    }
}

impl Scanner<'_> {
    /// Gives `take` each line that matches, for as long as it and `go_on` answer true.
    pub fn scan(
        &mut self,
        file: impl Read,
        go_on: impl Fn() -> bool,
        mut take: impl FnMut(Found) -> bool,
    ) -> io::Result<()> {
        let ((mut reader, _), piece, mut number) = (text::open(file)?, &mut self.piece, 1);
        if text::is_binary(reader.fill_buf()?) {
            return Ok(());
        }
        while go_on() {
            piece.clear();
            let is_last = reader.by_ref().take(PIECE).read_to_end(piece)? < PIECE as usize;
            if !is_last {
                reader.by_ref().take(text::WHOLE).read_until(b'\n', piece)?;
            }
            if !self.pattern.each_line(piece, number, &mut take) || is_last {
                break;
            }
            number += memchr_iter(b'\n', piece).count();
        }
        Ok(())
    }
}

impl fmt::Display for Found<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { number, line, at } = *self;
        let (from, to) = (at.saturating_sub(AROUND), line.len().min(at + 2 * AROUND));
        let dots = |cut| if cut { "…" } else { "" };
        write!(f, "{number}:{}{}{}", dots(from > 0), decode(&line[from..to]), dots(to < line.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(pattern: &str, text: &str) -> Vec<String> {
        let (pattern, mut lines) = (Pattern::new(pattern).unwrap(), Vec::new());
        let take = |found: Found| {
            lines.push(found.to_string());
            true
        };
        pattern.scanner().scan(text.as_bytes(), || true, take).unwrap();
        lines
    }

    #[test]
    fn a_match_stays_within_its_line() {
        let text = "a\n\n  fn b\r\nfn\nc;\n\nfn d;";
        assert_eq!(search(r"^\s*fn", text), ["3:  fn b", "4:fn", "7:fn d;"]);
        assert_eq!(search(r"fn[^;]*;", text), ["7:fn d;"]);
        assert_eq!(search(r"fn\s+\w", text), ["3:  fn b", "7:fn d;"]);
        assert_eq!(search("^$", "a\n\nb\n"), ["2:"]);
        assert!(search(r"\s+$", "a\n\nb\n").is_empty() && search("", "").is_empty());
    }

    #[test]
    fn unless_the_pattern_names_a_line_break() {
        assert_eq!(search(r"fn\nc", "a\nfn\nc;\n"), ["2:fn"]);
    }
}
