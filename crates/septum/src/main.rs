//! The command line: parse, call, print.

mod commands;
mod options;
mod report;

use std::process::ExitCode;

use clap::Parser;

/// A sandbox and harness for AI coding agents: nothing a command does is final until policy agrees.
#[derive(Parser)]
#[command(name = "septum", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    septum_run::set_umask_aside();
    let arguments = commands::respell(std::env::args_os());
    let parse = || Cli::try_parse_from(&arguments).map(|cli| cli.command);
    let quick = commands::without_options(&arguments).or_else(|| commands::run_alone(&arguments));
    match quick.map_or_else(parse, Ok) {
        Ok(command) => command.run().unwrap_or_else(|error| report::failure(&error)),
        Err(error) => report::usage(&error),
    }
}
