//! Credentials in the settings of git, npm, pip, cargo and the like.
//!
//! INI, TOML, YAML, JSON and XML all put a credential in a URL or after a telling name, so one reader serves.

use std::ops::Range;

use bstr::ByteSlice;

use super::{
    Value, is_blank_or_reference, line_end, names_a_secret, quoted, skip, skip_blanks, splice,
    trimmed,
};

pub(super) fn values(text: &[u8]) -> Vec<Value> {
    let (mut values, mut section, mut at) = (Vec::new(), &text[..0], 0);
    let mut line = 0..0;
    // Maven sends a token as a header's `<value>`, and Bundler names a login after its host.
    let has_headers = text.contains_str("<httpHeaders>");
    let is_telling = |name: &[u8]| {
        names_a_secret(name)
            || has_headers && name == b"value"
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
        let word = at..skip(text, at, |byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        at = word.end.max(at + 1);
        let secret = if !word.is_empty() && text[word.end..].starts_with(b"://") {
            user_info(text, word.clone())
        } else if word.len() >= 3 && is_telling(&text[word.clone()]) {
            value_after(text, word.clone(), line.start)
                .filter(|value| !is_blank_or_reference(&text[value.clone()]))
        } else {
            None
        };
        if let Some(range) = secret {
            let lead = text[line.start..word.end].trim_ascii_start();
            let key = &lead[..lead.find_byteset("= \t[").unwrap_or(lead.len()).min(200)];
            let earlier = values.last().is_some_and(|last: &Value| last.range.end > line.start);
            at = range.end;
            values
                .push(Value { range, label: [section, if earlier { b"" } else { key }].concat() });
        }
    }
    values
}

/// `text` with URLs cut free of their credentials, and without the lines that hold any other.
pub(crate) fn strip(text: &[u8]) -> Vec<u8> {
    let mut cuts: Vec<Range<usize>> = Vec::new();
    for Value { range, .. } in values(text) {
        let mut cut = if text[..range.start].ends_with(b"://") && text.get(range.end) == Some(&b'@')
        {
            range.start..range.end + 1
        } else {
            let start = text[..range.start].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
            start..(line_end(text, range.end) + 1).min(text.len())
        };
        while let Some(last) = cuts.pop_if(|last| last.end > cut.start) {
            cut = cut.start.min(last.start)..cut.end.max(last.end);
        }
        cuts.push(cut);
    }
    splice(text, cuts.into_iter().map(|cut| (cut, b"")))
}

/// `text` with each of its URLs cut free of its login.
pub fn without_logins(text: &[u8]) -> Vec<u8> {
    let mut done = 0;
    let logins = text.find_iter("://").filter_map(|end| {
        let login = user_info(text, 0..end).filter(|login| login.start >= done)?;
        done = login.end + 1;
        Some((login.start..done, b""))
    });
    splice(text, logins)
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

/// The value given to the name at `key`, if it is given one.
fn value_after(text: &[u8], key: Range<usize>, line: usize) -> Option<Range<usize>> {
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
        b'>' if text[..key.start].ends_with(b"<") => sign + 1,
        _ if sign > key_end && (starts_line() || text[key].eq_ignore_ascii_case(b"bearer")) => sign,
        _ => return None,
    };
    let start = skip_blanks(text, start);
    let delimited =
        |&(_, after): &(_, usize)| text.get(after).is_none_or(|byte| b" \t\r\n,}]".contains(byte));
    if let Some((inside, _)) = quoted(text, start).filter(delimited) {
        return Some(inside);
    }
    let mut end = line_end(text, start);
    if let Some(length) = text[start..end].find("</").filter(|_| text[sign] == b'>') {
        return Some(start..start + length);
    }
    let block =
        matches!(text[start..end].trim_ascii(), b"" | b"|" | b"|-" | b">" | b">-" | b"{" | b"[");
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
    Some(value)
}
