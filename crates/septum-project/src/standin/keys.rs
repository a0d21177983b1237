//! Key files.

use bstr::ByteSlice;

use super::{Value, line_end, trimmed};

/// A longer `.key` file is a presentation or a data set.
const MAX_RAW_KEY: usize = 16 << 10;

pub(super) fn values(text: &[u8]) -> Vec<Value> {
    if !text.contains_str("-----BEGIN ") {
        // A public key, or a program with a name such as `gen-keys`.
        let is_other = ["ssh-", "\x7fELF", "#!/"].iter().any(|start| text.starts_with_str(start));
        return if is_other || text.len() > MAX_RAW_KEY { Vec::new() } else { whole(text) };
    }
    let (mut values, mut at) = (Vec::new(), 0);
    while let Some(start) =
        text[at..].find("-----BEGIN ").map(|found| at + found + "-----BEGIN ".len())
    {
        let end = text[start..].find("-----").map_or(text.len(), |found| start + found);
        let label = &text[start..end];
        at = (end + "-----".len()).min(text.len());
        if label.contains_str("KEY") && !label.contains_str("PUBLIC") {
            let line = line_end(text, at);
            let body = if text[at..line].trim_ascii().is_empty() {
                (line + 1).min(text.len())
            } else {
                at
            };
            at = text[body..].find("-----END ").map_or(text.len(), |found| body + found);
            values.push(Value { range: trimmed(text, body..at), label: label.to_vec() });
        }
    }
    values.retain(|value| !value.range.is_empty());
    values
}

pub(super) fn whole(text: &[u8]) -> Vec<Value> {
    let range = trimmed(text, 0..text.len());
    if range.is_empty() { Vec::new() } else { vec![Value { range, label: Vec::new() }] }
}
