//! `read_file`, in bounded memory whatever the file's size.

use std::io::BufRead;
use std::time::{Duration, Instant};

use septum_policy::text::decode;
use serde::Deserialize;

use super::place::Place;
use super::text;
use crate::reply::{Failure, Page, Part, Reply};
use crate::session::{Call, Session};

/// How much is kept from each end of what was asked for. Far more than a model is shown.
const END: usize = 512 << 10;
/// For reading or searching files.
pub const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Enough of a binary file to tell what it is.
const GLIMPSE: usize = 256;

#[derive(Deserialize)]
struct Arguments {
    path: String,
    skip_bytes: Option<usize>,
}

/// The lines asked for, gathered as the file goes by.
#[derive(Default)]
struct Excerpt {
    bytes: Vec<u8>,
    dropped: (usize, usize),
    /// Line breaks passed so far.
    breaks: usize,
    /// The last byte was not one.
    open_line: bool,
}

pub fn file(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let (Arguments { path, skip_bytes }, page) = (call.parse()?, call.parse::<Page>()?);
    let place = Place::to_read(session, call, &path)?;
    let failed = place.failed("read");
    let (mut reader, encoding) =
        session.view.file(&place.path).and_then(text::open).map_err(&failed)?;
    let mut reply = Reply {
        files_read: vec![place.name.clone()],
        ..Reply::from(format!("file:{}", place.name))
    };
    reply.facts.extend(encoding.name().map(|name| ("encoding", name.into())));

    let start = reader.fill_buf().map_err(&failed)?;
    if text::is_binary(start) && page.offset.or(page.limit).or(skip_bytes).is_none() {
        let size = session.view.stat(&place.path).map_err(&failed)?.st_size;
        let glimpse = &start[..start.len().min(GLIMPSE)];
        let reply =
            reply.fact("binary", true).fact("total_bytes", size).fact("shown_bytes", glimpse.len());
        return Ok(reply.part("content", glimpse.escape_ascii().to_string()).decoded_from(glimpse));
    }

    let wanted = page.skipped()..page.skipped().saturating_add(page.limit.unwrap_or(usize::MAX));
    let (mut excerpt, mut skip, began) =
        (Excerpt::default(), skip_bytes.unwrap_or(0), Instant::now());
    while let chunk @ [_, ..] = reader.fill_buf().map_err(&failed)? {
        let [from, to] = [wanted.start, wanted.end]
            .map(|line| after_breaks(chunk, line.saturating_sub(excerpt.breaks)));
        let skipped = skip.min(to - from);
        skip -= skipped;
        excerpt.add(chunk, from + skipped..to);
        let length = chunk.len();
        reader.consume(length);
        call.go_on()?;
        if began.elapsed() > TIME_LIMIT {
            return Err(Failure::new(format!(
                "{} is too large to read in {TIME_LIMIT:?}",
                place.name
            )));
        }
    }
    let total = excerpt.breaks + usize::from(excerpt.open_line);
    let text = decode(&excerpt.bytes).into_owned();
    reply.parts.push(Part {
        name: "content",
        text,
        lines_before: wanted.start,
        dropped: excerpt.dropped,
    });
    Ok(reply.decoded_from(&excerpt.bytes).fact("total_lines", total).next(wanted.end < total, page))
}

/// Where `chunk` goes on after `count` line breaks; its length if it has fewer.
fn after_breaks(chunk: &[u8], count: usize) -> usize {
    match count {
        0 => 0,
        _ if count > chunk.len() => chunk.len(),
        _ => memchr::memchr_iter(b'\n', chunk).nth(count - 1).map_or(chunk.len(), |at| at + 1),
    }
}

impl Excerpt {
    fn add(&mut self, chunk: &[u8], wanted: std::ops::Range<usize>) {
        let breaks = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count();
        self.bytes.extend_from_slice(&chunk[wanted]);
        (self.breaks, self.open_line) = (self.breaks + breaks(chunk), !chunk.ends_with(b"\n"));
        if self.bytes.len() > 8 * END {
            // Between characters, so that the bytes left out are counted right.
            let whole =
                |at: usize| (at..at + 4).find(|at| self.bytes[*at] & 0xc0 != 0x80).unwrap_or(at);
            let middle = whole(END)..whole(self.bytes.len() - END);
            self.dropped = (
                self.dropped.0 + middle.len(),
                self.dropped.1 + breaks(&self.bytes[middle.clone()]),
            );
            self.bytes.drain(middle);
        }
    }
}
