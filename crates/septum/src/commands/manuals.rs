//! Completions and man pages, made from the command line's own definition.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the script that completes Septum's commands and options in a shell
    Completions { shell: Shell },
    /// Write a man page for each command into a directory
    Man {
        /// Such as ~/.local/share/man/man1
        directory: PathBuf,
    },
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Completions { shell } => {
                // The generator panics when it cannot write.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut public(), "septum", &mut script);
                io::stdout().write_all(&script)?;
            }
            Self::Man { directory } => std::fs::create_dir_all(&directory)
                .and_then(|()| clap_mangen::generate_to(crate::Cli::command(), &directory))
                .with_context(|| format!("cannot write in {}", directory.display()))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The command line without Septum's calls to itself, which the generator would offer too.
fn public() -> clap::Command {
    let all = crate::Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    clap::Command::new("septum").version(env!("CARGO_PKG_VERSION")).subcommands(shown)
}
