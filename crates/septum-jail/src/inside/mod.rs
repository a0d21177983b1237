//! The code that runs in the box's namespaces.

mod alter;
mod freezer;
pub(crate) mod init;
mod launch;
mod mounts;
mod network;
mod rename;
mod root;
mod shepherd;
pub(crate) mod walls;
