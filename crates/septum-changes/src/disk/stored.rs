//! The files in which the stage keeps its own records.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    data: T,
}

/// Whether a record has to outlast a power cut.
#[derive(Clone, Copy, PartialEq)]
pub enum Sync {
    Yes,
    No,
}

/// `None` if there is no such file.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.on("read", path)?,
    };
    let found = match serde_json::from_slice::<Versioned<T>>(&bytes) {
        Ok(Versioned { version: VERSION, data }) => return Ok(Some(data)),
        Ok(other) => other.version,
        Err(error) => match serde_json::from_slice::<Versioned<IgnoredAny>>(&bytes) {
            Ok(other) if other.version != VERSION => other.version,
            _ => return Err(error).on("read", path),
        },
    };
    Err(Error::Version { path: path.to_owned(), found })
}

/// A record that is written, and not yet in its place.
pub struct Draft {
    pub file: File,
    path: PathBuf,
}

impl Draft {
    pub fn new(path: &Path, data: &impl Serialize) -> Result<Self> {
        let bytes = serde_json::to_vec(&Versioned { version: VERSION, data }).on("write", path)?;
        let file = File::create(path.with_extension("draft")).on("write", path)?;
        let draft = Self { file, path: path.to_owned() };
        (&draft.file).write_all(&bytes).on("write", path).map(|()| draft)
    }

    pub fn publish(self) -> Result<()> {
        fs::rename(self.path.with_extension("draft"), &self.path).on("write", &self.path)
    }
}

/// Replaces a record in one step.
pub fn save(path: &Path, data: &impl Serialize, sync: Sync) -> Result<()> {
    let draft = Draft::new(path, data)?;
    if sync == Sync::Yes {
        draft.file.sync_data().on("sync", path)?;
    }
    draft.publish()
}

/// Syncs files side by side, so that they share one wait for the disk.
pub fn sync_together<'a>(files: impl IntoIterator<Item = &'a File>) -> io::Result<()> {
    std::thread::scope(|scope| {
        let start = |file: &'a File| {
            (file, std::thread::Builder::new().spawn_scoped(scope, || file.sync_data()))
        };
        let started: Vec<_> = files.into_iter().map(start).collect();
        started.into_iter().try_for_each(|(file, thread)| {
            thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(|| file.sync_data())
        })
    })
}

pub fn sync_dir(path: &Path) -> Result<()> {
    File::open(path).and_then(|dir| dir.sync_all()).on("sync", path)
}

/// Many small contents in one file, which costs far less than a file for each.
pub struct Pack(pub PathBuf);

/// An offset and a length in a [`Pack`].
pub type Span = (u64, u64);

impl Pack {
    /// Adds the contents in one write, and returns where each went.
    pub fn add(&self, contents: &[Vec<u8>]) -> Result<Vec<Span>> {
        if contents.is_empty() {
            return Ok(Vec::new());
        }
        let file = OpenOptions::new().append(true).create(true).open(&self.0);
        let mut file = file.on("open", &self.0)?;
        let mut end = file.metadata().on("examine", &self.0)?.len();
        file.write_all(&contents.concat()).on("write", &self.0)?;
        let place = |bytes: &Vec<u8>| {
            end += bytes.len() as u64;
            (end - bytes.len() as u64, bytes.len() as u64)
        };
        Ok(contents.iter().map(place).collect())
    }

    /// A pack is never synced, so after a power cut a span may be gone.
    pub fn get(&self, (offset, length): Span) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        File::open(&self.0).ok()?.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }
}
