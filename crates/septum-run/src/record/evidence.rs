//! The evidence store: `runs/ID/evidence/DIGEST`, private like the rest of the run's directory.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;

use super::format::Digest;

const CHUNK: usize = 1 << 20;

#[derive(Clone)]
pub struct Evidence {
    directory: PathBuf,
    /// Values that must not be stored.
    secrets: Arc<[Vec<u8>]>,
    /// How many more bytes drafts may take.
    room: Arc<AtomicU64>,
}

/// A piece of evidence that is still growing.
pub struct Draft {
    file: NamedTempFile,
    evidence: Evidence,
}

/// The values that [`Draft::append`] wrote.
pub struct Track(BufReader<File>);

impl Evidence {
    /// For reading.
    pub fn of(run: &Path) -> Self {
        Self {
            directory: run.join(super::DIRECTORY),
            secrets: Arc::default(),
            room: Arc::default(),
        }
    }

    pub fn create(run: &Path, secrets: Vec<String>, room: u64) -> io::Result<Self> {
        let in_json = |secret: &String| {
            let quoted = serde_json::Value::from(secret.as_str()).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let mut forms: Vec<String> = secrets.iter().flat_map(|s| [in_json(s), s.clone()]).collect();
        forms.dedup();
        let secrets = forms.into_iter().map(String::into_bytes).collect();
        let evidence = Self { secrets, room: Arc::new(room.into()), ..Self::of(run) };
        DirBuilder::new().mode(0o700).create(&evidence.directory)?;
        Ok(evidence)
    }

    pub fn run(&self) -> Option<&Path> {
        self.directory.parent()
    }

    /// Where the home's caches are; see [`super::linked`].
    pub fn kept(&self) -> PathBuf {
        self.directory.join("kept")
    }

    pub fn draft(&self) -> io::Result<Draft> {
        Ok(Draft { file: NamedTempFile::new_in(&self.directory)?, evidence: self.clone() })
    }

    pub fn put(&self, bytes: &[u8]) -> io::Result<Digest> {
        let mut bytes = bytes.to_vec();
        self.mask(&mut bytes);
        let digest = digest_of(&bytes);
        let path = self.directory.join(&digest);
        if !path.exists() {
            let mut draft = self.draft()?;
            draft.write_all(&bytes)?;
            draft.file.persist(path)?;
        }
        Ok(digest)
    }

    pub fn put_json(&self, value: &impl Serialize) -> io::Result<Digest> {
        self.put(&serde_json::to_vec(value)?)
    }

    /// Stores a file as it is, sharing the copy that an `earlier` store has.
    pub fn put_file(&self, mut file: impl Read + Seek, earlier: &Self) -> io::Result<Digest> {
        let digest = copy(&mut file, io::sink())?;
        let path = self.directory.join(&digest);
        if path.exists() || fs::hard_link(earlier.directory.join(&digest), &path).is_ok() {
            return Ok(digest);
        }
        // The file may have changed meanwhile, so the copy gets its own name.
        let draft = NamedTempFile::new_in(&self.directory)?;
        file.rewind()?;
        let digest = copy(file, draft.as_file())?;
        draft.persist(self.directory.join(&digest))?;
        Ok(digest)
    }

    /// Copies a piece to `to`, and fails if it is not what its digest says.
    pub fn read_into(&self, digest: &str, to: impl Write) -> io::Result<()> {
        let fault = |what| io::Error::other(format!("evidence {digest} {what}"));
        let is_name = digest.bytes().all(|byte| byte.is_ascii_hexdigit());
        let file = File::open(self.directory.join(digest)).ok().filter(|_| is_name);
        let found = copy(file.ok_or_else(|| fault("is missing"))?, to)?;
        if found == digest { Ok(()) } else { Err(fault("was changed")) }
    }

    pub fn read(&self, digest: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(digest, &mut bytes).map(|()| bytes)
    }

    pub fn read_json<T: DeserializeOwned>(&self, digest: &str) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.read(digest)?)?)
    }

    /// Checks a piece, and opens it.
    pub fn open(&self, digest: &str) -> io::Result<BufReader<File>> {
        self.read_into(digest, io::sink())?;
        File::open(self.directory.join(digest)).map(BufReader::new)
    }

    pub fn size(&self, digest: &str) -> io::Result<u64> {
        Ok(self.directory.join(digest).metadata()?.len())
    }

    pub fn track(&self, digest: &str) -> io::Result<Track> {
        self.open(digest).map(Track)
    }

    /// Overwrites each secret. Lengths stay, so framing does, and a replay that is given the mask
    /// prints what the recording holds.
    fn mask(&self, bytes: &mut [u8]) -> bool {
        let mut found = false;
        for secret in self.secrets.iter() {
            for at in memchr::memmem::find_iter(bytes, secret).collect::<Vec<_>>() {
                bytes[at..at + secret.len()].iter_mut().zip(mask()).for_each(|(byte, m)| *byte = m);
                found = true;
            }
        }
        found
    }
}

impl Draft {
    pub fn append(&mut self, value: &impl Serialize) -> io::Result<()> {
        let bytes = postcard::to_stdvec(value).map_err(io::Error::other)?;
        self.write_all(&[&(bytes.len() as u64).to_le_bytes(), &bytes[..]].concat())
    }

    pub fn seal(mut self) -> io::Result<Digest> {
        let (evidence, file) = (&self.evidence, self.file.as_file_mut());
        if let Some(overlap) = evidence.secrets.iter().map(Vec::len).max() {
            let length = file.metadata()?.len();
            for start in (0..length).step_by(CHUNK) {
                let mut window = vec![0; (CHUNK + overlap).min((length - start) as usize)];
                file.read_exact_at(&mut window, start)?;
                if evidence.mask(&mut window) {
                    file.write_all_at(&window, start)?;
                }
            }
        }
        file.rewind()?;
        let digest = copy(file, io::sink())?;
        self.file.persist(evidence.directory.join(&digest))?;
        Ok(digest)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let take = |room: u64| room.checked_sub(bytes.len() as u64);
        match self.evidence.room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take) {
            Ok(_) => self.file.write_all(bytes).map(|()| bytes.len()),
            Err(_) => Err(io::Error::other("it outgrew its disk limit")),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Track {
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        if self.0.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let (mut length, mut bytes) = ([0; 8], Vec::new());
        self.0.read_exact(&mut length)?;
        self.0.by_ref().take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
        postcard::from_bytes(&bytes).map(Some).map_err(io::Error::other)
    }
}

/// What is written over a secret, for as long as that is.
fn mask() -> impl Iterator<Item = u8> {
    b"masked_".iter().chain(b"x0".iter().cycle()).copied()
}

pub fn is_mask(text: &str) -> bool {
    text.starts_with("masked") && text.bytes().eq(mask().take(text.len()))
}

pub fn digest_of(bytes: &[u8]) -> Digest {
    hex::encode(Sha256::digest(bytes))
}

/// Copies all of `from`, and gives its digest.
pub fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<Digest> {
    let (mut hash, mut buffer) = (Sha256::new(), [0; 32 << 10]);
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finalize())),
            length => {
                hash.update(&buffer[..length]);
                to.write_all(&buffer[..length])?;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_across_writes_and_windows() {
        let run = tempfile::tempdir().unwrap();
        let evidence = Evidence::create(run.path(), vec!["hunter\"22".into()], 1 << 30).unwrap();
        let mut draft = evidence.draft().unwrap();
        for part in [&vec![b'.'; CHUNK - 3][..], b"hunt", b"er\"22 hunter\\\"22"] {
            draft.write_all(part).unwrap();
        }
        assert!(evidence.read(&draft.seal().unwrap()).unwrap().ends_with(b".masked_x0 masked_x0x"));
    }

    #[test]
    fn drafts_share_one_limit() {
        let run = tempfile::tempdir().unwrap();
        let evidence = Evidence::create(run.path(), Vec::new(), 10).unwrap();
        evidence.put(b"sixsix").unwrap();
        assert!(evidence.put(b"six more").unwrap_err().to_string().contains("disk limit"));
    }
}
