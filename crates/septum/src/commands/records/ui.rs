//! `septum ui`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use septum_ui::Dashboard;

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Print the address as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let dashboard = Dashboard::bind(super::current_store()?, args.port)
        .with_context(|| format!("cannot listen on 127.0.0.1:{}", args.port))?;
    let url = dashboard.url();
    if args.json {
        writeln!(io::stdout(), "{}", serde_json::json!({ "url": url }))?;
    } else {
        writeln!(io::stdout(), "{url}")?;
        crate::report::remark(
            "open this address, and keep it to yourself; Ctrl-C ends the dashboard",
        );
    }
    dashboard.serve()?;
    Ok(ExitCode::SUCCESS)
}
