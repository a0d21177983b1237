//! Every subcommand, in the order that `--help` lists them.

mod changes;
mod harness;
mod manuals;
mod policy;
mod records;
mod runs;
mod score;

use std::process::ExitCode;

pub use score::respell;
use septum_run::store::Store;

use crate::report;

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "one value is made, once")]
pub enum Command {
    #[command(flatten)]
    Runs(runs::Command),
    #[command(flatten)]
    Changes(changes::Command),
    #[command(flatten)]
    Records(records::Command),
    #[command(flatten)]
    Policy(policy::Command),
    #[command(flatten)]
    Harness(harness::Command),
    #[command(flatten)]
    Score(score::Command),
    #[command(flatten)]
    Manuals(manuals::Command),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if matches!(self, Self::Changes(_)) {
            septum_run::recover(&Store::open()?, &|text| report::remark(text))?;
        }
        match self {
            Self::Runs(command) => command.run(),
            Self::Changes(command) => command.run(),
            Self::Records(command) => command.run(),
            Self::Policy(command) => command.run(),
            Self::Harness(command) => command.run(),
            Self::Score(command) => command.run(),
            Self::Manuals(command) => command.run(),
        }
    }
}
