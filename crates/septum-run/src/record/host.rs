//! Tells the edits that were made on the host during a recording from the box's own.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::time::{ClockId, clock_gettime};
use septum_changes::Layer;

use super::format::Origin;

/// The two layers of a staged tree.
pub struct Layers {
    real: PathBuf,
    upper: PathBuf,
    began: (i64, i64),
}

impl Layers {
    /// `None` for a live tree, in which the two kinds of edit look the same.
    pub fn of(layer: Layer) -> Option<Self> {
        let now = clock_gettime(ClockId::Realtime);
        let (real, began) = (layer.tree.real.clone(), (now.tv_sec, now.tv_nsec));
        layer.work.map(|_| Self { real, upper: layer.upper, began })
    }

    /// Who changed `path`, which `existed` at the start or did not.
    pub fn origin(&self, path: &Path, existed: bool) -> Origin {
        let on_host = match self.real.join(path).symlink_metadata() {
            Ok(found) => (found.ctime(), found.ctime_nsec()) >= self.began,
            Err(error) => existed && error.kind() == ErrorKind::NotFound,
        };
        if !on_host {
            return Origin::Box;
        }
        // Beneath a directory that the box deleted, the error is another.
        match self.upper.join(path).symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Origin::Host,
            _ => Origin::Both,
        }
    }
}
