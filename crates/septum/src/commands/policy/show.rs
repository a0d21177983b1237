//! `septum policy`

use septum_run::authority::Scrubber;
use septum_run::config::{self, Sources};
use septum_run::store::{Store, current_project};
use serde_json::Value;

use crate::{options::RunOptions, report};

#[derive(clap::Args)]
pub struct Args {
    /// Accepted for uniformity: the output is always JSON
    #[arg(long, hide = true)]
    json: bool,
    /// The command, whose name may choose a profile. It is not run
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
    #[command(flatten)]
    options: RunOptions,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let sources = Sources {
        flags: args.options.layer(),
        file: args.options.policy.as_deref(),
        project: &current_project()?,
        home: &super::home()?,
        command: &args.command,
        septum: &std::env::current_exe()?,
    };
    let mut loaded = config::load(sources, &Store::open()?)?;
    loaded.remarks.iter().for_each(report::remark);
    let scrubber = Scrubber::new(&loaded.policy);
    loaded.policy.env.set.values_mut().for_each(|value| scrubber.scrub(value));
    let mut shown = serde_json::to_value(&loaded.policy)?;
    prune(&mut shown);
    report::json(&shown)
}

/// Drops what is unset. An empty list stays where it means "nothing", and not "no rule".
fn prune(value: &mut Value) {
    let Value::Object(table) = value else { return };
    table.retain(|key, value| {
        prune(value);
        match value {
            Value::Null => false,
            Value::Object(table) => !table.is_empty(),
            Value::Array(list) => {
                !list.is_empty() || ["allow", "tools", "$within"].contains(&key.as_str())
            }
            _ => true,
        }
    });
}
