//! `septum mcp`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Context;
use septum_mcp::{Error, Session};
use septum_run::{Run, Setup};

use crate::commands::runs::conclude;
use crate::options::RunOptions;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// Offer the tools of another MCP server, which runs in the box, in place of Septum's own
    #[arg(long, requires = "server")]
    wrap: bool,
    /// With --wrap: that server's command and arguments
    #[arg(value_name = "SERVER", last = true, requires = "wrap")]
    server: Vec<String>,
    #[command(flatten)]
    options: RunOptions,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let setup = Setup { stays_up: true, ..args.options.setup() };
    let run = Run::begin(setup, &|text| report::remark(text))?;
    let store = run.dir().store().clone();
    if io::stdin().is_terminal() {
        report::remark("waiting for an MCP client on standard input; Ctrl-D ends the run");
    }
    let (run, served) = match Session::new(run, args.wrap.then_some(&args.server)) {
        Ok(session) => septum_mcp::serve(session),
        Err(failed) => {
            // A wrapped server may have run, and been denied something.
            if !args.wrap {
                let _ = failed.0.dir().note_failed_start();
            }
            (Some(failed.0), Err(failed.1))
        }
    };
    // Work that was done passes the gate, however the client left.
    let status = match served {
        Ok(()) => 0,
        Err(error) => {
            let own = if let Error::Wrapped { status, .. } = error { status } else { None };
            report::failure(&error.into());
            own.filter(|status| *status != 0).unwrap_or(125)
        }
    };
    conclude(&store, &run.context("the run was lost")?.finish(Ok(status))?)
}
