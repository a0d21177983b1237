//! `septum score recommend`

use std::io::{self, IsTerminal, Write};

use anyhow::bail;
use clap::ValueEnum;
use septum_taxonomy::{Answers, Candidate, Credentials, Requirement, Tag, Trail, recommend};
use serde_json::{Value, json};

use super::page::{Output, Page, Span, plain};
use super::sandboxes::Sandboxes;
use super::views;

/// A question that no option answers is asked, and its answer read from standard input.
#[derive(clap::Args)]
#[group(id = "checklist")]
pub struct Args {
    /// Is the code untrusted?
    #[arg(long, value_enum, num_args = 0..=1, default_missing_value = "yes")]
    untrusted: Option<YesNo>,
    /// Does the agent write to remote resources?
    #[arg(long, value_enum, num_args = 0..=1, default_missing_value = "yes")]
    remote_writes: Option<YesNo>,
    /// Does it need the network?
    #[arg(long, value_enum, num_args = 0..=1, default_missing_value = "yes")]
    network: Option<YesNo>,
    /// Does it handle credentials?
    #[arg(long, value_enum, num_args = 0..=1, default_missing_value = "yes")]
    credentials: Option<Handles>,
    /// Does it work with no person watching?
    #[arg(long, value_enum, num_args = 0..=1, default_missing_value = "yes")]
    unattended: Option<YesNo>,
    /// Is an audit trail needed?
    #[arg(long, value_enum, num_args = 0..=1, default_missing_value = "yes")]
    audit: Option<Audit>,
    /// Does the box persist?
    #[arg(long, value_enum, num_args = 0..=1, default_missing_value = "yes")]
    persistent: Option<YesNo>,
    /// What can it run on? `any`, or what you have of linux, mac, windows, docker, kvm, k8s, cloud
    #[arg(long, value_name = "TAG,…")]
    runs_on: Option<String>,
    /// How many products, and how many pairs, to show
    #[arg(long, default_value_t = 5, value_name = "N")]
    top: usize,
    #[command(flatten)]
    sandboxes: Sandboxes,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum YesNo {
    #[value(alias = "y")]
    Yes,
    #[value(alias = "n")]
    No,
}

#[derive(Clone, Copy, ValueEnum)]
enum Handles {
    #[value(alias = "y")]
    Yes,
    ReadOnly,
    #[value(alias = "n")]
    No,
}

#[derive(Clone, Copy, ValueEnum)]
enum Audit {
    #[value(alias = "y")]
    Yes,
    Regulated,
    #[value(alias = "n")]
    No,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let cards = self.sandboxes.named(&[])?;
        let found = recommend(&self.answers()?, &cards);
        let needs =
            found.requirements.iter().map(|need| vec![plain(wanted(need)), plain(need.because)]);
        let mut page = Page::default().table(["Requirement", "Because"], needs);
        let mut json = json!({"requirements": found.requirements.iter().map(requirement_json).collect::<Value>()});
        let mut shown = Vec::new();
        for (key, title, candidates) in [
            ("singles", "Products that are enough alone", &found.singles),
            ("pairs", "Pairs that are enough together", &found.pairs),
            ("nearest", "Nothing meets every requirement; the nearest", &found.nearest),
        ] {
            let top = &candidates[..candidates.len().min(self.top)];
            json[key] = top.iter().map(candidate_json).collect();
            shown.extend(top.iter().map(|candidate| candidate.card.clone()));
            if !top.is_empty() {
                let header = ["Sandbox", "Fingerprint", "Fits because", "Still uncovered"];
                page = page
                    .heading(format!("{title} ({} of {})", top.len(), candidates.len()))
                    .table(header, top.iter().map(row));
            }
        }
        self.output.print(&page, &json, &shown)
    }

    fn answers(&self) -> anyhow::Result<Answers> {
        let yes = |given, flag, question| {
            choose(given, flag, question).map(|answer: YesNo| answer == YesNo::Yes)
        };
        Ok(Answers {
            untrusted_code: yes(self.untrusted, "untrusted", "Is the code untrusted?")?,
            remote_writes: yes(
                self.remote_writes,
                "remote-writes",
                "Does the agent write to remote resources?",
            )?,
            needs_network: yes(self.network, "network", "Does it need the network?")?,
            credentials: match choose(
                self.credentials,
                "credentials",
                "Does it handle credentials?",
            )? {
                Handles::Yes => Credentials::ReadWrite,
                Handles::ReadOnly => Credentials::ReadOnly,
                Handles::No => Credentials::None,
            },
            unattended: yes(
                self.unattended,
                "unattended",
                "Does it work with no person watching?",
            )?,
            trail: match choose(self.audit, "audit", "Is an audit trail needed?")? {
                Audit::Yes => Trail::Needed,
                Audit::Regulated => Trail::Regulated,
                Audit::No => Trail::None,
            },
            persistent: yes(self.persistent, "persistent", "Does the box persist?")?,
            available: match &self.runs_on {
                Some(text) => tags(text)?,
                None => ask(
                    "runs-on",
                    "What can it run on?",
                    "any, or some of: linux mac windows docker kvm k8s cloud",
                    tags,
                )?,
            },
        })
    }
}

fn tags(text: &str) -> anyhow::Result<Vec<Tag>> {
    let words =
        text.split([',', ' ']).filter(|word| !word.is_empty() && !word.eq_ignore_ascii_case("any"));
    Ok(words.map(str::parse).collect::<Result<_, _>>()?)
}

fn choose<T: ValueEnum>(given: Option<T>, flag: &str, question: &str) -> anyhow::Result<T> {
    let names = T::value_variants()
        .iter()
        .filter_map(|value| Some(value.to_possible_value()?.get_name().to_owned()));
    let choices = names.collect::<Vec<_>>().join("/");
    let parse = |text: &str| {
        T::from_str(text, true).map_err(|_| anyhow::anyhow!("{text:?} is not one of {choices}"))
    };
    given.map_or_else(|| ask(flag, question, &choices, parse), Ok)
}

/// A person is asked again after a bad answer. A script is not, since its next line answers the next question.
fn ask<T>(
    flag: &str,
    question: &str,
    choices: &str,
    parse: impl Fn(&str) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let person = io::stdin().is_terminal();
    loop {
        if person {
            write!(io::stderr(), "{question} [{choices}] ")?;
        }
        let Some(line) = io::stdin().lines().next().transpose()? else {
            bail!("no answer to “{question}”; give --{flag} ({choices})");
        };
        match parse(line.trim()) {
            Err(error) if person => crate::report::remark(error),
            answer => {
                return answer
                    .map_err(|error| error.context(format!("bad answer to “{question}”")));
            }
        }
    }
}

fn wanted(requirement: &Requirement) -> String {
    format!("{}{}", requirement.asks(), if requirement.advised { " (advised)" } else { "" })
}

fn row(candidate: &Candidate) -> Vec<Span> {
    let Candidate { card, pattern, reasons, unmet } = candidate;
    let reasons = reasons.iter().map(String::as_str).chain(pattern.map(|pattern| pattern.name()));
    let threats = card.coverage().uncovered().into_iter().map(|threat| threat.to_string());
    let uncovered = unmet.iter().map(wanted).chain(threats).collect::<Vec<_>>().join(", ");
    let uncovered = if uncovered.is_empty() { "nothing".into() } else { uncovered };
    [
        card.name.clone(),
        card.fingerprint().to_string(),
        reasons.collect::<Vec<_>>().join(", "),
        uncovered,
    ]
    .map(plain)
    .into()
}

fn requirement_json(requirement: &Requirement) -> Value {
    json!({"asks": requirement.asks(), "because": requirement.because, "advised": requirement.advised})
}

fn candidate_json(candidate: &Candidate) -> Value {
    let mut json = views::json(&candidate.card);
    json["reasons"] = json!(candidate.reasons);
    json["unmet"] = candidate.unmet.iter().map(requirement_json).collect();
    json["uncovered"] = json!(candidate.card.coverage().uncovered());
    json["pattern"] = candidate.pattern.map(|pattern| pattern.name()).into();
    json
}
