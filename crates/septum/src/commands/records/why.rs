//! `septum why`

use std::collections::HashMap;
use std::io::Write;
use std::process::ExitCode;

use anstyle::Style;
use septum_audit::{Decision, Glance, Lines, Record};
use septum_policy::text::escape;
use septum_run::authority::FAILED;
use serde::Serialize;
use toml::{Table, Value};

use crate::report;

/// A workload can be denied without end, and each time for something else.
const MOST: usize = 10_000;
const CAUTION: &str = "\
# The workload chose what to ask for: keep only the lines that you mean to allow.
# Add the entries to any lists that your policy already has.
# A host without :PORT opens ports 80 and 443 only.
";

#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique prefix or a name [default: this project's latest run]
    run: Option<String>,
    /// Print the policy lines that would have allowed the run, to review and add
    #[arg(long)]
    policy: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What was refused, and why. Repeats are counted.
#[derive(Serialize)]
struct Refusal {
    event: String,
    decision: Option<&'static str>,
    capability: Option<String>,
    resource: Option<String>,
    operation: Option<String>,
    summary: String,
    rule: Option<String>,
    remedy: Option<String>,
}

#[derive(Serialize)]
struct Tally {
    #[serde(flatten)]
    refusal: Refusal,
    count: u64,
    /// Where it first appears in the log.
    record: u64,
}

#[derive(Default)]
struct Findings {
    /// By what a person is shown: a shell that is refused `/usr/bin/x` tries `/bin/x` too.
    tallies: HashMap<(Option<String>, String, Option<String>), Tally>,
    /// Questions that have no answer so far, by approval id.
    asked: HashMap<String, (Refusal, u64)>,
    left_out: u64,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let run = super::open_for_reading(args.run.as_deref(), "why")?;
    let (mut lines, mut findings, mut damaged) =
        (Lines::open(&run.log_path())?, Findings::default(), 0);
    while let Some(line) = lines.next_line()? {
        // Nearly every record allows something, which only matters here as a question's answer.
        if findings.asked.is_empty() && Glance::at(line).decision == b"allow" {
            continue;
        }
        match Record::parse(line) {
            Ok(record) => findings.take(&record),
            Err(_) => damaged += 1,
        }
    }
    let tallies = findings.finish();
    match (args.policy, args.json) {
        (false, true) => report::json(&tallies)?,
        (true, true) => report::json(&additions(&tallies))?,
        _ if tallies.is_empty() => {
            report::remark(format_args!("run {} was denied nothing", run.id()));
            report::remark(
                "a box has its own localhost; `--allow-net localhost:PORT` reaches the host's",
            );
        }
        (false, false) => explain(&tallies)?,
        (true, false) => {
            let text = toml::to_string_pretty(&additions(&tallies))?;
            write!(std::io::stdout(), "{CAUTION}{text}")?;
        }
    }
    let refusals = tallies.iter().map(|tally| &tally.refusal).filter(|it| !it.is_failure());
    let beyond_policy = refusals.filter(|refusal| refusal.policy_line().is_none()).count();
    if args.policy && beyond_policy > 0 {
        report::remark(format_args!(
            "no added line would lift {beyond_policy} of the denials; see `septum why`"
        ));
    }
    if findings.left_out > 0 {
        report::remark(format_args!(
            "{} more denials, in a flood, are not listed",
            findings.left_out
        ));
    }
    Ok(super::status_after(damaged, run.id()))
}

impl Findings {
    fn take(&mut self, record: &Record) {
        self.left_out += record.detail()["denials_left_out"].as_u64().unwrap_or(0);
        let stopped_the_run = matches!(&*record.event, "limit" | "takeover");
        match (record.decision, &record.approval_id) {
            (Some(Decision::Ask), Some(id)) if self.asked.len() < MOST => {
                self.asked.entry(id.clone()).or_insert((Refusal::of(record), record.seq));
            }
            (Some(decision), id) => {
                if let Some(id) = id.as_ref().filter(|_| record.event == "decision") {
                    self.asked.remove(id);
                }
                if decision != Decision::Allow && record.event != "approval" {
                    self.count(Refusal::of(record), record.seq);
                }
            }
            (None, _) if stopped_the_run || is_failure(record) => {
                self.count(Refusal::of(record), record.seq)
            }
            (None, _) => {}
        }
    }

    fn count(&mut self, refusal: Refusal, seq: u64) {
        let key = (refusal.capability.clone(), refusal.summary.clone(), refusal.rule.clone());
        if self.tallies.len() < MOST || self.tallies.contains_key(&key) {
            let tally = self.tallies.entry(key).or_insert(Tally { refusal, count: 0, record: seq });
            (tally.count, tally.record) = (tally.count + 1, tally.record.min(seq));
        } else {
            self.left_out += 1;
        }
    }

    fn finish(&mut self) -> Vec<Tally> {
        for (refusal, seq) in std::mem::take(&mut self.asked).into_values() {
            self.count(refusal, seq);
        }
        let mut tallies: Vec<_> = std::mem::take(&mut self.tallies).into_values().collect();
        tallies.sort_by_key(|tally| tally.record);
        tallies
    }
}

impl Refusal {
    fn of(record: &Record) -> Self {
        Self {
            event: record.event.to_string(),
            decision: record.decision.map(Decision::as_str),
            capability: record.capability.clone(),
            resource: record.resource.clone(),
            operation: record.operation.clone(),
            summary: match is_failure(record) {
                true => record.resource.clone().unwrap_or_default(),
                false => record.summary(),
            },
            rule: record.rule.clone(),
            remedy: record.remedy.clone(),
        }
    }

    /// No other notice is listed.
    fn is_failure(&self) -> bool {
        self.event == "notice" && self.decision.is_none()
    }

    /// A remedy is either a line of policy or advice in words. A line with characters that a
    /// reviewer cannot see is not offered.
    fn policy_line(&self) -> Option<Table> {
        let line: Table = self.remedy.as_ref()?.parse().ok()?;
        line.iter().all(is_legible).then_some(line)
    }
}

/// An allowed request that came to nothing.
fn is_failure(record: &Record) -> bool {
    record.event == "notice" && record.outcome.as_deref() == Some(FAILED)
}

fn is_legible((key, value): (&String, &Value)) -> bool {
    match value {
        _ if escape(key) != *key => false,
        Value::String(text) => escape(text) == *text,
        Value::Array(items) => items.iter().all(|item| is_legible((key, item))),
        Value::Table(table) => table.iter().all(is_legible),
        _ => true,
    }
}

fn explain(tallies: &[Tally]) -> std::io::Result<()> {
    let (mut out, dim) = (super::output(), Style::new().dimmed());
    for Tally { refusal, count, .. } in tallies {
        let (label, style) = match refusal.decision {
            Some("ask") => ("needs approval", super::style_of(Some(Decision::Ask))),
            Some(_) => ("denied", super::style_of(Some(Decision::Deny))),
            None if refusal.is_failure() => (FAILED, super::style_of(Some(Decision::Ask))),
            None => ("stopped", super::style_of(Some(Decision::Deny))),
        };
        let topic = refusal.capability.as_ref().unwrap_or(&refusal.event);
        write!(out, "{style}{label}{style:#} {} {}", escape(topic), escape(&refusal.summary))?;
        match count {
            1 => writeln!(out)?,
            _ => writeln!(out, " {dim}({count} times){dim:#}")?,
        }
        for (label, text) in [("because ", &refusal.rule), ("to allow", &refusal.remedy)] {
            if let Some(text) = text {
                writeln!(out, "  {dim}{label}{dim:#}  {}", escape(text))?;
            }
        }
    }
    out.flush()
}

/// One policy file with every remedy in it.
fn additions(tallies: &[Tally]) -> Table {
    let mut policy = Table::from_iter([("version".into(), 1.into())]);
    for line in tallies.iter().filter_map(|tally| tally.refusal.policy_line()) {
        merge(&mut policy, line);
    }
    policy
}

fn merge(into: &mut Table, from: Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(Value::Table(ours)), Value::Table(theirs)) => merge(ours, theirs),
            (Some(Value::Array(ours)), Value::Array(mut theirs)) => {
                theirs.retain(|item| !ours.contains(item));
                ours.extend(theirs);
            }
            (_, value) => drop(into.insert(key, value)),
        }
    }
}
