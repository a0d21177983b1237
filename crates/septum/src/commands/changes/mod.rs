//! Commands about a run's changes.

mod closing;

use std::process::ExitCode;

#[allow(unused_imports)]
pub use closing::conclude;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {}
    }
}
