//! `septum audit export`

use std::io::Write;
use std::process::ExitCode;

use septum_audit::{Anchors, Lines, Log, Otlp, Record};
use septum_run::store::{RunDir, Store, current_project};

#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique prefix or a name [default: every run, oldest first]
    run: Option<String>,
    /// The form of the output
    #[arg(long, value_enum, default_value_t = Format::Jsonl)]
    format: Format,
    /// The same as the default: both forms are JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// The records as they are stored, which `audit verify --file` takes
    Jsonl,
    /// OpenTelemetry logs in JSON, a batch on each line
    Otlp,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let store = Store::open()?;
    let runs = match &args.run {
        Some(word) => vec![store.resolve(Some(word), &current_project()?)?],
        None => store.list()?,
    };
    let (ledger, none) = (store.ledger()?, Anchors::default());
    let known = ledger.read()?.runs;
    let (mut out, mut status) = (super::plain_output(), ExitCode::SUCCESS);
    for run in runs.iter().rev() {
        let (id, path) = (run.id(), run.log_path());
        let anchors = known.get(id);
        if !path.exists() {
            if anchors.is_some() {
                crate::report::remark(format_args!("the log of run {id} was deleted"));
                status = ExitCode::FAILURE;
            }
            continue;
        }
        let log = Log::reopen_anchored(&path, id, ledger, anchors.unwrap_or(&none))?;
        log.append(&RunDir::read_event(id, "export"))?;
        match copy(Lines::open(&path)?, args.format, &mut out)? {
            0 => {}
            damaged => status = super::status_after(damaged, id),
        }
    }
    out.flush()?;
    Ok(status)
}

/// Counts the lines that are no records.
fn copy(mut lines: Lines, format: Format, out: &mut impl Write) -> anyhow::Result<u64> {
    let mut damaged = 0;
    match format {
        Format::Jsonl => {
            while let Some(line) = lines.next_line()? {
                // A damaged line is evidence, so it goes along, made harmless.
                if super::is_printable(line) {
                    out.write_all(line)?;
                } else {
                    damaged += 1;
                    write!(out, "{}", line.escape_ascii())?;
                }
                out.write_all(b"\n")?;
            }
        }
        Format::Otlp => {
            let mut otlp = Otlp::new(out);
            while let Some(line) = lines.next_line()? {
                match Record::parse(line) {
                    Ok(record) => otlp.add(&record, line)?,
                    Err(_) => damaged += 1,
                }
            }
            otlp.flush()?;
        }
    }
    Ok(damaged)
}
