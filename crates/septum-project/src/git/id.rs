use std::fmt;
use std::io::{self, Read, Write};

use sha1::{Digest, Sha1};
use sha2::Sha256;

/// The SHA-1 or SHA-256 name of a git object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    bytes: [u8; 32],
    length: u8,
}

impl ObjectId {
    pub fn from_hex(text: impl AsRef<[u8]>) -> Option<Self> {
        let bytes = hex::decode(text).ok()?;
        matches!(bytes.len(), 20 | 32).then(|| Self::new(&bytes))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.length)]
    }

    /// Takes 20 or 32 bytes.
    pub(super) fn new(digest: &[u8]) -> Self {
        let mut bytes = [0; 32];
        bytes[..digest.len()].copy_from_slice(digest);
        Self { bytes, length: digest.len() as u8 }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.as_bytes()))
    }
}

impl fmt::Debug for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Algorithm {
    Sha1,
    Sha256,
}

impl Algorithm {
    pub fn length(self) -> usize {
        match self {
            Self::Sha1 => 20,
            Self::Sha256 => 32,
        }
    }

    pub fn blob_id(self, mut content: &[u8]) -> ObjectId {
        self.blob_id_of(content.len() as u64, &mut content).expect("reading a slice cannot fail")
    }

    pub fn blob_id_of(self, size: u64, content: &mut dyn Read) -> io::Result<ObjectId> {
        fn hash<D: Digest + Write>(size: u64, content: &mut dyn Read) -> io::Result<ObjectId> {
            let mut digest = D::new_with_prefix(format!("blob {size}\0"));
            io::copy(content, &mut digest)?;
            Ok(ObjectId::new(&digest.finalize()))
        }
        match self {
            Self::Sha1 => hash::<Sha1>(size, content),
            Self::Sha256 => hash::<Sha256>(size, content),
        }
    }
}
