//! Putting stand-ins in the place of secret values, and the values back.
//!
//! A stand-in is derived from the file's path and the value's key, never from the value. So it gives
//! nothing away, is the same in every run, and means something in one file only.

mod document;
mod dotenv;
mod keys;
mod literals;
mod names;
pub(crate) mod settings;
mod signs;
mod variables;

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(crate) use names::{holds_settings, is_among_variables};
pub use names::{is_secret_anywhere, is_secret_name};
pub use variables::without_credentials;

use crate::files::as_bytes;

/// Every stand-in is this and twelve hex digits.
pub const MARK: &str = "septum-standin-";
const LENGTH: usize = MARK.len() + 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Format {
    /// Every value is secret unless plainly harmless.
    DotEnv,
    /// A tool's settings: only credentials are secret.
    Settings,
    /// The private blocks of a PEM file, or all of a short file of another kind.
    Key,
    /// All of it.
    Opaque,
    /// An application's settings: only literals that are credentials.
    Data,
    /// The same in source code, where a literal has quotes.
    Source,
    /// YAML or JSON in which every value is secret unless plainly harmless.
    Document,
}

/// Where a secret is in a file, and what it is called there.
struct Value {
    range: Range<usize>,
    label: Vec<u8>,
}

impl Format {
    /// `content` as the box sees it, or `None` if it holds no secret. Values that `public`, a version
    /// of the file that the box can read anyway, has under the same key stay as they are.
    pub fn mask(self, path: &Path, content: &[u8], public: &[u8]) -> Option<Vec<u8>> {
        let public: HashMap<_, _> =
            self.values(path, public).map(|(range, name)| (name, &public[range])).collect();
        let mut secrets = self
            .values(path, content)
            .filter(|(range, name)| {
                let value = &content[range.clone()];
                !is_standin(value) && public.get(name) != Some(&value)
            })
            .peekable();
        secrets.peek()?;
        Some(splice(content, secrets))
    }

    /// Each secret value, with what leads up to it on its line.
    pub fn secret_lines<'a>(
        self,
        path: &Path,
        content: &'a [u8],
    ) -> impl Iterator<Item = &'a [u8]> {
        let secrets =
            self.values(path, content).filter(|(at, _)| !is_standin(&content[at.clone()]));
        secrets.map(|(at, _)| {
            &content[content[..at.start].rfind_byte(b'\n').map_or(0, |newline| newline + 1)..at.end]
        })
    }

    /// `edited` with the values of `real` in the place of their stand-ins.
    pub fn restore(self, path: &Path, real: &[u8], edited: &[u8]) -> Vec<u8> {
        // Such a file was shown as one stand-in, in which its own format would find no value.
        let format = if self != Self::Key && real.contains(&0) { Self::Opaque } else { self };
        let (original, real): (_, HashMap<_, _>) =
            (real, format.values(path, real).map(|(range, name)| (name, &real[range])).collect());
        // Only where the next survey will look: a value put anywhere else would be shown to the next run.
        let restored = format.values(path, edited).map(|(range, name)| {
            let text = &edited[range.clone()];
            let own = text
                .find_iter(MARK)
                .filter_map(|at| Some((at..at + LENGTH, *real.get(text.get(at..at + LENGTH)?)?)));
            let text = splice(text, own);
            // Another file's stand-in, or a mangled one, must not replace this key's real value.
            let stray = text.to_ascii_lowercase().contains_str(MARK);
            (range, real.get(&name).filter(|_| stray).map_or(text, |value| value.to_vec()))
        });
        let mut restored: Vec<_> = restored.collect();
        // These know a secret by its shape too, so a value may show where its stand-in did not.
        if matches!(format, Self::Settings | Self::Data | Self::Source | Self::Document)
            && splice(edited, restored.iter().cloned()) != original
            && format.drop_bare(path, edited, &mut restored)
            && format.drop_bare(path, edited, &mut restored)
        {
            restored.clear();
        }
        splice(edited, restored)
    }

    /// Drops the edits to `text` whose result would not be masked, and says whether there were any.
    fn drop_bare(self, path: &Path, text: &[u8], edits: &mut Vec<(Range<usize>, Vec<u8>)>) -> bool {
        let result = splice(text, edits.iter().cloned());
        let masked: Vec<_> = self.values(path, &result).map(|(range, _)| range).collect();
        let (count, mut added, mut removed) = (edits.len(), 0, 0);
        edits.retain(|(range, new)| {
            let start = range.start + added - removed;
            (added, removed) = (added + new.len(), removed + range.len());
            let nearest = masked[..masked.partition_point(|it| it.start <= start)].last();
            *new == text[range.clone()] || nearest.is_some_and(|it| it.end >= start + new.len())
        });
        edits.len() < count
    }

    /// Each secret value, with its stand-in.
    fn values(self, path: &Path, content: &[u8]) -> impl Iterator<Item = (Range<usize>, Vec<u8>)> {
        let values = match self {
            Self::Key => keys::values(content),
            // UTF-16 text, or an editor's swap file.
            _ if content.contains(&0) => keys::whole(content),
            Self::Opaque => keys::whole(content),
            Self::DotEnv => dotenv::values(content),
            Self::Document => document::values(content),
            Self::Settings => settings::values(content),
            Self::Data | Self::Source => literals::values(content, self == Self::Source),
        };
        let mut seen = HashMap::<_, u32>::new();
        values.into_iter().map(move |Value { range, label }| {
            let digest =
                Sha256::new_with_prefix(as_bytes(path)).chain_update([0]).chain_update(&label);
            let repeat = seen.entry(label).and_modify(|count| *count += 1).or_default();
            let digest = digest.chain_update(repeat.to_be_bytes()).finalize();
            (range, format!("{MARK}{}", hex::encode(&digest[..6])).into_bytes())
        })
    }
}

pub fn has_stand_in(text: &[u8]) -> bool {
    text.find_iter(MARK).any(|at| text.get(at..at + LENGTH).is_some_and(is_standin))
}

fn is_standin(value: &[u8]) -> bool {
    value.len() == LENGTH
        && value
            .strip_prefix(MARK.as_bytes())
            .is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit))
}

/// Replaces ranges, which come in order and do not overlap.
fn splice(
    text: &[u8],
    edits: impl IntoIterator<Item = (Range<usize>, impl AsRef<[u8]>)>,
) -> Vec<u8> {
    let (mut result, mut done) = (Vec::new(), 0);
    for (range, replacement) in edits {
        result.extend_from_slice(&text[done..range.start]);
        result.extend_from_slice(replacement.as_ref());
        done = range.end;
    }
    result.extend_from_slice(&text[done..]);
    result
}

/// The position of the first byte from `start` on that ends `stretch`.
fn skip(text: &[u8], start: usize, stretch: impl Fn(u8) -> bool) -> usize {
    text[start..]
        .iter()
        .position(|&byte| !stretch(byte))
        .map_or(text.len(), |length| start + length)
}

fn skip_blanks(text: &[u8], start: usize) -> usize {
    skip(text, start, |byte| byte == b' ' || byte == b'\t')
}

fn line_end(text: &[u8], start: usize) -> usize {
    text[start..].find_byte(b'\n').map_or(text.len(), |length| start + length)
}

/// `range` without the white space at its end.
fn trimmed(text: &[u8], range: Range<usize>) -> Range<usize> {
    range.start..range.start + text[range].trim_ascii_end().len()
}

/// What the quotes that open at `start` enclose, over any number of lines, and the position after them.
fn quoted(text: &[u8], start: usize) -> Option<(Range<usize>, usize)> {
    let quote = ["\"\"\"", "'''", "\"", "'", "`"]
        .into_iter()
        .find(|quote| text[start..].starts_with_str(quote))?;
    let mut at = start + quote.len();
    while !text.get(at..)?.starts_with_str(quote) {
        at += if text.get(at) == Some(&b'\\') { 2 } else { 1 };
    }
    Some((start + quote.len()..at, at + quote.len()))
}

/// Nothing, a boolean, or the name of a variable that holds the real value.
fn is_blank_or_reference(value: &[u8]) -> bool {
    let name = value.strip_prefix(b"${").and_then(|rest| rest.strip_suffix(b"}"));
    name.is_some_and(|name| {
        name.iter().all(|&byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte))
    }) || ["", "true", "false", "yes", "no", "on", "off", "null"]
        .iter()
        .any(|it| value.eq_ignore_ascii_case(it.as_bytes()))
}

/// Whether a key is named like a credential: `NPM_TOKEN` and `_auth` are, `MAX_TOKENS` is not.
fn names_a_secret(key: &[u8]) -> bool {
    let key = key.to_ascii_lowercase();
    let last_word = key.rsplit(|byte| !byte.is_ascii_alphanumeric()).next().unwrap_or_default();
    let endings = [
        "token",
        "secret",
        "password",
        "passwd",
        "passphrase",
        "apikey",
        "privatekey",
        "accesskey",
        "secretkey",
    ];
    matches!(
        last_word,
        b"key" | b"pass" | b"pwd" | b"pin" | b"auth" | b"authorization" | b"cookie" | b"bearer"
    ) || matches!(last_word, b"extraheader" | b"smtppass" | b"npmauthident" | b"oauth" | b"pat")
        || endings.iter().any(|ending| key.ends_with_str(ending))
}

#[cfg(test)]
mod tests;
