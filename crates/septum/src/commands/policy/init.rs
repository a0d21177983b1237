//! `septum init`

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, ensure};
use septum_run::config::{Ecosystem, PROJECT_FILE, ProjectFile, Registry, Tools, learn_registries};
use septum_run::store::{Store, current_project};
use serde_json::json;

use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// Replace the septum.toml that is there
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (store, project) = (Store::open()?, current_project()?);
    let path = project.join(PROJECT_FILE);
    let exists = path.symlink_metadata().is_ok();
    ensure!(
        args.force || !exists,
        "{} exists; `septum trust` accepts it, and --force replaces it",
        path.display()
    );

    let kinds = Ecosystem::of(&project);
    let names: Vec<_> = kinds.iter().map(|kind| kind.name).collect();
    if !kinds.is_empty() {
        report::remark(format_args!(
            "fetching one small package in a box, to see which hosts are used by {}",
            names.join(", ")
        ));
    }
    let registries = learn_registries(&kinds, &env::current_exe()?, &store)?;
    let text = compose(&project, &kinds, &registries)?;

    let write = || {
        if exists {
            fs::remove_file(&path)?;
        }
        fs::File::create_new(&path)?.write_all(text.as_bytes())
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    // A live run could have changed it meanwhile.
    let file = ProjectFile::read(&project, &super::home()?)?.filter(|file| file.text == text);
    file.with_context(|| format!("{} changed while it was written", path.display()))?
        .trust(&store)?;

    if args.json {
        report::json(
            &json!({ "path": path.to_string_lossy(), "trusted": true, "kinds": names, "content": text }),
        )?;
    } else {
        write!(std::io::stdout(), "{text}")?;
    }
    for (name, registry) in names.iter().zip(&registries) {
        if let Some(trouble) = &registry.trouble {
            report::remark(format_args!(
                "the trial with {name} failed, so a host may be missing: {trouble}"
            ));
        }
    }
    report::remark(format_args!("wrote {PROJECT_FILE} and trusted it"));
    Ok(())
}

fn compose(
    project: &Path,
    kinds: &[&Ecosystem],
    registries: &[Registry],
) -> Result<String, std::fmt::Error> {
    let mut text = String::from(HEAD);
    for (kind, registry) in kinds.iter().zip(registries) {
        registry
            .rules
            .iter()
            .try_for_each(|rule| writeln!(text, "  \"{rule}\", # {}", kind.name))?;
    }
    text.push_str("]\n");
    if kinds.iter().any(|kind| kind.name == "npm") {
        text.push_str(NPM);
    }

    text.push_str(
        "\n# What `septum mcp` offers to run. A tool has no network but its own.\n[tools]\n",
    );
    for (nth, (kind, registry)) in kinds.iter().zip(registries).enumerate() {
        let Tools { test, lint, install } = kind.tools(project);
        let suffix = if nth == 0 { String::new() } else { format!("_{}", kind.name) };
        let list = |command: String| format!("{:?}", command.split(' ').collect::<Vec<_>>());
        let network: Vec<_> = registry.rules.iter().map(ToString::to_string).collect();
        let install =
            install.map(|argv| format!("{{ argv = {}, network = {network:?} }}", list(argv)));
        for (name, tool) in
            [("run_test", test.map(list)), ("run_linter", lint.map(list)), ("install", install)]
        {
            tool.iter().try_for_each(|tool| writeln!(text, "{name}{suffix} = {tool}"))?;
        }
    }
    Ok(text + TAIL)
}

const HEAD: &str = "\
# What a command may do under `septum run` in this project.
# After a change, run `septum trust`: until then this file can only restrict.
version = 1

# A rule is [METHOD,… ]HOST[:PORT][/PATH]. `septum why --policy` prints what a run lacked.
[network]
allow = [
";

const NPM: &str = r#"
[env]
set = { npm_config_audit = "false" } # an audit is a POST, which the rules above refuse
"#;

const TAIL: &str = r#"
# [files]
# hide = ["secrets/**"]

# The box gets a stand-in, and only this host the real value.
# [secrets.API_TOKEN]
# from = { env = "API_TOKEN" }
# hosts = ["api.example.com"]

# [commands]
# deny = ["git push --force"]
# ask = ["terraform apply"]

# Past these, all changes are held for review.
# [changes]
# only = ["src/**", "tests/**"]
# max_files = 20

# [limits]
# memory = "4GiB"
# timeout = "30m"
"#;
