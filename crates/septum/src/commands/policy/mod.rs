//! Commands about policy, leases and approvals.

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// The process in which a run's Rego is evaluated
    #[command(name = septum_rego::SUBCOMMAND, hide = true)]
    EvaluateRego,
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::EvaluateRego => septum_rego::serve()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
