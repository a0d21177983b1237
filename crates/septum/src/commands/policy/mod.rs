//! Commands about policy, leases and approvals.

mod approvals;
mod init;
mod lease;
mod show;
mod trust;

use std::process::ExitCode;

use septum_run::Client;
use septum_run::authority::{AuthorityCall, AuthorityReply};
use septum_run::store::RunDir;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the requests that wait for a person
    Pending(approvals::PendingArgs),
    /// Let a pending request go ahead, once
    Approve(approvals::ApproveArgs),
    /// Refuse a pending request
    Deny(approvals::Question),
    /// Grant, revoke and list the leases of a live run
    #[command(subcommand)]
    Lease(lease::Command),
    /// Write a septum.toml for this project, and trust it
    Init(init::Args),
    /// Accept this project's septum.toml as it is now, grants and all
    Trust(trust::Args),
    /// Print the policy that a run would have, all layers merged, as JSON
    Policy(Box<show::Args>),
    /// The process in which a run's Rego is evaluated
    #[command(name = septum_rego::SUBCOMMAND, hide = true)]
    EvaluateRego,
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Pending(args) => approvals::pending(&args),
            Self::Approve(args) => approvals::approve(&args),
            Self::Deny(question) => approvals::deny(&question),
            Self::Lease(command) => command.run(),
            Self::Init(args) => init::run(&args),
            Self::Trust(args) => trust::run(&args),
            Self::Policy(args) => show::run(&args),
            Self::EvaluateRego => Ok(septum_rego::serve()?),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

fn call(run: &RunDir, call: AuthorityCall) -> anyhow::Result<AuthorityReply> {
    Ok(Client::connect(run)?.authority(call)?)
}

fn home() -> anyhow::Result<std::path::PathBuf> {
    std::env::home_dir().ok_or_else(|| anyhow::anyhow!("HOME is not set"))
}
