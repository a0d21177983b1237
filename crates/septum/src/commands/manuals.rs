//! Completions and man pages, made from the command line's own definition.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

/// The generator's script for bash knows nothing of the command after `--`.
const BASH_COMMAND: &str = r#"_septum() {
    local at
    for ((at = 2; at < COMP_CWORD; at++)); do
        [[ ${COMP_WORDS[at]} == -- && ${COMP_WORDS[1]} =~ ^(run|exec|policy)$ ]] || continue
        COMPREPLY=()
        if declare -F _command_offset >/dev/null; then
            _command_offset $((at + 1))
        elif ((at + 1 == COMP_CWORD)); then
            mapfile -t COMPREPLY < <(compgen -c -- "$2" | sort -u)
        fi
        return 0
    done
"#;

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
                if shell == Shell::Bash {
                    script = String::from_utf8(script)?
                        .replacen("_septum() {\n", BASH_COMMAND, 1)
                        .into();
                }
                io::stdout().write_all(&script)?;
            }
            Self::Man { directory } => std::fs::create_dir_all(&directory)
                .and_then(|()| {
                    let mut all = crate::Cli::command().disable_help_subcommand(true);
                    all.build();
                    write_pages(&all, &directory)
                })
                .with_context(|| format!("cannot write in {}", directory.display()))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn write_pages(command: &clap::Command, directory: &Path) -> io::Result<()> {
    let page = clap_mangen::Man::new(command.clone());
    page.source(concat!("septum ", env!("CARGO_PKG_VERSION"))).generate_to(directory)?;
    let mut shown = command.get_subcommands().filter(|command| !command.is_hide_set());
    shown.try_for_each(|command| write_pages(command, directory))
}

/// The command line without Septum's calls to itself, which the generator would offer too.
fn public() -> clap::Command {
    let all = crate::Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    clap::Command::new("septum").version(env!("CARGO_PKG_VERSION")).subcommands(shown)
}
