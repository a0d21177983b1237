//! `septum replay`.

use std::io::{self, Write};
use std::process::ExitCode;

use septum_mcp::Session;
use septum_policy::PathPattern;
use septum_policy::text::escape;
use septum_run::record::{Difference, Noise, Replay, Verdict};
use septum_run::review::count;
use septum_run::store::{Store, current_project};

use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique prefix or a name [default: this project's latest run]
    run: Option<String>,
    /// Ignore what this regular expression matches in a line of output or of a changed file
    #[arg(long, value_name = "REGEX")]
    ignore: Vec<String>,
    /// Ignore changes to the files that match
    #[arg(long, value_name = "PATTERN")]
    ignore_path: Vec<PathPattern>,
    /// Also count durations, commit ids, git's own and ignored files, and requests that differ
    #[arg(long)]
    exact: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let noise = Noise::new(args.exact, &args.ignore, args.ignore_path.into_iter().collect())?;
    // A recording needs no project, so one that is named is found from anywhere.
    let project =
        current_project().or_else(|error| args.run.as_ref().map(|_| "/".into()).ok_or(error))?;
    let recorded = Store::open()?.resolve(args.run.as_deref(), &project)?;
    let (replay, run) = Replay::begin(&recorded, None)?;
    let (performed, run) = match replay.server() {
        None => (replay.perform(&run, &noise, None).map_err(Into::into), run),
        Some(wrap) => match Session::new(run, wrap) {
            Ok(session) => {
                let caller =
                    |tool: &str, arguments: &_, cancel| session.repeat(tool, arguments, cancel);
                (
                    replay.perform(session.run(), &noise, Some(&caller)).map_err(Into::into),
                    session.close(),
                )
            }
            Err(failed) => (Err(anyhow::Error::from(failed.1)), failed.0),
        },
    };
    run.stop();
    let verdict = performed.and_then(|verdict| Ok(replay.conclude(verdict, &noise)?));
    let ending = run.finish(Ok(0));
    let verdict = verdict?;
    ending?.remarks.iter().for_each(report::remark);
    if args.json {
        report::json(&verdict)?;
    } else {
        print(&verdict)?;
    }
    Ok(ExitCode::from(u8::from(!verdict.same)))
}

fn print(verdict: &Verdict) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let Verdict { run_id, steps, http_exchanges, difference, notes, .. } = verdict;
    if let Some(Difference { step, action, what, path, line, recorded, replayed }) = difference {
        match step.zip(action.as_ref()) {
            Some((step, action)) => {
                writeln!(out, "different at step {step} of {steps}: {}", escape(action))?
            }
            None => writeln!(out, "different at the end, after {}", count(*steps, "step"))?,
        }
        let path = path.iter().map(|path| format!(" to {}", escape(path))).collect::<String>();
        let line = line.iter().map(|line| format!(", line {line}")).collect::<String>();
        writeln!(out, "  {what}{path}{line}")?;
        writeln!(out, "    recorded: {}\n    replayed: {}", escape(recorded), escape(replayed))?;
    } else {
        let (steps, exchanges) = (count(*steps, "step"), count(*http_exchanges, "HTTP exchange"));
        writeln!(out, "same: run {run_id}, {steps}, {exchanges}")?;
    }
    notes.iter().try_for_each(|note| writeln!(out, "  note: {}", escape(note)))
}
