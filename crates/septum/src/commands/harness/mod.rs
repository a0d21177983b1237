//! Commands for those who build agents.

mod mcp;
mod replay;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Serve narrow, confined tools to an MCP client on standard input and output
    Mcp(Box<mcp::Args>),
    /// Run a recorded run again, and show the first difference
    Replay(replay::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Mcp(args) => mcp::run(&args),
            Self::Replay(args) => replay::run(args),
        }
    }
}
