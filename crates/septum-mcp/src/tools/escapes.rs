//! From the escapes in which a file was shown back to its bytes.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem::find;
use septum_policy::text::{decode, escape_block};

/// The length of `\u{e0000}`.
const LONGEST: usize = 9;

/// What each escape stands for in one file. Any other is ordinary text there, as in source code.
#[derive(Default)]
pub struct Escapes(BTreeMap<String, Vec<u8>>);

impl Escapes {
    /// Spares most calls a look at the whole file.
    pub fn may_be_in(text: &str) -> bool {
        [r"\x", r"\u{", r"\r"].iter().any(|start| text.contains(start))
    }

    pub fn of(content: &[u8]) -> Self {
        let lines = content.utf8_chunks().flat_map(|chunk| chunk.valid().split("\r\n"));
        let (mut unusual, mut escapes) = (BTreeSet::new(), Self::of_bytes(content));
        unusual.extend(lines.flat_map(str::chars).filter(|c| !matches!(c, ' '..='~' | '\n')));
        for character in unusual.into_iter().map(String::from) {
            let shown = escape_block(&character).into_owned();
            escapes.0.extend((shown != character).then(|| (shown, character.into())));
        }
        escapes
    }

    /// Only `\xNN`, which in a file that is not UTF-8 is the one way to write such a byte.
    pub fn of_bytes(content: &[u8]) -> Self {
        let bytes = (0x80..=0xff).map(|byte| (decode(&[byte]).into(), vec![byte]));
        if str::from_utf8(content).is_ok() { Self::default() } else { Self(bytes.collect()) }
    }

    /// Leaves out those that `text` has.
    pub fn except_in(mut self, text: &str) -> Self {
        self.0.retain(|escape, _| !text.contains(escape));
        self
    }

    pub fn decode(&self, text: &str) -> Vec<u8> {
        let (mut bytes, mut rest) = (Vec::new(), text);
        while let Some((plain, from)) = rest.find('\\').map(|at| rest.split_at(at)) {
            let known =
                (2..=LONGEST).find_map(|end| Some((end, &self.0.get(from.get(..end)?)?[..])));
            let (length, meant) = known.unwrap_or((1, b"\\"));
            bytes.extend(plain.bytes().chain(meant.iter().copied()));
            rest = &from[length..];
        }
        bytes.extend(rest.bytes());
        bytes
    }

    /// An escape that `text` has in the place of what it stands for in the file's `content`.
    pub fn copied_into(&self, text: &str, content: &[u8]) -> Option<&str> {
        let count = |within: &[u8], what: &[u8]| memchr::memmem::find_iter(within, what).count();
        let is_copied = |(escape, meant): &(&String, &Vec<u8>)| {
            count(text.as_bytes(), escape.as_bytes()) > count(content, escape.as_bytes())
                && find(content, meant).is_some()
                && (str::from_utf8(meant).is_err() || find(text.as_bytes(), meant).is_none())
        };
        self.0.iter().find(is_copied).map(|(escape, _)| escape.as_str())
    }
}
