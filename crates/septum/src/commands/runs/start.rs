//! `septum start`, and the supervisor that it leaves behind.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::{Command, ExitCode, Stdio};

use anyhow::Context;
use rustix::stdio::{dup2_stderr, dup2_stdout};
use septum_run::store::Store;
use septum_run::{Run, Setup};

use crate::options::RunOptions;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: RunOptions,
}

#[derive(clap::Args)]
pub struct SuperviseArgs {
    #[arg(long)]
    until_input_ends: bool,
    #[command(flatten)]
    start: Args,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    // A caller that waits for one of its pipes to close must not wait for the run.
    septum_jail::keep_descriptors_private()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("supervise").args(std::env::args_os().skip(2));
    let mut supervisor = (command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn())
        .context("cannot start the run's supervisor")?;
    let mut id = String::new();
    supervisor.stdout.take().map(|mut ready| ready.read_to_string(&mut id)).transpose()?;
    if id.is_empty() {
        let status = supervisor.wait()?;
        let status =
            status.code().with_context(|| format!("the supervisor ended with {status}"))?;
        return Ok(ExitCode::from(status as u8));
    }
    match args.json {
        true => report::json(&Store::open()?.get(id.trim_end())?.meta().listing())?,
        false => io::stdout().write_all(id.as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints the run's id and closes its output once the box is ready.
pub fn supervise(args: &SuperviseArgs) -> anyhow::Result<ExitCode> {
    let setup = Setup { stays_up: true, ..args.start.options.setup() };
    let run = Run::begin(setup, &|text| report::remark(text))?;
    let detach = || -> io::Result<()> {
        // The library's supervisor leads a group already, and so cannot start a session.
        let _ = rustix::process::setsid();
        writeln!(io::stdout(), "{}", run.dir().id())?;
        let null = File::options().write(true).open("/dev/null")?;
        Ok(dup2_stderr(&null).and_then(|()| dup2_stdout(&null))?)
    };
    let lifeline = args.until_input_ends.then(|| io::stdin().as_fd().try_clone_to_owned());
    let stayed = (detach().and_then(|()| lifeline.transpose()))
        .map_err(|source| septum_run::Error::Io { operation: "leave the caller", source })
        .and_then(|lifeline| lifeline.map_or(Ok(()), |input| run.end_with(input.into())))
        .map(|()| run.wait());
    Ok(run.finish(stayed.map(|()| 0))?.status.into())
}
