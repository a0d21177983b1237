//! `edit_file`. Every byte outside the passage stays, whatever the encoding and the line ends.

use memchr::memmem::{find, find_iter};
use septum_policy::Capability;
use serde::Deserialize;

use super::escapes::Escapes;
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
    let read = session.view.file(&place.path).and_then(text::whole);
    let (content, encoding) = read.map_err(place.failed("edit"))?;
    let edited = replace(&content, &old, &new, replace_all == Some(true));
    let (content, count) = edited
        .map_err(|problem| Failure::new(format!("{} is unchanged: {problem}", place.name)))?;
    write::store(session, call, &place, &encoding.encode(content))?;
    let reply =
        write::changed(&place, format!("edited {}", place.name)).fact("replacements", count);
    Ok(Reply { files_read: vec![place.name], ..reply })
}

/// The bytes that `old` and `new` mean in this file. Models write `\n` whatever the file has, and
/// copy the escapes that they were shown.
fn meant(content: &[u8], old: &str, new: &str) -> Result<[Vec<u8>; 2], String> {
    let has = |text: &[u8]| find(content, text).is_some();
    let is_new = |c: &char| !c.is_ascii() && !has(c.encode_utf8(&mut [0; 4]).as_bytes());
    if str::from_utf8(content).is_err()
        && let Some(foreign) = new.chars().find(is_new)
    {
        return Err(format!(
            "it is not UTF-8, and `{foreign}` would be written as UTF-8; give the bytes that it \
             has in the file's encoding, each as \\xNN"
        ));
    }
    let crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let only_crlf =
        has(b"\r\n") && find_iter(content, "\r\n").count() == find_iter(content, "\n").count();
    let fitted = |escapes: &Escapes, new_escapes: &Escapes| {
        let fits = !only_crlf && has(&escapes.decode(old));
        let (old, new) = if fits { (old.into(), new.into()) } else { (crlf(old), crlf(new)) };
        [escapes.decode(&old), new_escapes.decode(&new)]
    };
    let as_typed = fitted(&Escapes::default(), &Escapes::of_bytes(content).except_in(old));
    if !Escapes::may_be_in(old) {
        return Ok(as_typed);
    }
    let escapes = Escapes::of(content);
    let as_shown = fitted(&escapes, &escapes);
    match (has(&as_typed[0]), as_shown[0] != as_typed[0] && has(&as_shown[0])) {
        (true, true) => Err("`old` occurs both with its escapes as text and with what they stand \
            for; give more of what is around it"
            .into()),
        (false, true) => Ok(as_shown),
        (_, false) => Ok(as_typed),
    }
}

fn replace(content: &[u8], old: &str, new: &str, all: bool) -> Result<(Vec<u8>, usize), String> {
    if old.is_empty() {
        return Err("`old` is empty".into());
    }
    let [old, new] = meant(content, old, new)?;
    let places: Vec<usize> = find_iter(content, &old).collect();
    match places[..] {
        [] => return Err("`old` does not occur in it; white space counts".into()),
        [at] if all || find(&content[at + 1..], &old).is_none() => {}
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
        edited.extend_from_slice(&new);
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
    fn an_escape_means_what_it_stood_for_in_this_file() {
        let edit = |content: &[u8], old, new| replace(content, old, new, false).map(|it| it.0);
        let cases: [(&[u8], &str, &str, &[u8]); 7] = [
            (b"caf\xe9 = 1", r"caf\xe9 = 1", r"caf\xe9 = \xe8", b"caf\xe9 = \xe8"),
            (b"\xe9 a", "a", r"\xe8", b"\xe9 \xe8"),
            (b"\xe9 '\\xff'", r"'\xff'", r"b'\xff'", b"\xe9 b'\\xff'"),
            (b"\x0c\r\n'\\r'\r\n", "\\u{c}\n'\\r'", "'\\r'\n\\u{c}", b"'\\r'\r\n\x0c\r\n"),
            (b"\x1b[1m\rb", r"\u{1b}[1m\r", r"\u{1b}[2m\r\u{7}", b"\x1b[2m\r\\u{7}b"),
            (b"a\x1b", "\x1b", r"\u{1b}", br"a\u{1b}"),
            (b"a", "a", r"\xe9\u{c}", br"\xe9\u{c}"),
        ];
        for (content, old, new, expected) in cases {
            assert_eq!(edit(content, old, new).unwrap(), expected, "{old}");
        }
        assert!(edit(b"\x0c \\u{c}", r"\u{c}", "").unwrap_err().contains("both"));
        assert!(edit(b"\xe9 a", "a", "é").unwrap_err().contains("not UTF-8"));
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
