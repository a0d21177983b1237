//! Commands that read what runs recorded.

mod export;
mod log;
mod ls;
mod ui;
mod verify;
mod why;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use septum_audit::Decision;
use septum_run::store::{RunDir, Store, current_project};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List runs, newest first
    Ls(ls::Args),
    /// Show a run's audit records
    Log(log::Args),
    /// Explain each denial of a run, and what would allow it
    Why(why::Args),
    /// Prove or export audit logs
    #[command(subcommand)]
    Audit(Audit),
    /// Watch and steer runs from a browser on this machine
    Ui(ui::Args),
}

#[derive(clap::Subcommand)]
pub enum Audit {
    /// Check that a log is as it was written; exit 1 and name the first bad record if not
    Verify(verify::Args),
    /// Write logs to standard output, as JSON Lines or OTLP
    Export(export::Args),
    /// Print the public key, with which logs can be verified elsewhere
    Key {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Ls(args) => ls::run(&args),
            Self::Log(args) => log::run(&args),
            Self::Why(args) => why::run(&args),
            Self::Ui(args) => ui::run(&args),
            Self::Audit(Audit::Verify(args)) => verify::run(&args),
            Self::Audit(Audit::Export(args)) => export::run(&args),
            Self::Audit(Audit::Key { json }) => {
                let key = Store::open()?.ledger()?.key().public().to_string();
                match json {
                    true => crate::report::json(&serde_json::json!({ "key": key }))?,
                    false => writeln!(io::stdout(), "{key}")?,
                }
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

/// The state directory, with runs whose supervisor died cleared up.
fn current_store() -> anyhow::Result<Store> {
    let store = Store::open()?;
    septum_run::recover(&store, &|text| crate::report::remark(text))?;
    Ok(store)
}

/// The run that `word` means, once its log has a record of being read for `purpose`.
fn open_for_reading(word: Option<&str>, purpose: &str) -> anyhow::Result<RunDir> {
    let run = current_store()?.resolve(word, &current_project()?)?;
    run.record_read(purpose)?;
    Ok(run)
}

/// Standard output, with colours only where they are wanted. Flush it.
fn output() -> BufWriter<impl Write> {
    BufWriter::with_capacity(64 << 10, anstream::stdout().lock())
}

/// Standard output for text that has no colours. Flush it.
fn plain_output() -> BufWriter<impl Write> {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

/// Whether `line` is safe for a terminal, as every line that Septum wrote is.
fn is_printable(line: &[u8]) -> bool {
    line.iter().fold(true, |all, byte| all & (b' '..=b'~').contains(byte))
}

/// Says how many lines of a log were no records, and picks the exit status.
fn status_after(damaged: u64, id: &str) -> ExitCode {
    if damaged == 0 {
        return ExitCode::SUCCESS;
    }
    crate::report::remark(format_args!(
        "{damaged} of the log's lines are not audit records; see `septum audit verify {id}`"
    ));
    ExitCode::FAILURE
}

fn style_of(decision: Option<Decision>) -> Style {
    match decision {
        Some(Decision::Allow) => AnsiColor::Green.on_default(),
        Some(Decision::Ask) => AnsiColor::Yellow.on_default().bold(),
        Some(Decision::Deny) => AnsiColor::Red.on_default().bold(),
        None => Style::new(),
    }
}
