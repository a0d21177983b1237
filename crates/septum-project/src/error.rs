use std::io;
use std::path::{Path, PathBuf};

use septum_policy::text::escape;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {operation} {}", shown(path))]
    Io { operation: &'static str, path: PathBuf, source: io::Error },
    #[error(
        "{} cannot be a project, since it contains the home directory; change to a project's directory",
        shown(path)
    )]
    NotAProject { path: PathBuf },
    #[error("{} is larger than {limit} bytes", shown(path))]
    TooLarge { path: PathBuf, limit: u64 },
    #[error("{} is not a valid {what}", shown(path))]
    Malformed { what: &'static str, path: PathBuf },
    #[error(
        "{} has format version {found}, which this Septum does not know; upgrade Septum",
        shown(path)
    )]
    Version { path: PathBuf, found: u32 },
}

/// Adds the operation and the path to an I/O error.
pub(crate) trait Context<T> {
    fn at(self, operation: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn at(self, operation: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { operation, path: path.to_owned(), source: source.into() })
    }
}

pub(crate) fn malformed(what: &'static str, path: &Path) -> Error {
    Error::Malformed { what, path: path.to_owned() }
}

/// A path as it may appear in a message.
pub(crate) fn shown(path: &Path) -> String {
    escape(&path.to_string_lossy()).into_owned()
}
