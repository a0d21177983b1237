//! What can go wrong with the state directory.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {operation} {}", path.display())]
    Io { operation: &'static str, path: PathBuf, source: io::Error },
    #[error(transparent)]
    Audit(#[from] septum_audit::Error),
    #[error("there is no home directory to keep state in; set SEPTUM_HOME")]
    NoHome,
    #[error("cannot create {} (SEPTUM_HOME can name another place for the state)", root.display())]
    NoPlace { root: PathBuf, source: io::Error },
    #[error("the state in {} belongs to user {owner}; be that user, or set SEPTUM_HOME", root.display())]
    Foreign { root: PathBuf, owner: u32 },
    #[error("{} has format version {found}, which this Septum does not know", path.display())]
    Version { path: PathBuf, found: u64 },
    #[error("{0:?} cannot name a run: use 1 to 100 printable characters, not starting with `-`")]
    Name(String),
    #[error("the live run {id} is named {name:?}; choose another name, or `septum stop {id}`")]
    Taken { name: String, id: String },
    #[error("no run has the id, name or prefix {0:?}; `septum ls` lists them")]
    Unknown(String),
    #[error("{word:?} fits several runs ({}); give the id", ids.join(", "))]
    Ambiguous { word: String, ids: Vec<String> },
    #[error("nothing has run in {} yet; `septum ls` lists the runs of other projects", .0.display())]
    NoRuns(PathBuf),
    #[error("run {0} has been removed")]
    Gone(String),
    #[error(
        "the latest run, {0}, overlapped another in this project; name the one you mean (`septum ls`)"
    )]
    Overlapped(String),
    #[error("run {0} has not ended")]
    Live(String),
}

/// Adds the operation and the path to an I/O error.
pub(super) trait During<T> {
    fn during(self, operation: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for std::result::Result<T, E> {
    fn during(self, operation: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { operation, path: path.to_owned(), source: cause.into() })
    }
}

/// Turns "no such file" into `None`: runs end and are removed while others look at them.
pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Passes over a run that may not be read, so that it does not stand in the way of the others.
pub(super) fn if_readable<T>(result: Result<Option<T>>) -> Result<Option<T>> {
    match result {
        Err(Error::Io { source, .. }) if source.kind() == io::ErrorKind::PermissionDenied => {
            Ok(None)
        }
        other => other,
    }
}
