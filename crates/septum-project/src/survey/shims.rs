//! The layer that lies over the real tree in a staged box.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::Stat;

use super::Survey;
use crate::error::Result;
use crate::files::stat;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shim {
    /// Relative to the tree.
    pub path: PathBuf,
    pub kind: ShimKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ShimKind {
    /// An overlay takes a directory's mode and time from its topmost layer, so these are the real ones.
    Dir {
        mode: u32,
        mtime: SystemTime,
    },
    File {
        bytes: Vec<u8>,
        mode: u32,
        mtime: SystemTime,
    },
    /// A whiteout.
    Hidden,
}

impl Survey {
    /// The entries of the layer, parents first. The root is not among them.
    pub fn shims(&self) -> Result<Vec<Shim>> {
        let real = |rel: &Path| {
            stat(&self.root.join(rel))
                .map(|stat| stat.as_ref().map_or((0o700, SystemTime::UNIX_EPOCH), mode_and_time))
        };
        let mut shims: BTreeMap<&Path, _> =
            self.hidden.iter().map(|path| (&**path, ShimKind::Hidden)).collect();
        for secret in &self.secrets {
            shims.insert(
                &secret.path,
                ShimKind::File {
                    bytes: secret.shown.clone(),
                    mode: secret.mode,
                    mtime: real(&secret.path)?.1,
                },
            );
        }
        for path in self.hidden.iter().chain(self.secrets.iter().map(|secret| &secret.path)) {
            for dir in path.ancestors().skip(1).filter(|dir| dir.parent().is_some()) {
                if shims.contains_key(dir) {
                    break;
                }
                let (mode, mtime) = real(dir)?;
                shims.insert(dir, ShimKind::Dir { mode, mtime });
            }
        }
        Ok(shims.into_iter().map(|(path, kind)| Shim { path: path.to_owned(), kind }).collect())
    }
}

fn mode_and_time(stat: &Stat) -> (u32, SystemTime) {
    let since_epoch = Duration::new(stat.st_mtime.max(0).unsigned_abs(), stat.st_mtime_nsec as u32);
    (stat.st_mode & 0o7777, SystemTime::UNIX_EPOCH + since_epoch)
}
