//! Talking to a run's supervisor: from another process over its socket, or from its own.

mod client;
pub(crate) mod protocol;

use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

pub use client::{Child, Client, Output};
pub use protocol::{Event, Exit, Launch, Network, Prompt};

/// In the run's directory, which only its owner can enter and no box can see.
pub(crate) const SOCKET: &str = "control";

/// Calls `use_it` with a name for the socket that fits a socket address, however deep the state
/// directory lies.
pub(crate) fn with_address<T>(
    run: &Path,
    use_it: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let direct = run.join(SOCKET);
    if direct.as_os_str().len() < 108 {
        return use_it(direct);
    }
    let directory = std::fs::File::open(run)?;
    use_it(format!("/proc/self/fd/{}/{SOCKET}", directory.as_raw_fd()).into())
}
