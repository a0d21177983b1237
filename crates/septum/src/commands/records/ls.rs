//! `septum ls`

use std::io::Write;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use jiff::tz::TimeZone;
use septum_audit::command_line;
use septum_policy::text::{escape, shorten};
use septum_run::store::{Meta, RunDir, State, current_project};

use crate::report;

/// A table for a person stops after this many runs that need nothing more.
const RECENT: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Show every finished run, not only the latest 20
    #[arg(short, long)]
    all: bool,
    /// Show only this project's runs
    #[arg(long)]
    here: bool,
    /// Print JSON, with every run
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let project = args.here.then(current_project).transpose()?;
    let done = if args.all || args.json { usize::MAX } else { RECENT };
    let store = super::current_store()?;
    let (runs, older) = match (done, project) {
        (usize::MAX, None) => (store.list()?, false),
        (_, project) => store.recent(done, project.as_deref())?,
    };
    let runs: Vec<_> = runs.iter().map(RunDir::meta).collect();
    if args.json {
        report::json(&runs.iter().map(Meta::listing).collect::<Vec<_>>())?;
    } else if runs.is_empty() && args.here {
        report::remark("no runs in this project; `septum ls` lists those of all projects");
    } else if runs.is_empty() {
        report::remark("no runs yet; try `septum run -- COMMAND`");
    } else {
        print_table(&runs)?;
    }
    if older {
        report::remark("older runs are left out; --all shows them");
    }
    Ok(ExitCode::SUCCESS)
}

fn print_table(runs: &[Meta]) -> std::io::Result<()> {
    let zone = TimeZone::system();
    let header = ["ID", "NAME", "STATE", "EXIT", "FINGERPRINT", "STARTED", "PROJECT", "COMMAND"];
    let mut rows = vec![(Style::new().bold(), header.map(String::from))];
    for meta in runs {
        let cells = [
            meta.id.clone(),
            meta.name.clone().unwrap_or_default(),
            meta.state.to_string(),
            meta.exit.map(|exit| exit.to_string()).unwrap_or_default(),
            meta.fingerprint.clone().unwrap_or_default(),
            zone.to_datetime(meta.started).strftime("%F %R").to_string(),
            meta.project.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            shorten(&command_line(&meta.command), 48).into_owned(),
        ];
        let style = match meta.state {
            State::Running => AnsiColor::Green.on_default(),
            State::Paused | State::Held => AnsiColor::Yellow.on_default(),
            State::Done => Style::new(),
        };
        rows.push((
            style,
            cells.map(|cell| escape(if cell.is_empty() { "-" } else { &cell }).into()),
        ));
    }
    let widest = |column: usize| rows.iter().map(|(_, cells)| cells[column].chars().count()).max();
    let widths: Vec<_> = (0..header.len()).filter_map(widest).collect();
    let mut out = super::output();
    for (style, cells) in &rows {
        let padded = cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        writeln!(out, "{style}{}{style:#}", padded.collect::<String>().trim_end())?;
    }
    out.flush()
}
