//! `septum step`.

use std::io::{self, Write};
use std::process::ExitCode;

use septum_policy::text::{escape, escape_block};
use septum_run::review::count;

use super::closing;
use crate::report::{self, remark};

#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique prefix or a name [default: this project's latest run]
    run: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Exits with 1 if the step is not finished.
pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let step = crate::commands::runs::connect(args.run.as_deref())?.1.finish_step()?;
    let status = if step.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    if args.json {
        return report::json(&step).map(|()| status);
    }
    if let Some(check) = step.check.as_ref().filter(|check| check.status != 0) {
        write!(io::stderr(), "{}{}", escape_block(&check.stdout), escape_block(&check.stderr))?;
    }
    let name = step.step.map_or("the checkpoint".into(), |(number, goal)| {
        format!("step {number} ({})", escape(&goal))
    });
    closing::explain(&step.outcome);
    match step.refusal {
        Some(refusal) => remark(format_args!("{name} has not passed: {refusal}")),
        None => {
            let next =
                step.next.map(|goal| format!("; next: {}", escape(&goal))).unwrap_or_default();
            writeln!(
                io::stdout(),
                "{name} passed, {} applied{next}",
                count(step.outcome.applied, "change")
            )?;
        }
    }
    Ok(status)
}
