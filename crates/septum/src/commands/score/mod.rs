//! Commands that score sandboxes.

mod interrupt;
mod page;
mod probe;
mod recommend;
mod sandboxes;
mod views;

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use septum_policy::text::escape;
use septum_taxonomy::{CREDIT, Card, Fingerprint, Pattern, mechanisms};
use serde_json::Value;

use crate::report;
use page::{Output, Page};
use sandboxes::Sandboxes;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Rate, compare and stack sandboxes by the Agent Sandbox Taxonomy
    #[command(subcommand, after_help = CREDIT)]
    Score(Score),
    /// Measure Septum, or any command that runs its arguments
    Probe(probe::Args),
}

#[derive(clap::Subcommand)]
pub enum Score {
    /// Show one sandbox's layers and the threats that they cover
    Show {
        /// A fingerprint, a product's name or a score card file
        sandbox: String,
        #[command(flatten)]
        sandboxes: Sandboxes,
        #[command(flatten)]
        require: Require,
        #[command(flatten)]
        output: Output,
    },
    /// Show sandboxes side by side
    Compare {
        /// Fingerprints, products' names or score card files [default: every product]
        #[arg(value_name = "SANDBOX")]
        names: Vec<String>,
        #[command(flatten)]
        sandboxes: Sandboxes,
        #[command(flatten)]
        output: Output,
    },
    /// Show what sandboxes give when stacked
    Compose {
        /// Fingerprints, products' names or score card files
        #[arg(value_name = "SANDBOX", required = true)]
        names: Vec<String>,
        #[command(flatten)]
        sandboxes: Sandboxes,
        #[command(flatten)]
        require: Require,
        #[command(flatten)]
        output: Output,
    },
    /// Answer eight questions, and get the products and pairs that fit
    Recommend(recommend::Args),
    /// Write a self-contained HTML page, or an SVG picture, of the scores
    Report(Report),
    /// List the common mechanisms and what each scores
    Mechanisms(Output),
}

#[derive(clap::Args)]
pub struct Report {
    /// Fingerprints, products' names or score card files [default: every product]
    #[arg(value_name = "SANDBOX")]
    names: Vec<String>,
    #[command(flatten)]
    sandboxes: Sandboxes,
    /// Write to this file, not to standard output; a name that ends in .svg implies --svg
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the picture
    #[arg(long)]
    svg: bool,
    /// Write the figures as JSON
    #[arg(long, conflicts_with = "svg")]
    json: bool,
}

#[derive(clap::Args)]
pub struct Require {
    /// Exit with 1 unless every layer is at least this strong; a dash asks for nothing
    #[arg(long, value_name = "FINGERPRINT", allow_hyphen_values = true)]
    require: Option<Fingerprint>,
}

/// Respells the first dash of a fingerprint such as `-/-/1/2/3/2/3`, which would be read as an option.
pub fn respell(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = arguments.collect();
    if arguments.get(1).is_some_and(|command| command == "score") {
        for argument in &mut arguments {
            let undashed = argument
                .to_str()
                .and_then(|text| text.strip_prefix('-'))
                .map(|rest| rest.trim_start_matches('-'));
            if let Some(rest) = undashed.filter(|rest| rest.starts_with(['/', ' ', ',', '.'])) {
                *argument = format!("~{rest}").into();
            }
        }
    }
    arguments
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Score(score) => score.run(),
            Self::Probe(args) => args.run(),
        }
    }
}

impl Score {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Show { sandbox, sandboxes, require, output } => {
                let cards = sandboxes.named(&[sandbox])?;
                let json = if let [card] = &cards[..] {
                    views::json(card)
                } else {
                    cards.iter().map(views::json).collect()
                };
                output.print(&cards.iter().fold(Page::default(), views::card), &json, &cards)?;
                return Ok(require.status(&cards));
            }
            Self::Compare { names, sandboxes, output } => {
                let cards = sandboxes.named(&names)?;
                output.print(
                    &views::matrix(Page::default(), &cards),
                    &cards.iter().map(views::json).collect(),
                    &cards,
                )?;
            }
            Self::Compose { names, sandboxes, require, output } => {
                let cards = sandboxes.named(&names)?;
                let parts: Vec<&Card> = cards.iter().collect();
                let (stack, pattern) =
                    ([Card::compose(&parts)], Pattern::of(&parts).map(Pattern::name));
                let mut json = views::json(&stack[0]);
                json["pattern"] = pattern.into();
                json["parts"] = cards.iter().map(views::json).collect();
                let page = views::card(views::matrix(Page::default(), &cards), &stack[0]);
                output.print(
                    &pattern
                        .iter()
                        .fold(page, |page, name| page.text(format!("Known pattern: {name}."))),
                    &json,
                    &stack,
                )?;
                return Ok(require.status(&stack));
            }
            Self::Recommend(args) => args.run()?,
            Self::Report(report) => report.run()?,
            Self::Mechanisms(output) => {
                output.print(&views::mechanisms(), &serde_json::to_value(mechanisms())?, &[])?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Report {
    fn run(self) -> anyhow::Result<()> {
        let cards = self.sandboxes.named(&self.names)?;
        let extension = self.output.as_ref().and_then(|file| file.extension());
        let text = if self.json {
            format!("{:#}\n", cards.iter().map(views::json).collect::<Value>())
        } else if self.svg
            || extension.is_some_and(|extension| extension.eq_ignore_ascii_case("svg"))
        {
            septum_taxonomy::report::svg(&cards)
        } else {
            septum_taxonomy::report::html(&cards)
        };
        if let Some(file) = self.output {
            return std::fs::write(&file, text)
                .with_context(|| format!("cannot write {}", file.display()));
        }
        ensure!(
            self.json || !std::io::stdout().is_terminal(),
            "the report is for a browser; try --output scores.html"
        );
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }
}

impl Require {
    /// Remarks on all that falls short, and on each layer that passes on the sandbox's own word.
    fn status(&self, cards: &[Card]) -> ExitCode {
        let mut status = ExitCode::SUCCESS;
        let Some(required) = self.require else { return status };
        for card in cards {
            let remark = |text: &str| report::remark(escape(&format!("{}: {text}", card.name)));
            let (short, measured) = (card.fingerprint().shortfalls(required), card.measured);
            for open in measured.into_iter().flat_map(|measured| measured.shortfalls(required)) {
                if short.iter().all(|it| it.layer != open.layer) {
                    remark(&format!("passes only by declaration; as measured, {open}"));
                }
            }
            let broken =
                card.mark().map(|mark| format!("a sandbox that {mark} meets no requirement"));
            for fault in short.iter().map(ToString::to_string).chain(broken) {
                remark(&fault);
                status = ExitCode::FAILURE;
            }
        }
        status
    }
}
