//! `septum doctor`.

mod apparmor;
mod checks;
mod trial;

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anstyle::AnsiColor;
use septum_policy::{Mode, Policy};
use septum_run::config::{self, Sources};
use septum_run::fingerprint::Enforced;
use septum_run::store::{Store, current_project};
use septum_taxonomy::Layer;
use serde_json::json;
pub use trial::Trial;

use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// Install the AppArmor profile, where the host needs one. Asks for root through sudo
    #[arg(long)]
    fix: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if args.fix && apparmor::restricts_namespaces() {
        apparmor::install()?;
        // Root is not restricted, so its trials would show nothing.
        if rustix::process::geteuid().is_root() {
            return Ok(ExitCode::SUCCESS);
        }
        // A profile takes effect at an exec.
        let mut again = Command::new(std::env::current_exe()?);
        return Err(again.arg("doctor").args(args.json.then_some("--json")).exec().into());
    }
    if args.fix {
        report::remark("nothing to install: AppArmor does not restrict user namespaces here");
    }
    let store = Store::open()?;
    septum_run::recover(&store, &|text| report::remark(text))?;
    let checks::Findings { checks, cgroup } = checks::run(&store)?;
    let ok = checks.iter().all(|check| check.ok == Some(true));

    let (project, home) = (current_project()?, std::env::home_dir().unwrap_or_default());
    let (flags, septum) = (Policy::default(), "/proc/self/exe".as_ref());
    let sources =
        Sources { flags, file: None, project: &project, home: &home, command: &[], septum };
    let loaded = config::load(sources, &store)?;
    loaded.remarks.iter().for_each(report::remark);
    let enforced = Enforced {
        policy: &loaded.policy,
        home: &home,
        mode: loaded.policy.run.mode.unwrap_or(Mode::Staged),
        cgroup,
    };
    // A host on which a trial fails has earned no figure.
    let fingerprint = ok.then(|| enforced.fingerprint().to_string());
    let layers =
        if ok { Layer::ALL.map(|layer| enforced.reason(layer)).into() } else { Vec::new() };

    if args.json {
        report::json(
            &json!({ "ok": ok, "checks": checks, "fingerprint": fingerprint, "layers": layers }),
        )?;
        return Ok(ExitCode::from(u8::from(!ok)));
    }
    let mut out = anstream::stdout().lock();
    for check in &checks {
        let (colour, word) = match check.ok {
            Some(true) => (AnsiColor::Green, "ok"),
            Some(false) => (AnsiColor::Red, "missing"),
            None => (AnsiColor::Yellow, "not tried"),
        };
        let (style, detail) =
            (colour.on_default(), check.detail.replace('\n', &format!("\n{:25}", "")));
        writeln!(out, "{style}{word:9}{style:#}  {:13} {detail}", check.name)?;
    }
    if let Some(fingerprint) = fingerprint {
        writeln!(out, "\nA run here has the fingerprint {fingerprint}.")?;
    }
    for reason in layers {
        writeln!(out, "  {} is {}: {}", reason.layer, reason.strength, reason.because)?;
        if let Some(raise) = reason.raise {
            writeln!(out, "     to raise it: {raise}")?;
        }
    }
    Ok(ExitCode::from(u8::from(!ok)))
}
