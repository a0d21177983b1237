//! The key that signs checkpoints and marks each record.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::str::FromStr;
use std::{fmt, fs};

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use hmac::{Hmac, Mac};
use rustix::rand::{GetRandomFlags, getrandom};
use sha2::{Digest, Sha256};

use crate::error::{During, Error, Result};

const SECRET_LABEL: &str = "septum-secret-1:";
const PUBLIC_LABEL: &str = "septum-public-1:";

/// The secret key. It never enters a box.
pub struct Key {
    signing: SigningKey,
    marking: Hmac<Sha256>,
}

/// Enough to verify a log on another machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

impl Key {
    /// Reads the key at `path`, making it first if there is none. Callers that race get one key.
    pub fn load_or_create(path: &Path) -> Result<Self> {
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                create(path).during("create", path)?;
                fs::read_to_string(path)
            }
            other => other,
        };
        let malformed = || Error::Key { origin: path.display().to_string(), label: SECRET_LABEL };
        let seed = decode(&text.during("read", path)?, SECRET_LABEL).ok_or_else(malformed)?;
        let derived = Sha256::new_with_prefix("septum audit mac").chain_update(seed).finalize();
        let marking = Hmac::new_from_slice(&derived).map_err(|_| malformed())?;
        Ok(Self { signing: SigningKey::from_bytes(&seed), marking })
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.signing.verifying_key())
    }

    pub(crate) fn sign(&self, hash: &[u8]) -> [u8; 128] {
        to_hex(&self.signing.sign(hash).to_bytes())
    }

    pub(crate) fn mac(&self, digest: &[u8]) -> [u8; 32] {
        to_hex(&self.marking.clone().chain_update(digest).finalize().into_bytes())
    }
}

impl PublicKey {
    pub(crate) fn signed(&self, hash: &[u8], signature: &[u8]) -> bool {
        let mut bytes = [0; 64];
        // Decoding takes either case, but a changed byte must never pass.
        hex::decode_to_slice(signature, &mut bytes).is_ok()
            && to_hex::<128>(&bytes) == signature
            && self.0.verify_strict(hash, &Signature::from_bytes(&bytes)).is_ok()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PUBLIC_LABEL}{}", hex::encode(self.0.as_bytes()))
    }
}

impl FromStr for PublicKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        decode(text, PUBLIC_LABEL)
            .and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok())
            .map(Self)
            .ok_or_else(|| Error::Key { origin: "the given key".into(), label: PUBLIC_LABEL })
    }
}

/// The first `N` hexadecimal digits of `bytes`.
pub(crate) fn to_hex<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut digits = [0; N];
    for (pair, byte) in digits.chunks_exact_mut(2).zip(bytes) {
        pair[0] = b"0123456789abcdef"[usize::from(byte >> 4)];
        pair[1] = b"0123456789abcdef"[usize::from(byte & 15)];
    }
    digits
}

fn decode(text: &str, label: &str) -> Option<[u8; 32]> {
    let digits = text.trim_start_matches('\u{feff}').trim().strip_prefix(label)?;
    hex::decode(digits).ok()?.try_into().ok()
}

fn create(path: &Path) -> std::io::Result<()> {
    let mut seed = [0u8; 32];
    getrandom(&mut seed, GetRandomFlags::empty())?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    writeln!(file, "{SECRET_LABEL}{}", hex::encode(seed))?;
    // An empty key after a power cut would orphan every log signed with it.
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(lost.error),
        _ => Ok(()),
    }
}
