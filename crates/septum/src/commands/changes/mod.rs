//! Commands about a run's changes.

mod act;
mod closing;
mod diff;
mod gc;
mod step;
mod target;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

pub use closing::conclude;
use septum_run::review::{Action, OnConflict};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show a run's changes as a patch, also while it is going
    Diff(diff::Args),
    /// Release held changes into the project
    Apply {
        #[command(flatten)]
        args: act::Args,
        /// Write conflicting edits into the file together, between markers
        #[arg(long, conflicts_with = "force")]
        merge: bool,
        /// Replace conflicting edits, which `undo` brings back, and overrule denials
        #[arg(long)]
        force: bool,
    },
    /// Drop held changes; `apply` recovers them until `gc`
    Discard(act::Args),
    /// Take a run's applied changes back; a second undo puts them in again
    Undo {
        #[command(flatten)]
        args: act::Args,
        /// Take later edits back too; a second undo restores them
        #[arg(long)]
        force: bool,
    },
    /// Finish the current step of a run that stays up: its check, then the gate
    Step(step::Args),
    /// Remove what is kept of old runs; held changes stay
    Gc(gc::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let forced = |force| if force { OnConflict::Overwrite } else { OnConflict::Refuse };
        match self {
            Self::Diff(args) => diff::run(&args),
            Self::Apply { args, merge: true, .. } => {
                act::run(&args, Action::Apply, OnConflict::Mark)
            }
            Self::Apply { args, force, .. } => act::run(&args, Action::Apply, forced(force)),
            Self::Discard(args) => act::run(&args, Action::Discard, OnConflict::Refuse),
            Self::Undo { args, force } => act::run(&args, Action::Undo, forced(force)),
            Self::Step(args) => step::run(&args),
            Self::Gc(args) => gc::run(&args),
        }
    }
}

fn has_person() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal() && {
        // A background job that read from the terminal would be stopped.
        rustix::termios::tcgetpgrp(io::stdin())
            .is_ok_and(|group| group == rustix::process::getpgrp())
    }
}

/// The person's answer in lower case. What was typed before the question was shown is no answer.
fn ask(question: &str) -> io::Result<String> {
    rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush)?;
    write!(io::stderr(), "{question} ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_lowercase())
}

/// Whether the person agrees. Without one, only `--yes` does.
fn confirm(question: &str, yes: bool) -> io::Result<bool> {
    if !yes && !has_person() {
        crate::report::remark(format_args!("{question} Nothing was done; pass --yes to agree."));
        return Ok(false);
    }
    Ok(yes || matches!(&*ask(&format!("{question} [y/N]"))?, "y" | "yes"))
}
