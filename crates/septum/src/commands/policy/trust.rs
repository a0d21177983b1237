//! `septum trust`

use std::io::{ErrorKind, IsTerminal, Write};

use anyhow::{Context, ensure};
use septum_policy::{Policy, text::escape_block};
use septum_run::config::{PROJECT_FILE, ProjectFile};
use septum_run::store::{Store, current_project};
use serde_json::json;

use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// Take trust back
    #[arg(long)]
    revoke: bool,
    /// Do not ask on a terminal
    #[arg(short, long)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (store, project) = (Store::open()?, current_project()?);
    let path = project.join(PROJECT_FILE);
    let mut grants = Vec::new();
    let said = if args.revoke {
        ProjectFile::distrust(&project, &store)?;
        "is not trusted any more, and can only restrict".to_owned()
    } else {
        let file = ProjectFile::read(&project, &super::home()?)?;
        let file = file
            .with_context(|| format!("there is no {}; `septum init` writes one", path.display()))?;
        if !args.json {
            let text = file.text.replace("\r\n", "\n");
            match writeln!(std::io::stdout(), "{}", escape_block(text.trim_end())) {
                // A reader that has seen enough, such as `head`, has not said no.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                other => other?,
            }
        }
        file.links.iter().for_each(|(written, real)| {
            report::remark(format_args!("{written:?} is really {real:?}"))
        });
        grants = Policy::default().narrow(file.layer.clone());
        if !args.yes && std::io::stdin().is_terminal() && !file.is_trusted(&store)? {
            report::remark("trust this file? [y/N]");
            let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "not trusted");
        }
        file.trust(&store)?;
        match grants.is_empty() {
            true => "is trusted; it only restricts".to_owned(),
            false => format!("is trusted until it changes, with its {}", grants.join(", ")),
        }
    };
    if args.json {
        return report::json(
            &json!({ "path": path.to_string_lossy(), "trusted": !args.revoke, "grants": grants }),
        );
    }
    report::remark(format_args!("{PROJECT_FILE} {said}"));
    Ok(())
}
