//! A policy's Rego, evaluated in a process of its own.
//!
//! The rules may come from a repository, and their input from the workload. An interpreter's own
//! timer cannot stop one built-in that fills the memory, so the limits are the kernel's, and
//! neither a crash nor a hang can take the supervisor along.

mod engine;
mod process;

pub use engine::Engine;
pub use process::{Error, Evaluator, SUBCOMMAND, serve};
