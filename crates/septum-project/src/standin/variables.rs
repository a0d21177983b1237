//! Credentials in the value of an environment variable: in its URLs, and among its options.

use std::ops::Range;

use bstr::ByteSlice;

use super::literals::is_credential;
use super::settings::user_info;
use super::signs::{dotted, is_telling, shaped_among_names, word_at};
use super::{is_blank_or_reference, quoted, skip, skip_blanks, splice};

/// `text` with its URLs cut free of their logins, and with other credentials made empty.
pub fn without_credentials(text: &[u8]) -> Vec<u8> {
    let (mut cuts, mut at) = (Vec::new(), 0);
    while at < text.len() {
        let word = word_at(text, at);
        at = word.end.max(at + 1);
        let cut = if text[word.end..].starts_with(b"://") && !word.is_empty() {
            user_info(text, word).map(|login| (login.start..login.end + 1, ""))
        } else {
            let given = given_to(text, &word).map(|end| (word.end..end, "="));
            given.or_else(|| Some((shaped_among_names(text, &word)?, "")))
        };
        if let Some(cut) = cut {
            at = cut.0.end;
            cuts.push(cut);
        }
    }
    splice(text, cuts)
}

/// Where the credential ends that `word` is given, as an option or in a URL's query. Elsewhere, as
/// in `RUST_LOG=auth=debug`, such a name means something else.
fn given_to(text: &[u8], word: &Range<usize>) -> Option<usize> {
    let sign = *text.get(word.end).filter(|sign| b"= ".contains(sign) && !word.is_empty())?;
    let name = dotted(text, word);
    let (before, name) = (text[..name.start].last(), &text[name]);
    let in_query = matches!(before, Some(b'?' | b'&'));
    let takes_value = match sign {
        b'=' => in_query || name.starts_with(b"-") || before == Some(&b' '),
        _ => name.starts_with(b"--") && !name.starts_with(b"--no-") && !name.ends_with(b"auth"),
    };
    if !takes_value || !is_telling(text, word) {
        return None;
    }
    let start = if sign == b'=' { word.end + 1 } else { skip_blanks(text, word.end) };
    let ends: &[u8] = if in_query { b"&,|\"'" } else { b"\"'" };
    let (value, end) = quoted(text, start).unwrap_or_else(|| {
        let end = skip(text, start, |byte| !byte.is_ascii_whitespace() && !ends.contains(&byte));
        (start..end, end)
    });
    let value = &text[value];
    let is_switch = value.len() == 1 || sign == b' ' && value.starts_with_str("-");
    (!is_switch && !is_blank_or_reference(value) && (in_query || is_credential(name, value)))
        .then_some(end)
}
