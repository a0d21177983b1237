//! Every value of a YAML or JSON document, or of one list or table. Keys and structure stay.

use std::ops::Range;

use super::dotenv::{self, is_harmless};
use super::signs::shaped_among_names;
use super::{Value, line_end, names_a_secret, quoted, skip, skip_blanks, trimmed};

pub(super) fn values(text: &[u8]) -> Vec<Value> {
    read(text, if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 }, false).0
}

/// The values within the bracket that opens at `start`, and the position after it.
pub(super) fn enclosed(text: &[u8], start: usize) -> (Vec<Value>, usize) {
    read(text, start, true)
}

fn read(text: &[u8], mut at: usize, one_bracket: bool) -> (Vec<Value>, usize) {
    let (mut values, mut depth, mut line) = (Vec::new(), 0_usize, at);
    // The latest key, and its column if it is on this line.
    let (mut key, mut column) = (&text[..0], None);
    while let Some(&byte) = text.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'\n' => (line, column) = (at, None),
            b' ' | b'\t' | b'\r' | b',' => {}
            b'[' | b'{' => depth += 1,
            b']' | b'}' if one_bracket && depth == 1 => break,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'#' => {
                at = line_end(text, start);
                values.extend(dotenv::values(&text[start..at]).into_iter().map(|value| Value {
                    range: start + value.range.start..start + value.range.end,
                    ..value
                }));
            }
            _ => {
                let word = &text[start..skip(&text[..text.len().min(start + 80)], start, |byte| {
                    !byte.is_ascii_whitespace()
                })];
                if is_markup(word, column.is_some()) {
                    at = start + word.len();
                    continue;
                }
                let may_be_key = depth > 0 || column.is_none();
                let (range, after) = match word {
                    [b'|' | b'>', style @ ..] if style.iter().all(|it| b"+-24".contains(it)) => {
                        block(text, start, column.unwrap_or(skip_blanks(text, line) - line))
                    }
                    _ => {
                        quoted(text, start).unwrap_or_else(|| bare(text, start, depth, may_be_key))
                    }
                };
                let (sign, value) = (skip_blanks(text, after), &text[range.clone()]);
                let is_key = may_be_key && matches!(text.get(sign), Some(b':' | b'='));
                at = if is_key { sign + 1 } else { after.max(at) };
                // A stand-in for a number would not be JSON.
                let is_number = range.start == start
                    && value.iter().all(u8::is_ascii_digit)
                    && depth > 0
                    && !names_a_secret(key);
                let is_plain =
                    is_number || matches!(key, b"apiVersion" | b"kind") && column.is_some();
                if is_key && shaped_among_names(text, &range).is_none() {
                    (key, column) = (&value[..value.len().min(200)], Some(start - line));
                } else if !is_plain && !is_harmless(key, value) {
                    values.push(Value { range, label: key.to_vec() });
                }
            }
        }
    }
    (values, at)
}

/// YAML's dashes, anchors, aliases and tags.
fn is_markup(word: &[u8], after_key: bool) -> bool {
    match word {
        b"-" | b"---" | b"..." => !after_key,
        b"~" | b"!vault" | b"!!binary" | b"!!str" => true,
        [b'&' | b'*', name @ ..] => {
            name.iter().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(it))
        }
        _ => false,
    }
}

/// The lines after the one at `start` that are indented by more than `column`, and where they end.
fn block(text: &[u8], start: usize, column: usize) -> (Range<usize>, usize) {
    let first = line_end(text, start);
    let mut end = first;
    while end < text.len() {
        let (indent, next) = (skip_blanks(text, end + 1) - end - 1, line_end(text, end + 1));
        if indent <= column && !text[end..next].trim_ascii().is_empty() {
            break;
        }
        end = next;
    }
    (trimmed(text, skip(&text[..end], first, |byte| byte.is_ascii_whitespace())..end), end)
}

/// A key or a value without quotes, and the position after it.
fn bare(text: &[u8], start: usize, depth: usize, may_be_key: bool) -> (Range<usize>, usize) {
    let ends = |&at: &usize| match text[at] {
        b'\n' => true,
        b'#' => text[at - 1] == b' ',
        b',' | b']' | b'}' => depth > 0,
        b':' => may_be_key && text.get(at + 1).is_none_or(u8::is_ascii_whitespace),
        // TOML and HCL. Base64 ends in the same sign.
        b'=' => {
            depth > 0
                && text.get(skip_blanks(text, at + 1)).is_some_and(|it| !b"=,]}\r\n".contains(it))
        }
        _ => false,
    };
    let end = (start + 1..text.len()).find(ends).unwrap_or(text.len());
    (trimmed(text, start..end), end)
}
