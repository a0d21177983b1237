//! `septum log`

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anstyle::Style;
use jiff::tz::TimeZone;
use septum_audit::{Decision, Lines, Record};
use septum_policy::text::escape;
use septum_run::store::RunDir;

#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique prefix or a name [default: this project's latest run]
    run: Option<String>,
    /// Keep showing new records until the run ends
    #[arg(short, long)]
    follow: bool,
    /// Print the records as they are stored, one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let run = super::open_for_reading(args.run.as_deref(), "log")?;
    let damaged = if args.json {
        show(&run, args.follow, super::plain_output(), |out, _, line| {
            out.write_all(line).and_then(|()| out.write_all(b"\n"))
        })
    } else {
        let zone = TimeZone::system();
        show(&run, args.follow, super::output(), |out, record, _| describe(out, record, &zone))
    };
    Ok(super::status_after(damaged?, run.id()))
}

/// Prints each record, and counts the lines that are none.
fn show<W: Write>(
    run: &RunDir,
    follow: bool,
    mut out: W,
    print: impl Fn(&mut W, &Record, &[u8]) -> io::Result<()>,
) -> anyhow::Result<u64> {
    let (mut lines, mut damaged) = (Lines::open(&run.log_path())?, 0);
    loop {
        // Asked before reading, so that the last records of a run that ends now are not missed.
        let more_to_come = follow && run.store().get(run.id())?.state().is_live();
        while let Some(line) = lines.next_line()? {
            match Record::parse(line) {
                Ok(record) if super::is_printable(line) => print(&mut out, &record, line)?,
                _ => damaged += 1,
            }
        }
        out.flush()?;
        if !more_to_come {
            return Ok(damaged);
        }
        std::thread::sleep(Duration::from_millis(50));
        // What a killed writer left of a line is replaced by the next writer.
        lines.seek(lines.offset())?;
    }
}

fn describe(out: &mut impl Write, record: &Record, zone: &TimeZone) -> io::Result<()> {
    let (dim, style) = (Style::new().dimmed(), super::style_of(record.decision));
    write!(
        out,
        "{dim}{:>5} {:.3}{dim:#} {style}{:5}{style:#} {:17} {}",
        record.seq,
        zone.to_datetime(record.timestamp).time(),
        record.decision.map_or("", Decision::as_str),
        escape(record.topic()),
        escape(&record.summary()),
    )?;
    if let Some(rule) = record.rule.as_ref().filter(|_| record.decision != Some(Decision::Allow)) {
        write!(out, " {dim}({}){dim:#}", escape(rule))?;
    }
    writeln!(out)
}
