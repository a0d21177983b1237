//! Credentials among an application's settings, which must still parse with stand-ins. So only a
//! literal is ever replaced, never a block or an expression.

use std::ops::Range;

use bstr::ByteSlice;

use super::settings::user_info;
use super::signs::{LONGEST, dotted, is_telling, is_vague, shaped, word_at};
use super::{
    Value, has_stand_in, is_blank_or_reference, is_standin, line_end, quoted, skip, skip_blanks,
    trimmed,
};

/// After so many telling names in one file, the bound is [`SHORT`], or the search could take minutes.
const CROWD: usize = 4096;
const SHORT: usize = 256;

/// In source code, `quoted_only`, a bare word is a variable.
pub(super) fn values(text: &[u8], quoted_only: bool) -> Vec<Value> {
    let (mut values, mut at, mut told) = (Vec::new(), 0, 0);
    while at < text.len() {
        let word = word_at(text, at);
        at = word.end.max(at + 1);
        let name = &text[word.clone()];
        let near = &text[..text.len().min(word.end + LONGEST)];
        let found = if name.len() < 2 {
            None
        } else if text[word.end..].starts_with(b"://") {
            user_info(text, word.clone()).map(|range| (range, name))
        } else if let Some(range) = shaped(text, &word) {
            Some((range, &b""[..]))
        } else if name.ends_with(b"Key") || is_telling(text, &word) {
            told += 1;
            let near = if told > CROWD { &near[..near.len().min(word.end + SHORT)] } else { near };
            let value = literal_after(near, word.clone(), quoted_only);
            let whole_name = &text[dotted(text, &word)];
            value
                .filter(|value| is_credential(whole_name, &text[value.clone()]))
                .map(|it| (it, name))
        } else {
            None
        };
        // A stand-in within a longer value stands for that part alone.
        let is_whole = |value: &[u8]| is_standin(value) || !has_stand_in(value);
        if let Some((range, label)) = found.filter(|(range, _)| is_whole(&text[range.clone()])) {
            at = at.max(range.end);
            values.push(Value { range, label: label.to_vec() });
        }
    }
    values
}

/// The literal that is given to the name at `key`.
fn literal_after(text: &[u8], key: Range<usize>, quoted_only: bool) -> Option<Range<usize>> {
    let lead = &text[key.start.saturating_sub(200)..key.start];
    let lead = lead.rsplit_str("\n").next().unwrap_or_default();
    let sign = skip_blanks(text, skip(text, key.end, |byte| b"\"']".contains(&byte)));
    let is_argument = text[key.clone()].starts_with(b"--") || lead.contains_str("define(");
    let start = match &text[sign..] {
        [b'>', ..] if text[..dotted(text, &key).start].ends_with(b"<") => {
            let start = skip(text, sign + 1, |byte| byte.is_ascii_whitespace());
            return Some(trimmed(text, start..skip(text, start, |byte| byte != b'<')));
        }
        [b'=', b'=', ..] => return None,
        [b'=', b'>', ..] => sign + 2,
        [b'=' | b':', ..] => sign + 1,
        [b',', ..] if is_argument => skip(text, sign + 1, |byte| byte.is_ascii_whitespace()),
        rest if rest.starts_with(b"value=") => sign + "value=".len(),
        _ => return None,
    };
    let start = skip_blanks(text, start);
    let is_quoted_key = matches!(text.get(key.end), Some(b'"' | b'\''));
    if let Some((inside, _)) = quoted(text, start) {
        // The quote that ends a prompt, such as "Password: ", opens nothing.
        let closes = !is_quoted_key && lead.find_iter(&text[start..=start]).count() % 2 == 1;
        return (!closes).then_some(inside);
    }
    // Within a line, as in a connection string or a URL's query, others follow it.
    let alone = !lead
        .trim_ascii_start()
        .trim_start_with(|c| c == '-' || c == ' ')
        .iter()
        .any(|byte| !byte.is_ascii_alphanumeric() && !b"._-".contains(byte));
    let is_shell_word =
        start == key.end + 1 && !text[key.clone()].iter().any(u8::is_ascii_lowercase);
    let end = match alone {
        true if is_shell_word => skip(text, start, |byte| !byte.is_ascii_whitespace()),
        true => line_end(text, start),
        false => {
            skip(text, start, |byte| !byte.is_ascii_whitespace() && !b"\"'\\;&,}<".contains(&byte))
        }
    };
    let value = trimmed(text, start..end);
    let opens = text[value.clone()].first().is_some_and(|byte| b"{[|>&*".contains(byte));
    // A stand-in for a number would not parse. After a quoted name, a bare value is one of JSON's.
    let is_number = is_quoted_key
        || lead.ends_with(b"\"")
        || text[value.clone()].iter().all(u8::is_ascii_digit)
            && !text[key].to_ascii_lowercase().contains_str("pass");
    (!quoted_only && !opens && !is_number || lead.ends_with(b";")).then_some(value)
}

pub(super) fn is_credential(name: &[u8], value: &[u8]) -> bool {
    let is_template = ["${", "$(", "{{", "<%", "%("].iter().any(|it| value.contains_str(it))
        || matches!(value, [b'<', .., b'>'] | [b'[', .., b']'])
        || value.strip_prefix(b"$").is_some_and(|rest| {
            !rest.iter().any(u8::is_ascii_lowercase)
                || rest.iter().all(|&it| it.is_ascii_lowercase() || it == b'_')
        });
    let looks_random = value.len() >= 16
        && value.iter().any(u8::is_ascii_digit)
        && value.find_byteset(" .").is_none();
    is_standin(value)
        || !is_template && !is_blank_or_reference(value) && (!is_vague(name) || looks_random)
}
