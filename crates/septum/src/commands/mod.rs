//! Every subcommand, in the order that `--help` lists them.

mod changes;
mod harness;
mod manuals;
mod policy;
mod records;
mod runs;
mod score;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Args as _, FromArgMatches};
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

/// `run -- CMD…` and `exec RUN -- CMD…`, for which building the parser would be a tenth of the work.
pub fn without_options(arguments: &[OsString]) -> Option<Command> {
    let (before, command) = arguments.split_at(arguments.iter().position(|word| word == "--")?);
    let command = command.get(1..).filter(|command| !command.is_empty())?.to_vec();
    Some(Command::Runs(match before {
        [_, verb] if verb == "run" => runs::Command::Run(command.into()),
        [_, verb, run] if verb == "exec" => {
            let run = run.to_str().filter(|run| !run.starts_with('-'))?;
            runs::Command::Exec((run.to_owned(), command).into())
        }
        _ => return None,
    }))
}

/// `run` with options, without building the other subcommands' parsers. The whole parser has the
/// words for help and for mistakes.
pub fn run_alone(arguments: &[OsString]) -> Option<Command> {
    let words =
        arguments.get(1..).filter(|words| words.first().is_some_and(|verb| verb == "run"))?;
    let matches =
        runs::RunArgs::augment_args(clap::Command::new("run")).try_get_matches_from(words);
    let args = runs::RunArgs::from_arg_matches_mut(&mut matches.ok()?).ok()?;
    Some(Command::Runs(runs::Command::Run(args)))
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
