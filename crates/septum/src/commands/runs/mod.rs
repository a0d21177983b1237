//! Commands that start, enter and end runs.

mod doctor;
mod exec;
mod run;
mod start;

use std::process::ExitCode;

pub use run::Args as RunArgs;
use septum_run::store::{RunDir, Store, current_project};
use septum_run::{Client, Ending};

use crate::report;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run one command in a new box, then pass its changes through the gate
    Run(run::Args),
    /// Start a run that stays up between commands, and print its id
    Start(start::Args),
    /// Run a command in a run that stays up
    Exec(exec::Args),
    /// End a run through the gate
    Stop(Target),
    /// Freeze every process of a run
    Pause(Target),
    /// Continue a run that is paused or was taken over
    Resume(Target),
    /// Try each mechanism of the box on this host, and name what is missing
    Doctor(doctor::Args),
    /// The supervisor of a run that stays up
    #[command(hide = true)]
    Supervise(start::SuperviseArgs),
    /// The half of a doctor's trial that runs in the box
    #[command(hide = true, subcommand)]
    Trial(doctor::Trial),
}

#[derive(clap::Args)]
pub struct Target {
    /// An id, a unique prefix or a name [default: this project's latest live run]
    run: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => run::run(args),
            Self::Start(args) => start::run(&args),
            Self::Supervise(args) => start::supervise(&args),
            Self::Exec(args) => exec::run(args),
            Self::Doctor(args) => doctor::run(&args),
            Self::Trial(trial) => trial.run(),
            Self::Pause(target) => target.order(Client::pause),
            Self::Resume(target) => target.order(Client::resume),
            Self::Stop(target) => {
                let (run, client) = connect(target.run.as_deref())?;
                let ending = client.stop()?;
                if target.json {
                    report::json(&ending)?;
                }
                conclude(run.store(), &ending)
            }
        }
    }
}

impl Target {
    fn order(&self, order: impl Fn(&Client) -> septum_run::Result<()>) -> anyhow::Result<ExitCode> {
        let (run, client) = connect(self.run.as_deref())?;
        order(&client)?;
        if self.json {
            report::json(&run.store().get(run.id())?.meta().listing())?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Reaches the supervisor of the run that a person means.
pub fn connect(word: Option<&str>) -> anyhow::Result<(RunDir, Client)> {
    let store = Store::open()?;
    // An id needs no search for the project, which `exec` would feel.
    let run = match word.filter(|word| !word.contains(['/', '.'])).map(|id| store.get(id)) {
        Some(Ok(run)) => run,
        _ => store.resolve_live(word, &current_project()?)?,
    };
    let client = Client::connect(&run).inspect_err(|_| {
        let _ = septum_run::recover(&store, &|text| report::remark(text));
    })?;
    Ok((run, client))
}

/// Says how a run ended and what to type next, and gives the status to exit with.
pub fn conclude(store: &Store, ending: &Ending) -> anyhow::Result<ExitCode> {
    let Ending { run_id, denials, .. } = ending;
    ending.remarks.iter().for_each(report::remark);
    match denials {
        0 => {}
        1 => report::remark(format_args!("1 request was denied: `septum why {run_id}`")),
        _ => report::remark(format_args!("{denials} requests were denied: `septum why {run_id}`")),
    }
    let mut outcome = ending.outcome.clone();
    outcome.reason.take_if(|reason| ending.remarks.contains(reason));
    super::changes::conclude(store, run_id, &outcome)?;
    Ok(ending.status.into())
}
