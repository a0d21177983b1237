//! The system call filter.

mod program;
mod rules;

pub(crate) use program::Program;
pub(crate) use rules::{TRIPWIRES, UNWATCHED, refusal};
