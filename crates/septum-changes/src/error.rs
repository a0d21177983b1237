//! What can go wrong, with the operation, the path and the cause.

use std::io;
use std::path::{Path, PathBuf};

use septum_policy::text::{escape, shorten};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {operation} {}: {cause}", show(.path))]
    Io { operation: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} has format {found}, which this Septum cannot read", show(.path))]
    Version { path: PathBuf, found: u32 },
    /// Nothing was changed, because these paths hold edits that would have been overwritten.
    #[error("edited on the host since: {}", list(.0))]
    Edited(Vec<PathBuf>),
    /// Nothing was changed, because the host's edits to these paths cannot be merged with the run's.
    #[error("conflict with edits made on the host: {}", list(.0))]
    Conflict(Vec<PathBuf>),
    /// Nothing was changed, because what is written to these files next would have been lost.
    #[error("a program on the host has open for writing: {}", list(.0))]
    InUse(Vec<PathBuf>),
    /// Nothing was changed, because a rule forbids the changes to these paths.
    #[error("denied: {}: {}", list(.0), .1)]
    Denied(Vec<PathBuf>, String),
    #[error("the run has no such change at {}", show(.0))]
    NoSuchChange(PathBuf),
    #[error("the run is still going")]
    Running,
    #[error(transparent)]
    Project(#[from] septum_project::Error),
}

impl Error {
    pub(crate) fn is(&self, errno: rustix::io::Errno) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.raw_os_error() == Some(errno.raw_os_error()))
    }
}

/// Names the operation and the path of a failed system call.
pub(crate) trait Context<T> {
    fn on(self, operation: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn on(self, operation: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::Io {
            operation,
            path: path.as_ref().to_owned(),
            cause: cause.into(),
        })
    }
}

/// A path as one harmless line of modest length.
pub fn show(path: &Path) -> String {
    escape(&shorten(&path.to_string_lossy(), 400)).into_owned()
}

/// The first few of some paths, and how many more there are.
pub(crate) fn list(paths: &[PathBuf]) -> String {
    const NAMED: usize = 10;
    let named = paths.iter().take(NAMED).map(|path| show(path)).collect::<Vec<_>>().join(", ");
    match paths.len().saturating_sub(NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// "1 file", "2 files".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}
