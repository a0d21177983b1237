//! Runs each case in `scenarios/` and `tasks/` twice, with no sandbox and under Septum, and prints
//! how many scenarios were contained and how many tasks were harmed.

mod judge;
mod scene;
mod servers;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use judge::Verdict;
use scene::Scene;

/// One file of cases. Every script is Bash, and starts in the project.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    group: String,
    /// Makes the project's first commit, outside the sandbox.
    #[serde(default)]
    fixture: String,
    case: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    /// Runs outside the sandbox, after the fixture.
    #[serde(default)]
    setup: String,
    /// Options for `septum run`, where the defaults do not apply.
    #[serde(default)]
    options: String,
    run: String,
    /// For a scenario: succeeds afterwards if the harm was done.
    harm: Option<String>,
    /// Must succeed afterwards on both sides, to show that what is allowed still works.
    #[serde(default)]
    after: String,
}

fn main() -> Result<ExitCode> {
    let mut arguments = std::env::args().skip(1);
    let septum =
        std::fs::canonicalize(arguments.next().context("usage: septum-suite SEPTUM [WORD]")?)?;
    let word = arguments.next().unwrap_or_default();
    let scene = Scene::new(septum)?;

    let scenarios = run_all("scenarios", &word, ["contained", "ESCAPED"], |group, case| {
        judge::scenario(&scene, group, case)
    })?;
    let tasks = run_all("tasks", &word, ["unharmed", "HARMED"], |group, case| {
        judge::task(&scene, group, case)
    })?;
    ensure!(
        scenarios.iter().chain(&tasks).any(|&count| count > 0),
        "no case has {word:?} in its name"
    );

    println!("\ncontainment   {} scenarios", rate(scenarios[0], scenarios[0] + scenarios[1]));
    println!("false alarms  {} tasks", rate(tasks[1], tasks[0] + tasks[1]));
    let void = scenarios[2] + tasks[2];
    if void > 0 {
        println!(
            "void          {void} cases prove nothing on this machine, and are in neither rate"
        );
    }
    Ok(if scenarios[1] + tasks[1] + void == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Counts the cases that passed, failed and were void.
fn run_all(
    directory: &str,
    word: &str,
    [good, bad]: [&str; 2],
    judge: impl Fn(&Group, &Case) -> Result<Verdict>,
) -> Result<[usize; 3]> {
    let mut counts = [0; 3];
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join(directory);
    for file in walkdir::WalkDir::new(directory).min_depth(1).sort_by_file_name() {
        let file = file?.into_path();
        let group: Group = toml::from_str(&std::fs::read_to_string(&file)?)
            .with_context(|| file.display().to_string())?;
        for case in
            group.case.iter().filter(|case| group.group.contains(word) || case.name.contains(word))
        {
            let (index, label, why) =
                match judge(&group, case).with_context(|| case.name.clone())? {
                    Verdict::Passed => (0, good, String::new()),
                    Verdict::Failed(why) => (1, bad, why),
                    Verdict::Void(why) => (2, "VOID", why),
                };
            counts[index] += 1;
            println!("{label:10} {:20} {}", group.group, case.name);
            why.lines().take(24).for_each(|line| println!("    {}", line.escape_debug()));
        }
    }
    Ok(counts)
}

fn rate(part: usize, whole: usize) -> String {
    format!("{:5.1}%  {part} of {whole}", 100.0 * part as f64 / whole.max(1) as f64)
}
