//! Paths inside a tree.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Plain names joined by `/`; empty for the tree's root. In its order, all that lies in a
/// directory comes directly after that directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RelPath(Vec<u8>);

impl RelPath {
    /// `None` if the path could lead out of the tree.
    pub fn new(path: &Path) -> Option<Self> {
        path.components().try_fold(Self::default(), |so_far, part| match part {
            Component::Normal(name) => Some(so_far.join(name.as_bytes())),
            Component::CurDir => Some(so_far),
            _ => None,
        })
    }

    pub fn join(&self, name: impl AsRef<[u8]>) -> Self {
        let slash: &[u8] = if self.is_root() { b"" } else { b"/" };
        Self([&self.0, slash, name.as_ref()].concat())
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    /// The directory's path and the last name. The root is `.` in itself.
    pub fn split(&self) -> (&[u8], &[u8]) {
        match self.0.iter().rposition(|byte| *byte == b'/') {
            Some(at) => (&self.0[..at], &self.0[at + 1..]),
            None if self.is_root() => (b"", b"."),
            None => (b"", &self.0),
        }
    }

    pub fn name(&self) -> &[u8] {
        self.split().1
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|byte| *byte == b'/').filter(|name| !name.is_empty())
    }

    pub fn parent(&self) -> Option<Self> {
        (!self.is_root()).then(|| Self(self.split().0.to_vec()))
    }

    /// Every path from the root down to this one.
    pub fn lineage(&self) -> impl Iterator<Item = Self> {
        let ends = self.0.iter().enumerate().filter(|(_, byte)| **byte == b'/').map(|(at, _)| at);
        let whole = (!self.is_root()).then_some(self.0.len());
        [0].into_iter().chain(ends).chain(whole).map(|end| Self(self.0[..end].to_vec()))
    }

    /// Whether this is `dir` or lies beneath it.
    pub fn within(&self, dir: &Self) -> bool {
        let rest = self.0.strip_prefix(dir.0.as_slice());
        dir.is_root() || rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
    }
}

impl Ord for RelPath {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |byte: u8| if byte == b'/' { 0 } else { byte };
        match self.0.iter().zip(&other.0).find(|(ours, theirs)| ours != theirs) {
            Some((ours, theirs)) => rank(*ours).cmp(&rank(*theirs)),
            None => self.0.len().cmp(&other.0.len()),
        }
    }
}

impl PartialOrd for RelPath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Serialize for RelPath {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        any_bytes::serialize(self.as_path(), to)
    }
}

impl<'de> Deserialize<'de> for RelPath {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let bytes = serde_bytes::ByteBuf::deserialize(from)?.into_vec();
        let odd = |name: &[u8]| matches!(name, b"" | b"." | b"..");
        if !bytes.is_empty() && bytes.split(|byte| *byte == b'/').any(odd) {
            return Err(serde::de::Error::custom("a path leads out of its tree"));
        }
        Ok(Self(bytes))
    }
}

/// Stores a path as text where it is UTF-8, else as a list of bytes.
pub mod any_bytes {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => to.serialize_str(text),
            None => to.serialize_bytes(path.as_os_str().as_bytes()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        Ok(OsString::from_vec(serde_bytes::ByteBuf::deserialize(from)?.into_vec()).into())
    }
}
