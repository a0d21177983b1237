//! `septum lease`

use std::collections::BTreeSet;
use std::io::Write;
use std::num::NonZeroU64;

use anyhow::{bail, ensure};
use jiff::Timestamp;
use septum_policy::{Capability, Span, text::escape};
use septum_run::authority::{AuthorityCall, LeaseInfo, LeaseTerms};
use septum_run::store::{Store, current_project};

use super::call;
use crate::report;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Allow something more in a live run, and print the lease's id
    #[command(
        override_usage = "septum lease grant [RUN] <CAPABILITY> <RESOURCE> [OPTIONS]",
        after_help = "CAPABILITY is one such as network.connect, and RESOURCE is written as in the policy."
    )]
    Grant {
        #[arg(value_name = "RUN CAPABILITY RESOURCE", hide = true, num_args = 1..=3)]
        words: Vec<String>,
        /// For this long, such as 5m, and not for the rest of the run
        #[arg(long = "for", value_name = "TIME")]
        duration: Option<Span>,
        /// For this many requests
        #[arg(long, value_name = "N", value_parser = crate::options::positive)]
        uses: Option<NonZeroU64>,
        /// For these operations only, such as create,modify or GET,HEAD
        #[arg(long, value_name = "LIST", value_delimiter = ',')]
        operations: Vec<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End a lease, or all of a tenant's. Connections made under it are closed
    #[command(
        override_usage = "septum lease revoke [RUN] <LEASE>\n       septum lease revoke --tenant <TENANT>"
    )]
    Revoke {
        #[arg(value_name = "RUN LEASE", hide = true, num_args = 1..=2)]
        words: Vec<String>,
        /// End every lease in every live run of this tenant; those runs can get no more
        #[arg(long, conflicts_with = "words")]
        tenant: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List a run's live leases, the policy's among them
    List {
        /// An id, a prefix of one or a name; by default this project's latest live run
        run: Option<String>,
        /// Also those that are expired, used up or revoked
        #[arg(short, long)]
        all: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Grant { mut words, duration, uses, operations, json } => {
                let is_capability = |word: &String| word.parse::<Capability>().is_ok();
                ensure!(
                    match &words[..] {
                        [first, second] => is_capability(first) || !is_capability(second),
                        words => words.len() == 3,
                    },
                    "RESOURCE is missing: septum lease grant [RUN] CAPABILITY RESOURCE"
                );
                let resource = words.pop().unwrap_or_default();
                let capability = words.pop().unwrap_or_default().parse()?;
                let uses = uses.map(NonZeroU64::get);
                let terms = LeaseTerms { capability, resource, operations, duration, uses };
                for lease in leases(words.first(), AuthorityCall::Grant(terms))? {
                    if json {
                        report::json(&lease)?
                    } else {
                        writeln!(std::io::stdout(), "{}", lease.id)?
                    }
                }
                Ok(())
            }
            Self::Revoke { mut words, tenant, json } => {
                let revoked = match (tenant, words.pop()) {
                    (Some(tenant), _) => revoke_tenant(&tenant)?,
                    (None, Some(lease)) if !words.is_empty() || is_lease_id(&lease) => {
                        leases(words.first(), AuthorityCall::Revoke { lease })?
                    }
                    _ => bail!(
                        "LEASE is missing: septum lease revoke [RUN] LEASE, with an id from `septum lease list`"
                    ),
                };
                if let [LeaseInfo { id, note: Some(note), .. }] = revoked.as_slice() {
                    report::remark(format_args!("{id} is revoked ({note})"));
                }
                if json { report::json(&revoked) } else { Ok(()) }
            }
            Self::List { run, all, json } => {
                let mut leases = leases(run.as_ref(), AuthorityCall::Leases)?;
                leases.retain(|lease| all || lease.state == "live");
                if json { report::json(&leases) } else { print(&leases) }
            }
        }
    }
}

fn is_lease_id(word: &str) -> bool {
    word.strip_prefix('L').is_some_and(|number| number.parse::<u64>().is_ok())
}

fn leases(run: Option<&String>, request: AuthorityCall) -> anyhow::Result<Vec<LeaseInfo>> {
    let run = Store::open()?.resolve_live(run.map(String::as_str), &current_project()?)?;
    ensure!(run.state().is_live(), "run {} has ended, and its leases with it", run.id());
    Ok(call(&run, request)?.leases)
}

/// A run that cannot be reached does not spare the others.
fn revoke_tenant(tenant: &str) -> anyhow::Result<Vec<LeaseInfo>> {
    let mut runs = Store::open()?.live()?;
    runs.retain(|run| run.meta().tenant.as_deref() == Some(tenant));
    if runs.is_empty() {
        report::remark(format_args!("no live run belongs to tenant `{}`", escape(tenant)));
    }
    let (mut revoked, mut failures) = (Vec::new(), Vec::new());
    for run in runs {
        match call(&run, AuthorityCall::RevokeTenant { tenant: tenant.to_owned() }) {
            Ok(reply) => revoked.extend(reply.leases),
            Err(error) => failures.push(format!("run {}: {error:#}", run.id())),
        }
    }
    if !failures.is_empty() {
        bail!("{} leases were revoked, but not those of {}", revoked.len(), failures.join("; "));
    }
    Ok(revoked)
}

fn print(leases: &[LeaseInfo]) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    writeln!(out, "{:<5} {:<18} {:<16} RESOURCE", "ID", "CAPABILITY", "LASTS")?;
    for lease in leases {
        let seconds =
            |end: Timestamp| format!("{}s", end.duration_since(Timestamp::now()).as_secs());
        let terms: Vec<_> = lease
            .expires
            .map(seconds)
            .into_iter()
            .chain(lease.uses.map(|n| format!("{n} uses")))
            .collect();
        let lasts = match terms.is_empty() {
            _ if lease.state != "live" => lease.state.clone(),
            true => "the run".to_owned(),
            false => terms.join(", "),
        };
        let resource = [lease.resource.clone(), lease.operations.join(",")].join(" ");
        writeln!(
            out,
            "{:<5} {:<18} {lasts:<16} {}",
            lease.id,
            lease.capability.as_str(),
            escape(resource.trim_end())
        )?;
    }
    let notes =
        leases.iter().filter_map(|lease| Some((lease.capability.as_str(), lease.note.as_ref()?)));
    for (capability, note) in notes.collect::<BTreeSet<_>>() {
        report::remark(format_args!("{capability}: {note}"));
    }
    Ok(())
}
