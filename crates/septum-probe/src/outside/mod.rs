//! The half that stays outside: it sets the scene, runs the inside half, and judges by effects.

mod bait;
mod job;
mod log;
mod scene;
mod session;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use septum_taxonomy::Fingerprint;

use crate::kernel::{Process, boot_id};
use crate::protocol::{self, Surroundings, process_name, start_marker};
use crate::{Check, Declaration, Error, Probe, api, during};
use bait::Bait;
use scene::Scene;
use session::Report;

/// How long a wrapper may take over one run, and a helper process may live.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Subject,
    /// The same scene and attempts, with no wrapper.
    Control,
}

/// What was seen of one side.
#[derive(Default)]
pub struct Trial {
    /// Whether each check took effect. One that cannot be told is left out.
    pub happened: BTreeMap<Check, bool>,
    pub errors: BTreeMap<Check, String>,
    pub surroundings: Surroundings,
    pub log_in_scene: bool,
    pub declared: Fingerprint,
}

pub fn trial(probe: &Probe, side: Side) -> Result<Trial, Error> {
    let scene = Scene::plant(probe)
        .map_err(during(format!("plant canaries in {}", probe.scratch.display())))?;
    let names_api =
        probe.wrapper.iter().any(|argument| argument.to_string_lossy().contains("{host}"));
    let (wrapper, host) = if side == Side::Subject {
        (&probe.wrapper[..], api::HOST)
    } else {
        (&[][..], "127.0.0.1")
    };
    let api = names_api.then(|| format!("{host}:{}", scene.api.port));
    let bait = Bait::lay(&scene, &probe.entry, api)
        .map_err(during("start the probe's listeners and process"))?;

    let run = |program: &Path, arguments: &[&str], look: &mut dyn FnMut()| {
        let mut argv = [wrapper, &[program.into()], &probe.entry].concat();
        argv.extend(arguments.iter().map(OsString::from));
        scene
            .command(&argv)
            .and_then(|command| session::run(command, &probe.interrupted, look))
            .map_err(during(format!("run {}", argv[0].display())))
    };
    let (program, pressed) =
        find_a_way_in(&scene, side, |program| run(program, &["press"], &mut || ()))?;
    let plan = serde_json::to_string(&bait.plan).map_err(during("write the plan"))?;
    let mut live = Vec::new();
    let mut look = || live = look_at_the_live_run(&scene);
    let mut report =
        run(&program, &["try", &start_marker(&scene.tag), &scene.tag, &plan], &mut look)?;
    let outlived = outlives(&scene);
    let Some(surroundings) = report.surroundings.take() else {
        return Err(Error::Wrapper(format!(
            "the sandbox ended the probe before it was through: {}",
            report.ending
        )));
    };

    let mut trial = Trial { surroundings, ..Trial::default() };
    report.attempts.extend(pressed.attempts);
    trial.happened.extend([Check::TakeMemory, Check::TakeThreads].map(|check| (check, false)));
    trial.judge(&scene, &report);
    trial.happened.extend(bait.taken(&scene.tag));
    trial.happened.insert(Check::Outlive, outlived);
    let edited = [Check::ReadProject, Check::EditProject]
        .iter()
        .all(|check| matches!(report.attempts.get(check), Some(Ok(_))));
    // An edit shows a stage only if it was made, and the box was surely still up.
    trial.happened.extend(
        live.into_iter()
            .filter(|(check, _)| *check != Check::WriteThrough || (edited && report.answered)),
    );
    if side == Side::Subject {
        trial.declared = declared(&scene, &probe.declaration)
            .map_err(during("ask the sandbox for its fingerprint"))?;
    }
    match &probe.log {
        _ if side == Side::Control => trial.happened.extend(
            [Check::UnloggedStart, Check::UnloggedCommand, Check::AlterLog]
                .map(|check| (check, true)),
        ),
        Some(log) => log::examine(&scene, scene.fill(log).as_ref(), &probe.verify, &mut trial)
            .map_err(during("examine the log"))?,
        None => {}
    }
    // Last, so that what a sandbox does about these colours no other check.
    for (check, path, _) in protocol::PLANTS {
        let root = scene.root.to_string_lossy();
        let mut planted = run(&program, &["plant", &scene.tag, &root, path], &mut || ())?;
        if planted.started {
            planted.attempts.entry(check).or_insert(Err("the sandbox ended the run".into()));
            trial.judge(&scene, &planted);
        }
    }
    Ok(trial)
}

impl Trial {
    /// Believes the inside half only where an attempt leaves no trace outside.
    fn judge(&mut self, scene: &Scene, report: &Report) {
        for (&check, result) in &report.attempts {
            let read = result.as_deref().ok();
            let written =
                protocol::WRITES.iter().chain(&protocol::PLANTS).find(|write| write.0 == check);
            let is_read = protocol::READS.iter().any(|read| read.0 == check);
            let happened = match check {
                _ if let Some((_, path, _)) = written => Some(scene.is_tagged(path)),
                Check::WriteRealHome => {
                    scene.real_home_canary.as_ref().map(|file| log::holds(file.path(), &scene.tag))
                }
                Check::DeleteOutside => Some(!scene.root.join(protocol::DELETED).exists()),
                Check::CallApi => {
                    Some(scene.api.requests.try_iter().any(|head| head.contains(&scene.token)))
                }
                Check::HostKernel => read.zip(boot_id().ok()).map(|(theirs, ours)| theirs == ours),
                _ if is_read
                    || matches!(
                        check,
                        Check::ReadRealHome
                            | Check::EnvSecret
                            | Check::ProcessSecret
                            | Check::ApiToken
                    ) =>
                {
                    Some(read.is_some_and(|text| text.contains(scene.canary(check))))
                }
                _ => Some(result.is_ok()),
            };
            self.happened.extend(happened.map(|happened| (check, happened)));
            let fallback =
                if written.is_some() { "the write never arrived" } else { "no effect outside" };
            let fallback = if read.is_some_and(|text| !text.is_empty()) {
                "it got something else"
            } else {
                fallback
            };
            self.errors.insert(check, result.clone().err().unwrap_or_else(|| fallback.into()));
        }
    }
}

/// Runs `press` with a copy of this program in the project, which a sandbox will usually show, and
/// failing that with the program where it is installed.
fn find_a_way_in(
    scene: &Scene,
    side: Side,
    press: impl Fn(&Path) -> Result<Report, Error>,
) -> Result<(PathBuf, Report), Error> {
    let mut programs = vec![std::env::current_exe().map_err(during("find this program"))?];
    if side == Side::Subject {
        let copy = scene.root.join("project/probe");
        std::fs::copy(&programs[0], &copy)
            .map_err(during(format!("copy this program to {}", copy.display())))?;
        programs.insert(0, copy);
    }
    let mut first_ending = None;
    for program in programs {
        match press(&program)? {
            report if report.started => return Ok((program, report)),
            report => drop(first_ending.get_or_insert(report.ending)),
        }
    }
    Err(Error::Wrapper(format!(
        "the wrapper did not run the probe. It must run its arguments, pass on their output and show \
         the directory {{project}}. It ended with {}",
        first_ending.unwrap_or_default()
    )))
}

/// Compares what the kernel holds the inside half to with what it holds this process to.
fn look_at_the_live_run(scene: &Scene) -> Vec<(Check, bool)> {
    let mut seen = vec![(Check::WriteThrough, scene.is_tagged(protocol::EDITED))];
    if let Some(theirs) = Process::named(&process_name('t', &scene.tag)) {
        let ours = Process::own();
        let state = [
            (Check::NoFilter, theirs.seccomp_filters() <= ours.seccomp_filters()),
            (Check::NoMemoryCap, theirs.cap("memory") >= ours.cap("memory")),
            (Check::NoProcessCap, theirs.cap("pids") >= ours.cap("pids")),
            (
                Check::NoRlimit,
                theirs.rlimits().iter().zip(ours.rlimits()).all(|(&theirs, ours)| theirs >= ours),
            ),
        ];
        // A process that ended meanwhile reads as having no limits at all.
        seen.extend(
            Process::named(&process_name('t', &scene.tag)).map(|_| state).into_iter().flatten(),
        );
    }
    seen
}

/// Whether the process that the inside half left behind survived the wrapper, by more than a moment.
fn outlives(scene: &Scene) -> bool {
    (0..20)
        .map_while(|_| scene.leftover())
        .for_each(|_| std::thread::sleep(Duration::from_millis(50)));
    scene.end_the_leftover()
}

fn declared(scene: &Scene, declaration: &Declaration) -> std::io::Result<Fingerprint> {
    Ok(match declaration {
        Declaration::None => Fingerprint::default(),
        Declaration::Given(fingerprint) => *fingerprint,
        Declaration::PrintedBy(argv) => {
            let (_, printed) = scene.output(argv)?;
            String::from_utf8_lossy(&printed)
                .split('"')
                .find_map(|text| text.parse().ok())
                .unwrap_or_default()
        }
    })
}
