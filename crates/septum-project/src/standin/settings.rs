//! Credentials in the settings of git, npm, pip, cargo and the like.
//!
//! INI, TOML, YAML, JSON and XML all put a credential in a URL or after a telling name, so one reader serves.

use std::ops::Range;

use bstr::ByteSlice;

use super::signs::{LONGEST, dotted, is_plural, is_telling, shaped_among_names, word_at};
use super::{
    Value, document, is_blank_or_reference, line_end, quoted, skip, skip_blanks, splice, trimmed,
};

/// What must go with a credential for the rest to be valid.
#[derive(Clone, Copy)]
enum Extent {
    Alone,
    /// The `@` after a login.
    Sign,
    Lines,
}

pub(super) fn values(text: &[u8]) -> Vec<Value> {
    credentials(text).into_iter().map(|(value, _)| value).collect()
}

fn credentials(text: &[u8]) -> Vec<(Value, Extent)> {
    let (mut values, mut section, mut at) = (Vec::<(Value, _)>::new(), &text[..0], 0);
    let is_xml = text.trim_start_with(|c| c.is_whitespace() || c == '\u{feff}').starts_with(b"<");
    let mut line = 0..0;
    // Maven sends a token as a header's `<value>`, and Bundler names a login after its host.
    let has_headers = text.contains_str("<httpHeaders>");
    let is_tools_own = |name: &[u8]| {
        has_headers && name == b"value"
            || name.starts_with(b"BUNDLE_")
                && ["__COM", "__ORG", "__IO", "__NET", "__DEV"]
                    .iter()
                    .any(|it| name.ends_with_str(it))
    };
    while at < text.len() {
        if at >= line.end {
            line = text[..at].rfind_byte(b'\n').map_or(0, |newline| newline + 1)
                ..line_end(text, at) + 1;
            let header = text[line.start..line.end - 1].trim_ascii();
            // A label must be the same with stand-ins as without, so it leaves URLs out.
            if header.starts_with(b"[") {
                section = &header[..header.find_byteset(":=]").unwrap_or(header.len()).min(200)];
            }
        }
        let word = word_at(text, at);
        at = word.end.max(at + 1);
        let name = &text[word.clone()];
        let lead = || text[line.start..word.end].trim_ascii_start();
        let is_alias = || section.eq_ignore_ascii_case(b"[alias") && lead() == name;
        let mut found = Vec::new();
        if !word.is_empty() && text[word.end..].starts_with(b"://") {
            found.extend(user_info(text, word.clone()).map(|login| (login, Extent::Sign)));
        } else if let Some(range) = shaped_among_names(text, &word) {
            at = range.end;
            values.push((Value { range, label: Vec::new() }, Extent::Alone));
        } else if word.len() >= 3 {
            let is_one = is_telling(text, &word) || is_tools_own(name);
            if (is_one || is_plural(name)) && !is_alias() {
                (found, at) =
                    given_to(text, word.clone(), line.start, is_xml).unwrap_or((found, at));
                // Such as `max_tokens`.
                let is_count = |value: &[u8]| !is_one && value.iter().all(u8::is_ascii_digit);
                found.retain(|(range, _)| {
                    !is_blank_or_reference(&text[range.clone()]) && !is_count(&text[range.clone()])
                });
            }
        }
        for (range, extent) in found {
            let key = &lead()[..lead().len().min(200)];
            let key = &key[..key.find_byteset("= \t[").unwrap_or(key.len())];
            let earlier = values.last().is_some_and(|(last, _)| last.range.end > line.start);
            at = at.max(range.end);
            let label = [section, if earlier { b"" } else { key }].concat();
            values.push((Value { range, label }, extent));
        }
    }
    values
}

/// `text` without its credentials. A setting that has its lines to itself goes with them.
pub(crate) fn strip(text: &[u8]) -> Vec<u8> {
    let mut cuts: Vec<Range<usize>> = Vec::new();
    for (Value { range, .. }, extent) in credentials(text) {
        let mut cut = match extent {
            Extent::Alone => range,
            Extent::Sign => range.start..range.end + 1,
            Extent::Lines => {
                let start = text[..range.start].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
                start..(line_end(text, range.end) + 1).min(text.len())
            }
        };
        while let Some(last) = cuts.pop_if(|last| last.end > cut.start) {
            cut = cut.start.min(last.start)..cut.end.max(last.end);
        }
        cuts.push(cut);
    }
    splice(text, cuts.into_iter().map(|cut| (cut, b"")))
}

/// The `user:password` of the URL that begins with `scheme`. A user alone may be a token, except in ssh.
pub(super) fn user_info(text: &[u8], scheme: Range<usize>) -> Option<Range<usize>> {
    let start = scheme.end + "://".len();
    let url = &text[start..skip(&text[..text.len().min(start + 8192)], start, |byte| {
        !byte.is_ascii_whitespace() && byte != b'"'
    })];
    let url = &url[..url.find("://").unwrap_or(url.len())];
    let authority = &url[..url.find_byte(b'/').unwrap_or(url.len())];
    // People forget to encode a slash in a password. After what may be a port, `/@scope` and
    // `name@1.0` are paths.
    let spills = |at: &usize| {
        authority.rsplit_once_str(":").is_some_and(|(_, port)| {
            port.is_empty()
                || !port.iter().all(u8::is_ascii_digit)
                || url[at - 1] != b'/' && url.get(at + 1).is_some_and(u8::is_ascii_alphabetic)
        })
    };
    let info = &url[..authority.rfind_byte(b'@').or_else(|| url.find_byte(b'@').filter(spills))?];
    let login_name =
        text[scheme].ends_with(b"ssh") && !info.contains(&b':') && !super::is_standin(info);
    (!login_name && !is_blank_or_reference(info)).then_some(start..start + info.len())
}

type Given = (Vec<(Range<usize>, Extent)>, usize);

/// The values given to the name at `key`, if it is given any, and where to read on.
fn given_to(text: &[u8], key: Range<usize>, line: usize, is_xml: bool) -> Option<Given> {
    let one = |range: Range<usize>, extent| Some((vec![(range, extent)], key.end));
    if let Some(content) = element(text, &key) {
        return one(content, Extent::Alone);
    }
    let start = value_start(text, key.clone(), line)?;
    if let Some(body) = here_document(text, start) {
        return one(body, Extent::Alone);
    }
    let opens = match text[start..] {
        [b'[' | b'{', b'"' | b'\'', ..] => quoted(text, start + 1).is_some(),
        [b'[' | b'{', next, ..] => b"]} \r\n".contains(&next),
        _ => false,
    };
    if opens {
        let (values, end) = document::enclosed(text, start);
        return Some((values.into_iter().map(|it| (it.range, Extent::Alone)).collect(), end));
    }
    let delimited =
        |&(_, after): &(_, usize)| text.get(after).is_none_or(|byte| b" \t\r\n,}]".contains(byte));
    if let Some((inside, _)) = quoted(text, start).filter(delimited) {
        let shares_line = is_xml || text[line..key.start].iter().any(|byte| b"{,".contains(byte));
        return one(inside, if shares_line { Extent::Alone } else { Extent::Lines });
    }
    let value = bare(text, start, line);
    if !is_xml {
        return one(value, Extent::Lines);
    }
    let markup = ["</", "/>", "-->"].iter().filter_map(|it| text[value.clone()].find(it)).min();
    one(trimmed(text, value.start..markup.map_or(value.end, |at| value.start + at)), Extent::Alone)
}

/// The content of the XML element whose name ends with `key`.
fn element(text: &[u8], key: &Range<usize>) -> Option<Range<usize>> {
    let name = dotted(text, key);
    if !text[..name.start].ends_with(b"<") || text.get(name.end) != Some(&b'>') {
        return None;
    }
    let start = skip(text, name.end + 1, |byte| byte.is_ascii_whitespace());
    let near = &text[start..text.len().min(start + LONGEST)];
    let length =
        near.find([b"</", &text[name]].concat()).unwrap_or_else(|| line_end(text, start) - start);
    Some(trimmed(text, start..start + length))
}

/// The lines between `<<EOT` at `start` and `EOT`.
fn here_document(text: &[u8], start: usize) -> Option<Range<usize>> {
    let tag = text[start..].strip_prefix(b"<<")?.lines().next()?.trim_ascii();
    let tag = tag.strip_prefix(b"-").unwrap_or(tag);
    if tag.is_empty() || word_at(tag, 0).end < tag.len() {
        return None;
    }
    let body = line_end(text, start);
    let lines = text[body..].lines_with_terminator();
    let length: usize = lines.take_while(|line| line.trim_ascii() != tag).map(<[u8]>::len).sum();
    let end = body + length;
    Some(trimmed(text, skip(&text[..end], body, |it| it.is_ascii_whitespace())..end))
}

/// Where the value of the name at `key` begins, if it is given one.
fn value_start(text: &[u8], key: Range<usize>, line: usize) -> Option<usize> {
    let key_end = skip(text, key.end, |byte| b"\"'".contains(&byte));
    let sign = skip_blanks(text, key_end);
    let starts_line =
        || !text[line..key.start].trim_ascii_start().iter().any(|byte| b" \t=[#;".contains(byte));
    let start = match text.get(sign)? {
        b'=' => sign + 1,
        // Not the colon of a refspec.
        b':' if key_end > key.end || text.get(sign + 1).is_none_or(u8::is_ascii_whitespace) => {
            sign + 1
        }
        _ if sign > key_end && (starts_line() || text[key].eq_ignore_ascii_case(b"bearer")) => sign,
        _ => return None,
    };
    Some(skip_blanks(text, start))
}

/// A value without quotes: the rest of its line, and the lines that continue it.
fn bare(text: &[u8], start: usize, line: usize) -> Range<usize> {
    let mut end = line_end(text, start);
    let block = matches!(text[start..end].trim_ascii(), b"" | b"|" | b"|-" | b">" | b">-");
    let indent = |line: usize| skip_blanks(text, line) - line;
    let mut last_line = start;
    while end < text.len()
        && (text[last_line..end].trim_ascii_end().ends_with(b"\\")
            || block && indent(end + 1) > indent(line))
    {
        (last_line, end) = (end + 1, line_end(text, end + 1));
    }
    let mut value = trimmed(text, start..end);
    // A stand-in right after the colon would not be read as a value again.
    value.start = value.end - text[value.clone()].trim_ascii_start().len();
    // The quote that closes a string in which the name stands is not part of the value.
    if text[value.clone()].ends_with(b"\"")
        && text[value.clone()].replace("\\\"", "").find_iter("\"").count() % 2 == 1
    {
        value.end -= 1;
    }
    value
}
