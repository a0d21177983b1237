//! `septum audit verify`

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use septum_audit::{Anchors, Decision, PublicKey, Report, Status, Trust};
use septum_policy::text::escape;
use septum_run::store::{Error, Store, current_project};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique prefix or a name [default: this project's latest run, and that no run's
    /// log is missing]
    run: Option<String>,
    /// Check every run
    #[arg(long, conflicts_with = "run")]
    all: bool,
    /// Check a copied or exported log instead, with no state directory
    #[arg(long, requires = "key", conflicts_with_all = ["run", "all"])]
    file: Option<PathBuf>,
    /// The public key for --file, as `septum audit key` prints it, or a file that holds it
    #[arg(long, requires = "file")]
    key: Option<String>,
    /// Also check against a file of what the witness received, or a copy of the ledger
    #[arg(long, value_name = "FILE")]
    witness: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

type Witnessed = BTreeMap<String, Anchors>;

#[derive(Default, Serialize)]
struct Verdict {
    ok: bool,
    runs: Vec<Checked>,
    /// What is wrong apart from any one log.
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Checked {
    run_id: String,
    #[serde(flatten)]
    report: Report,
    witnessed: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let witnessed = args.witness.as_deref().map(septum_audit::read_witnessed).transpose()?;
    let known = witnessed.as_ref().unwrap_or(const { &Witnessed::new() });
    let mut verdict = Verdict::default();
    match args.file.as_ref().zip(args.key.as_ref()) {
        Some((file, key)) => verdict.check_file(file, public_key(key)?, known)?,
        None => verdict.check_store(args, known)?,
    }
    if witnessed.is_some() && !verdict.runs.iter().any(|run| run.witnessed) {
        verdict.problems.push("the witness has no checkpoint of what was checked".into());
    }
    verdict.ok =
        verdict.problems.is_empty() && verdict.runs.iter().all(|run| run.report.fault.is_none());
    match args.json {
        true => crate::report::json(&verdict)?,
        false => verdict.print()?,
    }
    Ok(if verdict.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Verdict {
    fn check_file(
        &mut self,
        file: &Path,
        key: PublicKey,
        witnessed: &Witnessed,
    ) -> anyhow::Result<()> {
        for (id, report) in septum_audit::verify_export(file, Trust::Public(key), witnessed)? {
            if id.is_empty() && report.fault.is_none() {
                self.problems.push(format!("{} has no audit records", file.display()));
                continue;
            }
            let vouched_for = witnessed.contains_key(&id) && report.signed == report.records;
            if report.status == Status::Unfinished && !vouched_for {
                self.problems.push(format!(
                    "run {id} is proved only up to record {}: the public key cannot tell a killed \
                     run from a cut log",
                    report.signed
                ));
            }
            self.add(id, report, witnessed);
        }
        Ok(())
    }

    fn check_store(&mut self, args: &Args, witnessed: &Witnessed) -> anyhow::Result<()> {
        let store = Store::open()?;
        let mut ids = BTreeSet::new();
        let ledger = store.ledger()?.read()?;
        match args.run.as_deref() {
            _ if args.all => {
                ids.extend(store.ids()?.into_iter().chain(ledger.runs.keys().cloned()))
            }
            Some(id) if ledger.runs.contains_key(id) || witnessed.contains_key(id) => {
                ids.extend([id.into()])
            }
            Some(word) => ids.extend([store.resolve_id(Some(word), &current_project()?)?]),
            None => {
                ids.extend(store.missing_logs(&ledger)?);
                match store.resolve_id(None, &current_project()?) {
                    Err(Error::NoRuns(_)) if !ids.is_empty() => {}
                    latest => ids.extend([latest?]),
                }
            }
        }
        for id in ids {
            let report = store.verify(&id, &ledger, witnessed.get(&id))?;
            self.add(id, report, witnessed);
        }
        self.problems
            .extend(ledger.fault.map(|fault| format!("the ledger is broken at its {fault}")));
        Ok(())
    }

    fn add(&mut self, run_id: String, report: Report, witnessed: &Witnessed) {
        self.runs.push(Checked { witnessed: witnessed.contains_key(&run_id), run_id, report });
    }

    fn print(&self) -> std::io::Result<()> {
        let mut out = super::output();
        let [good, open, bad] =
            [Decision::Allow, Decision::Ask, Decision::Deny].map(|d| super::style_of(Some(d)));
        for Checked { run_id, report, witnessed } in &self.runs {
            let Report { records, signed, .. } = report;
            if !run_id.is_empty() {
                write!(out, "run {}: ", escape(run_id))?;
            }
            match (&report.fault, report.status) {
                (Some(fault), _) => write!(out, "{bad}broken{bad:#} at {fault}")?,
                (None, Status::Whole) => {
                    write!(out, "{good}whole{good:#}, {records} records, all signed")?
                }
                (None, _) => write!(
                    out,
                    "{open}unfinished{open:#} (still going, or killed), {records} records, {signed} signed"
                )?,
            }
            writeln!(out, "{}", if *witnessed { "; checked against the witness" } else { "" })?;
        }
        for problem in &self.problems {
            writeln!(out, "{bad}not proved{bad:#}: {}", escape(problem))?;
        }
        out.flush()
    }
}

fn public_key(given: &str) -> anyhow::Result<PublicKey> {
    if let Ok(key) = given.parse() {
        return Ok(key);
    }
    let text =
        fs::read_to_string(given).context("--key is neither a public key nor a file with one")?;
    Ok(text.parse()?)
}
