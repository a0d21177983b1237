//! The policy of a run, from its layers on disk.

mod finish;
mod read;
mod trust;

use std::path::{Path, PathBuf};
use std::{env, io};

use septum_policy::{FileError, Policy};

use crate::store::Store;
pub use trust::{PROJECT_FILE, ProjectFile};

/// Where the layers come from.
pub struct Sources<'a> {
    /// The last layer. Its relative paths start at the current directory.
    pub flags: Policy,
    /// `--policy`.
    pub file: Option<&'a Path>,
    /// The project's real path.
    pub project: &'a Path,
    pub home: &'a Path,
    /// The command, whose name chooses an agent's profile. Empty for `start` and `mcp`.
    pub command: &'a [String],
}

pub struct Loaded {
    /// Its paths are absolute, and those of `files.write` are real.
    pub policy: Policy,
    /// For standard error, already escaped.
    pub remarks: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {operation} {}", path.display())]
    Io { operation: &'static str, path: PathBuf, source: io::Error },
    #[error("{}", path.display())]
    Syntax { path: PathBuf, source: FileError },
    #[error("{} {fault}", path.display())]
    Unfit { path: PathBuf, fault: &'static str },
    #[error(transparent)]
    Store(#[from] crate::store::Error),
}

/// Merges the user's file, the project's, `--policy` and the flags. With no file, this costs two
/// failed opens.
pub fn load(sources: Sources, store: &Store) -> Result<Loaded, Error> {
    let Sources { mut flags, file, project, home, command: _ } = sources;
    let (mut policy, mut remarks) = (Policy::default(), Vec::new());
    let mut files = Vec::new();

    let user_file = user_file(home);
    if let Some(layer) = read::layer_if_present(&user_file, home)? {
        policy.merge(layer);
        files.push(user_file);
    }

    let file = file.map(absolute).transpose()?;
    let given_as_flag =
        |own: &Path| file.as_ref().is_some_and(|f| read::real(f) == read::real(own));
    if !given_as_flag(&project.join(PROJECT_FILE))
        && let Some(own) = ProjectFile::read(project, home)?
    {
        if own.is_trusted(store)? {
            policy.merge(own.layer);
        } else if let left_out @ [_, ..] = policy.narrow(own.layer).as_slice() {
            remarks.push(format!(
                "{PROJECT_FILE} is not trusted, so it can only restrict. Left out: {}. Read it, then run `septum trust`.",
                left_out.join(", ")
            ));
        }
    }

    if let Some(file) = file {
        policy.merge(read::layer(&file, home)?);
        files.push(file);
    }

    if flags.paths_mut().next().is_some() {
        flags.anchor(&absolute(Path::new("."))?, home);
        read::load_rego(&mut flags, None)?;
    }
    policy.merge(flags);

    finish::finish(&mut policy, project, files, &mut remarks);
    Ok(Loaded { policy, remarks })
}

/// `$XDG_CONFIG_HOME/septum/config.toml`.
pub fn user_file(home: &Path) -> PathBuf {
    let base = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    base.unwrap_or_else(|| home.join(".config")).join("septum/config.toml")
}

fn absolute(path: &Path) -> Result<PathBuf, Error> {
    std::path::absolute(path).map_err(Error::io("find", path))
}

impl Error {
    fn io<E: Into<io::Error>>(operation: &'static str, path: &Path) -> impl FnOnce(E) -> Self {
        move |cause| Self::Io { operation, path: path.to_owned(), source: cause.into() }
    }

    fn is_absent(&self) -> bool {
        use io::ErrorKind::{NotADirectory, NotFound};
        matches!(self, Self::Io { source, .. } if matches!(source.kind(), NotFound | NotADirectory))
    }
}
