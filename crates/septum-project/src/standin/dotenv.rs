//! `.env` files. Their dialects differ, so whatever is not understood counts as secret.

use std::ops::Range;

use bstr::ByteSlice;

use super::{
    MARK, Value, is_blank_or_reference, line_end, names_a_secret, quoted, skip, skip_blanks,
    trimmed,
};

const PEM_END: &str = "-----END ";

pub(super) fn values(text: &[u8]) -> Vec<Value> {
    let mut reader = Reader { text, values: Vec::new(), last_pem_end: text.rfind(PEM_END) };
    let mut at = if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
    while at < text.len() {
        at = reader.line(at) + 1;
    }
    reader.values
}

struct Reader<'a> {
    text: &'a [u8],
    values: Vec<Value>,
    /// Or each block that never ends would search the rest of the file.
    last_pem_end: Option<usize>,
}

impl Reader<'_> {
    /// Reads the line at `start` and those that continue it, and returns where they end.
    fn line(&mut self, start: usize) -> usize {
        let text = self.text;
        let start = skip_blanks(text, start);
        let content = skip(text, start, |byte| b"# \t".contains(&byte));
        let (mut end, mut label) =
            (line_end(text, start), text[start..content].trim_ascii().to_vec());
        let Some((key, value_start)) = assignment(text, content) else {
            if label.is_empty() {
                self.secret(trimmed(text, start..end), b"?");
            } else {
                self.prose(content..end);
            }
            return end;
        };
        let ends_line = |&(_, after): &(_, usize)| {
            matches!(text.get(skip_blanks(text, after)), None | Some(b'#' | b'\r' | b'\n'))
        };
        // A quote that opens in a comment ends with it.
        let scope = if label.is_empty() { text } else { &text[..end] };
        let (value, rest) = quoted(scope, value_start)
            .filter(ends_line)
            .unwrap_or_else(|| bare(scope, value_start, self.last_pem_end >= Some(value_start)));
        end = line_end(text, rest);
        if !is_harmless(key, &text[value.clone()]) {
            label.extend_from_slice(key);
            self.secret(value, &label);
        }
        self.prose(rest..end);
        end
    }

    /// A comment keeps its plain words, but nothing after a colon or an equals sign.
    fn prose(&mut self, range: Range<usize>) {
        let text = &self.text[..range.end];
        let mut at = range.start;
        while at < text.len() {
            let start = skip(text, at, |byte| byte.is_ascii_whitespace() || byte == b'#');
            at = skip(text, start, |byte| !byte.is_ascii_whitespace());
            let word = &text[start..at];
            let letters = word.trim_with(|c| c.is_ascii_punctuation());
            let plain = letters.len() <= 14
                && (letters.iter().all(u8::is_ascii_uppercase)
                    || letters.iter().all(u8::is_ascii_alphabetic)
                        && letters[1..].iter().all(u8::is_ascii_lowercase));
            if !plain {
                self.secret(start..at, b"# ");
            }
            if word.ends_with(b":") || word == b"=" {
                return self.secret(trimmed(text, skip_blanks(text, at)..text.len()), b"# ");
            }
        }
    }

    fn secret(&mut self, range: Range<usize>, label: &[u8]) {
        if !range.is_empty() {
            self.values.push(Value { range, label: label.to_vec() });
        }
    }
}

/// The key of `KEY=` or `export KEY=` at `start`, and where its value begins.
fn assignment(text: &[u8], start: usize) -> Option<(&[u8], usize)> {
    let start = if text[start..].starts_with(b"export ") {
        skip_blanks(text, start + "export ".len())
    } else {
        start
    };
    let key = &text
        [start..skip(text, start, |byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))];
    let sign = skip_blanks(text, start + key.len());
    if key.is_empty() || key.starts_with_str(MARK) || text.get(sign) != Some(&b'=') {
        return None;
    }
    // A line of base64 can end in `=` too.
    let padding = matches!(text[sign..line_end(text, sign)].trim_ascii(), b"=" | b"==");
    let mixed_case =
        key.iter().any(u8::is_ascii_lowercase) && key.iter().any(u8::is_ascii_uppercase);
    (!(padding && mixed_case)).then(|| (key, skip_blanks(text, sign + 1)))
}

/// A value without quotes, and the position after it.
fn bare(text: &[u8], start: usize, pem_may_end: bool) -> (Range<usize>, usize) {
    let mut end = line_end(text, start);
    let line = &text[start..end];
    if line.contains_str("-----BEGIN ") {
        let found = pem_may_end.then(|| text[start..].find(PEM_END)).flatten();
        end = found.map_or(end, |found| line_end(text, start + found));
    } else if line.find_byteset("\"'`").is_none() {
        // The blank before the value may be the one that starts a comment.
        end = text[start - 1..end].find(" #").map_or(end, |found| (start - 1 + found).max(start));
    }
    let mut last_line = start;
    while end < text.len()
        && text[last_line..end].trim_ascii_end().ends_with(b"\\")
        && text[end] == b'\n'
    {
        (last_line, end) = (end + 1, line_end(text, end + 1));
    }
    (trimmed(text, start..end), end)
}

pub(super) fn is_harmless(key: &[u8], value: &[u8]) -> bool {
    let is_number = |text: &[u8]| {
        text.len() <= 9 && text.to_str().is_ok_and(|text| text.parse::<f64>().is_ok())
    };
    let address =
        value.strip_prefix(b"http://").or(value.strip_prefix(b"https://")).unwrap_or(value);
    let address = address.strip_suffix(b"/").unwrap_or(address);
    let (host, port) = address.split_once_str(":").unwrap_or((address, b"0"));
    let is_local = matches!(host, b"localhost" | b"127.0.0.1" | b"0.0.0.0") && is_number(port);
    let is_mode = (key.ends_with(b"_ENV")
        || key.ends_with(b"LOG_LEVEL")
        || matches!(key, b"ENV" | b"ENVIRONMENT" | b"RUST_LOG" | b"TZ"))
        && value.len() <= 12
        && value.iter().all(u8::is_ascii_alphabetic);
    is_blank_or_reference(value)
        || !names_a_secret(key) && (is_number(value) || is_local || is_mode)
}
