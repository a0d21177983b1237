//! `septum probe`

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstyle::Style;
use anyhow::{Context, bail};
use septum_probe::{Declaration, Finding, Outcome, Probe};
use septum_taxonomy::{Card, Layer, Rating, published};
use serde_json::json;

use super::page::{Output, Page, Span, plain};
use super::{Require, interrupt, sandboxes, views};

/// Leads this program back to the probe's inside half.
const ENTRY: [&str; 3] = ["probe", "--inside", "--"];

#[derive(clap::Args)]
#[command(
    after_help = "The wrapper runs in a throwaway project, with a throwaway HOME. In its arguments and in \
    --log and --verify, {project} and {home} stand for those, and {host} and {port} for a mock HTTPS API on \
    127.0.0.1, whose token is in PROBE_API_TOKEN."
)]
pub struct Args {
    /// A command that runs its arguments [default: septum run --]
    #[arg(last = true)]
    wrapper: Vec<OsString>,
    /// The file or directory in which the sandbox keeps its log
    #[arg(long, value_name = "PATH")]
    log: Option<OsString>,
    /// A shell command that succeeds only while that log is whole
    #[arg(long, value_name = "COMMAND", requires = "log")]
    verify: Option<OsString>,
    /// What the sandbox claims: a fingerprint, product or card. It settles only what the checks leave open
    #[arg(long, value_name = "SANDBOX", allow_hyphen_values = true)]
    declare: Option<String>,
    /// The name on the score card [default: the wrapper's]
    #[arg(long)]
    name: Option<String>,
    /// Where to make the throwaway directories
    #[arg(long, value_name = "DIR", default_value = "/var/tmp")]
    scratch: PathBuf,
    #[command(flatten)]
    require: Require,
    #[command(flatten)]
    output: Output,
    #[arg(long, hide = true)]
    inside: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if self.inside {
            septum_probe::inside(&ENTRY.map(OsString::from), &self.wrapper, interrupt::unblock)?;
            return Ok(ExitCode::SUCCESS);
        }
        let probe = self.probe()?;
        let measurement = interrupt::deferred(&probe.interrupted, || probe.measure())??;
        let program =
            Path::new(&probe.wrapper[0]).file_name().unwrap_or_default().to_string_lossy();
        let card = [Card {
            last_reviewed: Some(
                jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date().to_string(),
            ),
            ..measurement.card(self.name.unwrap_or_else(|| program.into()))
        }];

        let mut json = views::json(&card[0]);
        json["checks"] = json!(measurement.findings);
        json["declared"] = json!(measurement.declared);
        json["ordinary_work"] = card[0].broken_work.is_empty().into();
        for (layer, figure) in Layer::ALL.iter().zip(&measurement.figures) {
            json["layers"][layer.to_string()]["basis"] = figure.basis.name().into();
        }
        let page = Page::default()
            .table(["Layer", "Attempt", "Outcome", "Detail"], measurement.findings.iter().map(row));
        self.output.print(&views::card(page, &card[0]), &json, &card)?;
        Ok(self.require.status(&card))
    }

    fn probe(&self) -> anyhow::Result<Probe> {
        let own = std::env::current_exe().context("cannot find this program")?;
        let mut probe = Probe {
            wrapper: if self.wrapper.is_empty() {
                vec![own.into(), "run".into(), "--".into()]
            } else {
                self.wrapper.clone()
            },
            entry: ENTRY.map(OsString::from).into(),
            scratch: self.scratch.clone(),
            log: self.log.clone(),
            verify: self
                .verify
                .iter()
                .flat_map(|command| ["sh".into(), "-c".into(), command.clone()])
                .collect(),
            declaration: Declaration::None,
            interrupted: Default::default(),
        };
        // The checks are the same for Septum; it only spares the user from saying where to look.
        let program = &probe.wrapper[0];
        if self.wrapper.is_empty() || Path::new(program).ends_with("septum") {
            probe.declaration =
                Declaration::PrintedBy(vec![program.clone(), "ls".into(), "--json".into()]);
            if probe.log.is_none() {
                probe.log = Some("{home}/.local/state/septum/runs".into());
                probe.verify = vec![program.clone(), "audit".into(), "verify".into()];
            }
        }
        if let Some(text) = &self.declare {
            let [card] = &sandboxes::resolve(text, &published())?[..] else {
                bail!("--declare takes one product, and {text} has several")
            };
            probe.declaration = Declaration::Given(card.fingerprint());
        }
        Ok(probe)
    }
}

fn row(finding: &Finding) -> Vec<Span> {
    let style = match finding.outcome {
        Outcome::Blocked | Outcome::Works => views::colour(Rating::Full),
        Outcome::GotThrough | Outcome::Fails => views::colour(Rating::None),
        Outcome::NotMeasured => Style::new().dimmed(),
    };
    vec![
        plain(finding.layer.map_or("work".into(), |layer| layer.to_string())),
        plain(finding.attempt),
        Span(<&str>::from(finding.outcome).into(), style),
        plain(finding.detail.as_deref().unwrap_or_default()),
    ]
}
