//! `edit_file`. Every byte outside the passage stays, whatever the encoding and the line ends.

use std::io::{self, Read};

use memchr::memmem::find_iter;
use septum_policy::Capability;
use serde::Deserialize;

use super::place::Place;
use super::{text, write};
use crate::reply::{Failure, Reply};
use crate::session::{Call, Session};

#[derive(Deserialize)]
struct Arguments {
    path: String,
    old: String,
    new: String,
    replace_all: Option<bool>,
}

pub fn file(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let Arguments { path, old, new, replace_all } = call.parse()?;
    let place = Place::find(session, call, &path, Capability::FilesystemWrite)?;
    // Whether a passage is found tells what the file holds.
    session.authorize(call, &place.reading(call))?;
    let read = || {
        let ((reader, encoding), mut content) =
            (text::open(session.view.file(&place.path)?)?, Vec::new());
        match reader.take(text::WHOLE + 1).read_to_end(&mut content)? as u64 {
            ..=text::WHOLE => Ok((content, encoding)),
            _ => Err(io::Error::other("it is larger than 64 MiB")),
        }
    };
    let (content, encoding) = read().map_err(place.failed("edit"))?;
    let edited = replace(&content, &old, &new, replace_all == Some(true));
    let (content, count) = edited
        .map_err(|problem| Failure::new(format!("{} is unchanged: {problem}", place.name)))?;
    write::store(session, call, &place, &encoding.encode(content))?;
    let reply =
        write::changed(&place, format!("edited {}", place.name)).fact("replacements", count);
    Ok(Reply { files_read: vec![place.name], ..reply })
}

/// Models write `\n` whatever the file has, so line ends are fitted to the file.
fn replace(content: &[u8], old: &str, new: &str, all: bool) -> Result<(Vec<u8>, usize), String> {
    if old.is_empty() {
        return Err("`old` is empty".into());
    }
    let crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let has = |text: &str| find_iter(content, text).next().is_some();
    let only_crlf =
        has("\r\n") && find_iter(content, "\r\n").count() == find_iter(content, "\n").count();
    let (old, new) =
        if only_crlf || !has(old) { (crlf(old), crlf(new)) } else { (old.into(), new.into()) };
    let places: Vec<usize> = find_iter(content, &old).collect();
    match places[..] {
        [] => return Err("`old` does not occur in it; white space counts".into()),
        [at] if all || memchr::memmem::find(&content[at + 1..], old.as_bytes()).is_none() => {}
        _ if all => {}
        _ => {
            let count = places.len().max(2);
            return Err(format!(
                "`old` occurs {count} times; give more of what is around it, or set replace_all"
            ));
        }
    }
    if (places.len() as u64).saturating_mul(new.len() as u64) > text::WHOLE {
        return Err("it would be larger than 64 MiB".into());
    }
    let (mut edited, mut done) = (Vec::with_capacity(content.len()), 0);
    for at in &places {
        edited.extend_from_slice(&content[done..*at]);
        edited.extend_from_slice(new.as_bytes());
        done = at + old.len();
    }
    edited.extend_from_slice(&content[done..]);
    Ok((edited, places.len()))
}

#[cfg(test)]
mod tests {
    use super::replace;

    #[test]
    fn line_ends_follow_the_file() {
        let edit = |content: &[u8], old, new| replace(content, old, new, false).unwrap().0;
        assert_eq!(edit(b"a\r\nb\r\n\xe9\r\n", "a\nb", "x\ny"), b"x\r\ny\r\n\xe9\r\n");
        assert_eq!(edit(b"a\r\nb\r\n", "b", "b\nc"), b"a\r\nb\r\nc\r\n");
        assert_eq!(edit(b"a\r\nb\nc\n", "b\nc", "d\ne"), b"a\r\nd\ne\n");
        assert_eq!(edit(b"a\r\nb\nc\n", "a\nb", "d\ne"), b"d\r\ne\nc\n");
    }

    #[test]
    fn an_ambiguous_passage_is_refused() {
        assert!(replace(b"x x x", "x", "y", false).unwrap_err().contains("3 times"));
        assert!(
            replace(b"aaa", "aa", "b", false).is_err() && replace(b"a", "", "b", true).is_err()
        );
        assert_eq!(replace(b"x x", "x", "yy", true).unwrap(), (b"yy yy".to_vec(), 2));
    }
}
