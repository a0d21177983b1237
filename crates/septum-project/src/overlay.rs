//! The host as it would be with a stage applied.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

use crate::error::{Context, Result};
use crate::files::{Files, Host, Kind, stat};

/// Upper directories laid over the trees that they belong to, read without mounting them.
#[derive(Clone, Debug)]
pub struct Overlay {
    layers: Vec<(PathBuf, PathBuf)>,
}

impl Overlay {
    /// Takes `(real, upper)` pairs. Paths outside them are read from the host.
    pub fn new(mut layers: Vec<(PathBuf, PathBuf)>) -> Self {
        layers.sort_by(|a, b| b.0.cmp(&a.0));
        Self { layers }
    }

    fn locate(&self, path: &Path) -> Result<Place> {
        let mut layers = self.layers.iter();
        let Some((rel, upper)) =
            layers.find_map(|(real, upper)| Some((path.strip_prefix(real).ok()?, upper)))
        else {
            return Ok(Place::Lower);
        };
        let mut upper = upper.clone();
        let mut merged = true;
        for name in rel {
            upper.push(name);
            match stat(&upper)? {
                None if merged => return Ok(Place::Lower),
                None => return Ok(Place::Nowhere),
                Some(entry) if is_whiteout(&entry) => return Ok(Place::Nowhere),
                Some(entry) => {
                    merged = merged && Kind::of(&entry) == Kind::Dir && !is_opaque(&upper)?
                }
            }
        }
        Ok(Place::Upper { path: upper, merged })
    }

    fn with<T>(
        &self,
        path: &Path,
        read: fn(&Host, &Path) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        match self.locate(path)? {
            Place::Nowhere => Ok(None),
            Place::Lower => read(&Host, path),
            Place::Upper { path, .. } => read(&Host, &path),
        }
    }
}

impl Files for Overlay {
    fn kind(&self, path: &Path) -> Result<Option<Kind>> {
        self.with(path, Host::kind)
    }

    fn open(&self, path: &Path) -> Result<Option<File>> {
        self.with(path, Host::open)
    }

    fn link(&self, path: &Path) -> Result<Option<PathBuf>> {
        self.with(path, Host::link)
    }

    fn list(&self, path: &Path) -> Result<Vec<OsString>> {
        let (upper, merged) = match self.locate(path)? {
            Place::Nowhere => return Ok(Vec::new()),
            Place::Lower => return Host.list(path),
            Place::Upper { path, merged } => (path, merged),
        };
        let lower = if merged { Host.list(path)? } else { Vec::new() };
        let mut names: std::collections::BTreeSet<_> = lower.into_iter().collect();
        for name in Host.list(&upper)? {
            if stat(&upper.join(&name))?.is_some_and(|entry| !is_whiteout(&entry)) {
                names.insert(name);
            } else {
                names.remove(&name);
            }
        }
        Ok(names.into_iter().collect())
    }
}

enum Place {
    Nowhere,
    Lower,
    /// `merged`: a directory through which the lower one shows.
    Upper {
        path: PathBuf,
        merged: bool,
    },
}

fn is_whiteout(entry: &Stat) -> bool {
    FileType::from_raw_mode(entry.st_mode) == FileType::CharacterDevice && entry.st_rdev == 0
}

fn is_opaque(dir: &Path) -> Result<bool> {
    let mut value = [0; 8];
    match rustix::fs::lgetxattr(dir, "user.overlay.opaque", &mut value) {
        Ok(length) => Ok(&value[..length] == b"y"),
        Err(Errno::NODATA | Errno::NOTSUP) => Ok(false),
        Err(error) => Err(error).at("inspect", dir),
    }
}
