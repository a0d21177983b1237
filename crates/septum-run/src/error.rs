//! What can keep a run from starting or ending properly.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {operation} {}", path.display())]
    Path { operation: &'static str, path: PathBuf, source: io::Error },
    #[error("cannot {operation}")]
    Io { operation: &'static str, source: io::Error },
    /// A request that cannot be met, in words for a person, with the way forward.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Jail(#[from] septum_jail::Error),
    #[error(transparent)]
    Project(#[from] septum_project::Error),
    #[error(transparent)]
    Changes(#[from] septum_changes::Error),
    #[error(transparent)]
    Audit(#[from] septum_audit::Error),
    #[error(transparent)]
    Authority(#[from] crate::authority::Error),
    #[error(transparent)]
    Config(#[from] crate::config::Error),
    #[error(transparent)]
    Network(#[from] crate::network::Error),
    #[error(transparent)]
    Review(#[from] crate::review::Error),
    #[error(transparent)]
    Store(#[from] crate::store::Error),
}

impl Error {
    /// The message with all its causes, for another process or a record.
    pub fn chain(&self) -> String {
        septum_policy::text::with_causes(self)
    }
}

/// Names the operation that an I/O error belongs to.
pub(crate) trait At<T> {
    fn at(self, operation: &'static str, path: &Path) -> Result<T>;
    fn during(self, operation: &'static str) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, operation: &'static str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::Path { operation, path: path.to_owned(), source: error.into() })
    }

    fn during(self, operation: &'static str) -> Result<T> {
        self.map_err(|error| Error::Io { operation, source: error.into() })
    }
}
