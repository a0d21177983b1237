//! `septum gc`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use septum_policy::text::escape;
use septum_policy::{Invalid, Size, Span};
use septum_run::review::{Retention, count};
use septum_run::store::Store;

use crate::report::{self, remark};

#[derive(clap::Args)]
pub struct Args {
    /// Runs that ended longer ago than this can no longer be undone [default: 30d]
    #[arg(long, value_name = "TIME", value_parser = with_unit)]
    older_than: Option<Span>,
    /// Keep at most this much for undo, newest runs first [default: 5GiB]
    #[arg(long, value_name = "SIZE")]
    max_size: Option<Size>,
    /// Keep nothing for undo, whatever its age
    #[arg(long, conflicts_with = "older_than")]
    all: bool,
    /// Remove the audit logs of those runs too, not only of those older than 90 days
    #[arg(long)]
    logs: bool,
    /// Drop the held changes of those runs too
    #[arg(long)]
    held: bool,
    /// Answer a confirmation with yes
    #[arg(long, short)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let store = Store::open()?;
    septum_run::recover(&store, &|text| remark(text))?;
    if args.held && !super::confirm("Held changes will be lost for good. Go on?", args.yes)? {
        return Ok(ExitCode::FAILURE);
    }
    let default = Retention::default();
    let age =
        if args.all { Duration::ZERO } else { args.older_than.map_or(default.age, |span| span.0) };
    let (size, log_age) = (
        args.max_size.map_or(default.size, |size| size.0),
        if args.logs { age } else { default.log_age },
    );
    let swept = Retention { age, size, log_age, discarded: true, held: args.held }.sweep(&store)?;
    swept.failures.iter().for_each(|failure| remark(escape(failure)));
    if args.json {
        report::json(&swept)?;
    } else {
        let (changes, logs) =
            (count(swept.expired.len(), "run"), count(swept.removed.len(), "log"));
        let megabytes = swept.bytes as f64 / f64::from(1 << 20);
        writeln!(
            io::stdout(),
            "removed the kept files of {changes} ({megabytes:.1} MiB), and {logs}"
        )?;
        if !swept.held.is_empty() {
            remark(format_args!("spared for their held changes: {}", swept.held.join(", ")));
        }
    }
    Ok(if swept.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Elsewhere a bare number is seconds. Here it would be meant as days, and nothing would be left.
fn with_unit(text: &str) -> Result<Span, Invalid> {
    match text.trim().parse::<f64>() {
        Ok(_) => Err(Invalid::new("age", text, "give a unit, as in 7d or 12h")),
        Err(_) => text.parse(),
    }
}
