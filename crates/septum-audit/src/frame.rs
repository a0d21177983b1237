//! The envelope that chains the lines of a log or the ledger.
//!
//! ```text
//! {"v":1,"seq":7[,"checkpoint":"open"|"final"],FIELDS,"prev":"…","mac":"…","hash":"…"[,"signature":"…"]}
//! ```
//!
//! Both ends have a fixed shape, so verifying a line needs no JSON parser.

use std::fmt;

use sha2::{Digest, Sha256};

use crate::key::{Key, to_hex};

const VERSION: u64 = 1;

/// A SHA-256 digest as lower-case hexadecimal digits.
pub(crate) type Hash = [u8; 64];

/// A place in a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Head {
    pub seq: u64,
    pub hash: Hash,
}

/// Whether a line is signed, and whether it ends its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Seal {
    None,
    Open,
    Final,
}

/// One line, taken apart.
pub(crate) struct Frame<'a> {
    pub head: Head,
    pub seal: Seal,
    pub prev: &'a Hash,
    pub signature: Option<&'a [u8; 128]>,
    mac: &'a [u8; 32],
    /// What the MAC covers.
    marked: &'a [u8],
    /// What the hash covers: `marked`, then the MAC.
    hashed: &'a [u8],
}

/// What is wrong with a line taken by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    Shape,
    Version(u64),
    Hash,
    Mac,
}

impl Head {
    pub const START: Self = Self { seq: 0, hash: [b'0'; 64] };

    /// Adds the line after this one to `out`. `fields` writes its `,"name":value` pairs.
    pub fn extend(
        &mut self,
        out: &mut Vec<u8>,
        key: &Key,
        seal: Seal,
        fields: impl FnOnce(&mut Vec<u8>),
    ) {
        let start = out.len();
        out.extend_from_slice(self.next_prefix().as_bytes());
        out.extend_from_slice(seal.field());
        fields(out);
        put(out, "prev", &self.hash);
        let mut hasher = Sha256::new_with_prefix(&out[start..]);
        let marked = out.len();
        put(out, "mac", &key.mac(&hasher.clone().finalize()));
        hasher.update(&out[marked..]);
        *self = Self { seq: self.seq + 1, hash: to_hex(&hasher.finalize()) };
        put(out, "hash", &self.hash);
        if seal != Seal::None {
            put(out, "signature", &key.sign(&self.hash));
        }
        out.extend_from_slice(b"}\n");
    }

    /// Whether `fragment` could be what a killed writer left of the line after this one.
    pub fn could_precede(&self, fragment: &[u8]) -> bool {
        self.next_prefix().bytes().chain([b',']).zip(fragment).all(|(ours, theirs)| ours == *theirs)
    }

    fn next_prefix(&self) -> String {
        let [mut version, mut seq] = [itoa::Buffer::new(); 2];
        [r#"{"v":"#, version.format(VERSION), r#","seq":"#, seq.format(self.seq + 1)].concat()
    }
}

impl Seal {
    fn field(self) -> &'static [u8] {
        match self {
            Self::None => b"",
            Self::Open => br#","checkpoint":"open""#,
            Self::Final => br#","checkpoint":"final""#,
        }
    }
}

impl<'a> Frame<'a> {
    /// Takes `line` apart and checks its hash and, given the key, its MAC.
    pub fn check(line: &'a [u8], key: Option<&Key>) -> Result<Self, Flaw> {
        let (version, rest) = number(line, br#"{"v":"#).ok_or(Flaw::Shape)?;
        if version != VERSION {
            return Err(Flaw::Version(version));
        }
        let frame = Self::split(line, rest).ok_or(Flaw::Shape)?;
        let mut hasher = Sha256::new_with_prefix(frame.marked);
        let mac = key.map(|key| key.mac(&hasher.clone().finalize()));
        hasher.update(&frame.hashed[frame.marked.len()..]);
        if to_hex(&hasher.finalize()) != frame.head.hash {
            Err(Flaw::Hash)
        } else if mac.is_some_and(|mac| mac != *frame.mac) {
            Err(Flaw::Mac)
        } else {
            Ok(frame)
        }
    }

    fn split(line: &'a [u8], after_version: &[u8]) -> Option<Self> {
        let (seq, fields) = number(after_version, br#","seq":"#)?;
        let seal = [Seal::Open, Seal::Final]
            .into_iter()
            .find(|seal| fields.starts_with(seal.field()))
            .unwrap_or(Seal::None);
        let mut rest = line.strip_suffix(b"}")?;
        let signature = match seal {
            Seal::None => None,
            _ => Some(take(&mut rest, "signature")?),
        };
        let hash = *take(&mut rest, "hash")?;
        let hashed = rest;
        let mac = take(&mut rest, "mac")?;
        let marked = rest;
        let prev = take(&mut rest, "prev")?;
        Some(Self { head: Head { seq, hash }, seal, prev, signature, mac, marked, hashed })
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shape => f.write_str("it is not an audit record"),
            Self::Version(found) => {
                write!(f, "it has format version {found}, which this Septum does not know")
            }
            Self::Hash => f.write_str("it was changed after it was written"),
            Self::Mac => f.write_str("it was not written with this key"),
        }
    }
}

/// Adds a field whose text needs no escapes.
pub(crate) fn put(out: &mut Vec<u8>, name: &str, text: &[u8]) {
    for part in [b",\"", name.as_bytes(), b"\":\"", text, b"\""] {
        out.extend_from_slice(part);
    }
}

/// Takes from the end of `rest` what [`put`] wrote.
fn take<'a, const N: usize>(rest: &mut &'a [u8], name: &str) -> Option<&'a [u8; N]> {
    let (before, digits) = rest.strip_suffix(b"\"")?.split_last_chunk()?;
    *rest = before.strip_suffix(b"\":\"")?.strip_suffix(name.as_bytes())?.strip_suffix(b",\"")?;
    Some(digits)
}

fn number<'a>(text: &'a [u8], prefix: &[u8]) -> Option<(u64, &'a [u8])> {
    let text = text.strip_prefix(prefix)?;
    let (digits, rest) =
        text.split_at(text.iter().take(18).take_while(|b| b.is_ascii_digit()).count());
    Some((str::from_utf8(digits).ok()?.parse().ok()?, rest))
}
