//! Why a record could not be written or read.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

/// An action whose record fails with any of these must not happen.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {operation} {}", path.display())]
    Io { operation: &'static str, path: PathBuf, source: io::Error },
    #[error("the audit log {} reached its bound of {limit} bytes", path.display())]
    Full { path: PathBuf, limit: u64 },
    #[error("the audit log {} was {how} during the run", path.display())]
    Broken { path: PathBuf, how: &'static str },
    #[error("{} has format version {found}, which this Septum does not know", path.display())]
    Version { path: PathBuf, found: u64 },
    #[error("{origin} is not a Septum audit key: expected `{label}` and 64 hexadecimal digits")]
    Key { origin: String, label: &'static str },
    #[error("witness {witness}: {cause}")]
    Witness { witness: String, cause: String },
}

/// Adds the operation and the path to an I/O error.
pub(crate) trait During<T> {
    fn during(self, operation: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for std::result::Result<T, E> {
    fn during(self, operation: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { operation, path: path.to_owned(), source: cause.into() })
    }
}
