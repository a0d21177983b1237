//! `septum run`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use septum_policy::Mode;
use septum_run::{Run, Setup};

use crate::options::RunOptions;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// The command and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: RunOptions,
}

impl From<Vec<OsString>> for Args {
    fn from(command: Vec<OsString>) -> Self {
        Self { command, options: RunOptions::default() }
    }
}

pub fn run(Args { command, options }: Args) -> anyhow::Result<ExitCode> {
    let run = Run::begin(Setup { command, ..options.setup() }, &|text| report::remark(text))?;
    let attended =
        io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
    if attended {
        let (id, fingerprint) = (run.dir().id(), run.dir().meta().fingerprint.unwrap_or_default());
        report::remark(format_args!("run {id}, {}, fingerprint {fingerprint}", run.mode()));
    }
    let status = run.attach(run.command()).map(|exit| {
        exit.remark.inspect(|remark| report::remark(remark));
        exit.status
    });
    // An agent's last words are a command that resumes its session, and runs outside any box.
    if attended && run.mode() != Mode::Discard && !run.policy().state.keep.is_empty() {
        let profile = run.policy().agent.profile.as_ref().map(|name| format!(" --profile {name}"));
        report::remark(format_args!(
            "to resume a session, put `septum run{} --` before the agent's command",
            profile.unwrap_or_default()
        ));
    }
    let store = run.dir().store().clone();
    super::conclude(&store, &run.finish(status)?)
}
