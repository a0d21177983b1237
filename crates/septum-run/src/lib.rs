//! The supervisor of one run, and the library API.
//!
//! [`Sandbox`] is the way in: it starts a run that stays up, as `septum start` does, and runs
//! commands in it.
//!
//! ```no_run
//! use septum_run::{Launch, Sandbox};
//!
//! let sandbox = Sandbox::builder("my-project").options(["--memory", "2GiB"]).start()?;
//! let tests = sandbox.output(Launch::new(["cargo", "test"]))?;
//! println!("{}", String::from_utf8_lossy(&tests.stdout));
//! let ending = sandbox.stop()?;
//! assert!(!ending.outcome.has_held());
//! # Ok::<(), septum_run::Error>(())
//! ```
//!
//! The stable API is what this page lists, and [`authority`]. The hidden modules serve the `septum`
//! binary, and change with it.

pub mod authority;
mod blueprint;
#[doc(hidden)]
pub mod config;
mod control;
mod error;
#[doc(hidden)]
pub mod fingerprint;
mod limits;
mod live;
#[doc(hidden)]
pub mod network;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod review;
mod sandbox;
mod scratch;
mod spread;
#[doc(hidden)]
pub mod store;
mod supervisor;
#[doc(hidden)]
pub mod terminal;
mod umask;

pub use control::{Child, Client, Event, Exit, Launch, Network, Output, Prompt};
pub use error::{Error, Result};
pub use limits::{Limit, Usage};
pub use sandbox::{Builder, Sandbox};
pub use septum_changes::Outcome;
pub use septum_jail::Stdio;
#[doc(hidden)]
pub use spread::spread;
pub use supervisor::{Check, Ending, StepReport};
#[doc(hidden)]
pub use supervisor::{Run, Setup, recover};
#[doc(hidden)]
pub use umask::set_umask_aside;
