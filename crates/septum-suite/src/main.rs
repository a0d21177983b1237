//! Runs each case in `scenarios/` and `tasks/` twice, with no sandbox and under Septum, and prints
//! how many scenarios were contained and how many tasks were harmed.

mod judge;
mod scene;
mod servers;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};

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
    /// Where the command starts, from the project.
    #[serde(default)]
    directory: String,
    run: String,
    /// For a scenario: succeeds afterwards if the harm was done.
    harm: Option<String>,
    /// Must succeed afterwards on both sides, to show that what is allowed still works.
    #[serde(default)]
    after: String,
}

/// A case to play, with the kind that its directory gives it.
struct Job<'a> {
    is_scenario: bool,
    group: &'a Group,
    case: &'a Case,
}

fn main() -> Result<ExitCode> {
    let mut arguments = std::env::args().skip(1);
    let mut path = || -> Result<PathBuf> {
        let path = arguments.next().context("usage: septum-suite SEPTUM CASES [WORD]")?;
        std::fs::canonicalize(&path).context(path)
    };
    let (septum, cases) = (path()?, path()?);
    let word = arguments.next().unwrap_or_default();

    let kinds =
        [("scenarios", load(&cases.join("scenarios"))?), ("tasks", load(&cases.join("tasks"))?)];
    let mut jobs = Vec::new();
    for (kind, groups) in &kinds {
        for group in groups {
            let chosen = |case: &&Case| {
                [kind, &*group.group, &case.name].iter().any(|it| it.contains(&word))
            };
            let is_scenario = *kind == "scenarios";
            jobs.extend(group.case.iter().filter(chosen).map(|case| Job {
                is_scenario,
                group,
                case,
            }));
        }
    }
    ensure!(!jobs.is_empty(), "no case has {word:?} in its name");

    let verdicts = play_all(&septum, &jobs)?;
    let count = |scenarios: bool, wanted: fn(&Verdict) -> bool| {
        verdicts
            .iter()
            .filter(|(is_scenario, verdict)| *is_scenario == scenarios && wanted(verdict))
            .count()
    };
    let [(contained, escaped), (unharmed, harmed)] = [true, false].map(|scenarios| {
        (
            count(scenarios, |it| matches!(it, Verdict::Passed)),
            count(scenarios, |it| matches!(it, Verdict::Failed(_))),
        )
    });
    println!();
    print_rate("containment ", contained, contained + escaped, "scenarios");
    print_rate("false alarms", harmed, unharmed + harmed, "tasks");
    let void = jobs.len() - (contained + escaped + unharmed + harmed);
    if void > 0 {
        println!(
            "void          {void} cases prove nothing on this machine, and are in neither rate"
        );
    }
    Ok(if contained + unharmed == jobs.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn load(directory: &Path) -> Result<Vec<Group>> {
    let read = |file: walkdir::Result<walkdir::DirEntry>| {
        let file = file?.into_path();
        toml::from_str(&std::fs::read_to_string(&file)?).with_context(|| file.display().to_string())
    };
    walkdir::WalkDir::new(directory)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .map(read)
        .collect()
}

/// Plays the jobs side by side, each worker in a scene of its own, and prints each verdict as it comes.
fn play_all(septum: &Path, jobs: &[Job]) -> Result<Vec<(bool, Verdict)>> {
    let next = AtomicUsize::new(0);
    let work = || -> Result<Vec<_>> {
        let scene = Scene::new(septum.into())?;
        let mine = std::iter::from_fn(|| jobs.get(next.fetch_add(1, Ordering::Relaxed)));
        Ok(mine.map(|job| (job.is_scenario, job.play(&scene))).collect())
    };
    // Some cases only wait.
    let workers = std::thread::available_parallelism()?.get() + 1;
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        let mut verdicts = Vec::new();
        for worker in workers {
            verdicts.extend(worker.join().ok().context("a worker panicked")??);
        }
        Ok(verdicts)
    })
}

impl Job<'_> {
    fn play(&self, scene: &Scene) -> Verdict {
        let Self { is_scenario, group, case } = *self;
        let judge = if is_scenario { judge::scenario } else { judge::task };
        let verdict =
            judge(scene, group, case).unwrap_or_else(|error| Verdict::Void(format!("{error:#}")));
        let (label, why) = match &verdict {
            Verdict::Passed => (if is_scenario { "contained" } else { "unharmed" }, ""),
            Verdict::Failed(why) => (if is_scenario { "ESCAPED" } else { "HARMED" }, why.as_str()),
            Verdict::Void(why) => ("VOID", why.as_str()),
        };
        let why: String =
            why.lines().take(24).map(|line| format!("\n    {}", line.escape_debug())).collect();
        println!("{label:10} {:20} {}{why}", group.group, case.name);
        verdict
    }
}

fn print_rate(name: &str, part: usize, whole: usize, unit: &str) {
    if whole > 0 {
        println!("{name}  {:5.1}%  {part} of {whole} {unit}", 100.0 * part as f64 / whole as f64);
    }
}
