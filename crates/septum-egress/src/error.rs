//! Why the network could not be set up, and why one connection or request went no further.

use std::{io, path::PathBuf};

use septum_policy::Denied;

/// A failed step of set-up.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("secret {name}: {reason}")]
    Secret { name: String, reason: String },
    #[error("cannot publish port {port} on the host's localhost")]
    Publish { port: u16, source: io::Error },
    #[error("cannot pass the socket {}", path.display())]
    Socket { path: PathBuf, source: io::Error },
    #[error("cannot make the run's certificate authority")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot write the certificates that the box is to trust")]
    Stores(#[source] io::Error),
    #[error("cannot serve the box's network")]
    Serve(#[from] io::Error),
}

/// The end of a connection or request.
#[derive(Debug)]
pub(crate) enum Stop {
    /// Already in the audit log.
    Denied(Denied),
    Failed(io::Error),
}

impl From<Denied> for Stop {
    fn from(denied: Denied) -> Self {
        Self::Denied(denied)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<hyper::Error> for Stop {
    fn from(error: hyper::Error) -> Self {
        Self::Failed(io::Error::other(error))
    }
}
