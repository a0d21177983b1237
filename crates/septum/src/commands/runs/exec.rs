//! `septum exec`.

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use septum_policy::{NetRule, Span};
use septum_run::terminal::{self, Attachment};
use septum_run::{Launch, Network};

use crate::report;

/// They describe the terminal, which need not be the one that started the run.
const TERMINAL: [&str; 2] = ["TERM", "COLORTERM"];

#[derive(clap::Args, Default)]
pub struct Args {
    /// An id, a unique prefix or a name [default: this project's latest live run]
    run: Option<String>,
    #[arg(value_name = "CMD", hide = true, value_parser = misplaced)]
    misplaced: Option<String>,
    /// Allow this command, and no other in the run, to reach [METHOD,… ]HOST[:PORT][/PATH]
    #[arg(long, value_name = "RULE")]
    allow_net: Vec<NetRule>,
    /// Kill the command after this long, such as 5m; the run goes on
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// The command and its arguments
    #[arg(value_name = "CMD", required = true, last = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl From<(String, Vec<OsString>)> for Args {
    fn from((run, command): (String, Vec<OsString>)) -> Self {
        Self { run: Some(run), command, ..Self::default() }
    }
}

fn misplaced(_: &str) -> Result<String, &'static str> {
    Err("put `--` before the command: septum exec [RUN] -- CMD…")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (run, client) = super::connect(args.run.as_deref())?;
    let launch = Launch {
        argv: args.command,
        cwd: env::current_dir()
            .ok()
            .filter(|cwd| cwd.starts_with(run.meta().project))
            .map(Into::into),
        env: TERMINAL.iter().filter_map(|name| Some((name.into(), env::var_os(name)?))).collect(),
        network: match args.allow_net {
            rules if rules.is_empty() => Network::Shared,
            rules => Network::Own { rules, inherit: true },
        },
        timeout: args.timeout.map(|span| span.0),
    };
    let attachment = Attachment { signals: &terminal::catch_signals()?, on_suspend: None };
    let exit = terminal::attach(client, launch, attachment)?;
    exit.remark.inspect(|remark| report::remark(remark));
    Ok(exit.status.into())
}
