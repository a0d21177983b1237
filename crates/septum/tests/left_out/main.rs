//! Leaves one layer at a time out of Septum's plan, and expects the probe to notice.
//!
//! No option of `septum` does that, so this program is also the wrapper: `left_out --without LAYER
//! CMD…`. A box must be built from a single thread, which rules out the usual test harness.

#![allow(clippy::unwrap_used)]

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use septum_jail::{Mount, Plan, Rlimits, Step};
use septum_run::{Run, Setup};
use septum_testkit::{Ran, Scene};

/// What is left out, how, and the layers that must fall, with the figure that each falls to.
type Omission = (&'static str, fn(&mut Plan), &'static [(usize, u8)]);

const OMISSIONS: [Omission; 4] = [
    ("limits", |plan| plan.rlimits = Rlimits::default(), &[(2, 0)]),
    ("stage", |plan| bind(plan, &project()), &[(3, 3), (5, 2), (6, 0)]),
    ("stand-ins", without_stand_ins, &[(5, 2)]),
    ("throwaway home", |plan| bind(plan, &std::env::home_dir().unwrap()), &[(3, 1), (5, 2)]),
];

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    match &arguments[..] {
        [flag, layer, command @ ..] if flag == "--without" => return wrap(layer, command),
        [flag, ..] if flag == "--list" => {}
        _ => a_layer_left_out_lowers_its_score(),
    }
    ExitCode::SUCCESS
}

fn a_layer_left_out_lowers_its_score() {
    let scene = Scene::new();
    // The build directory may be closed to the scene's user.
    let wrapper = scene.root.join("bin/left_out");
    std::fs::copy(std::env::current_exe().unwrap(), &wrapper).unwrap();
    let probe = |without: &str| -> Vec<u8> {
        let mut command = scene.command(scene.binary());
        command.args(["probe", "--json", "--"]).arg(&wrapper).args(["--without", without]);
        let layers = Ran::of(&mut command).json()["layers"].take();
        (1..=6).map(|n| layers[format!("L{n}")]["s"].as_u64().unwrap() as u8).collect()
    };
    let whole = probe("nothing");
    for (name, _, falls) in OMISSIONS {
        if name == "limits" && whole[1] == 3 {
            septum_testkit::skip("a cgroup holds the limits here, and it is no part of the plan");
            continue;
        }
        let mut expected = whole.clone();
        for &(layer, figure) in falls {
            assert!(figure < whole[layer - 1], "with nothing left out: {whole:?}");
            expected[layer - 1] = figure;
        }
        assert_eq!(probe(name), expected, "without the {name}");
        println!("test without the {name} ... ok");
    }
}

fn wrap(layer: &OsString, command: &[OsString]) -> ExitCode {
    let edit_plan = OMISSIONS.iter().find(|(name, ..)| layer == name).map(|omission| omission.1);
    let setup = Setup { command: command.into(), edit_plan, ..Setup::default() };
    let run = Run::begin(setup, &|_| {}).unwrap();
    let status = run.attach(run.command()).map(|exit| exit.status);
    ExitCode::from(run.finish(status).unwrap().status)
}

fn project() -> std::path::PathBuf {
    std::env::current_dir().unwrap()
}

/// Shows the host's own directory, writable.
fn bind(plan: &mut Plan, directory: &Path) {
    *mount_at(plan, directory) = Mount::Bind { source: directory.into(), writable: true };
}

fn without_stand_ins(plan: &mut Plan) {
    let Mount::Overlay { lowers, .. } = mount_at(plan, &project()) else { panic!("not staged") };
    lowers.drain(..lowers.len() - 1);
}

fn mount_at<'a>(plan: &'a mut Plan, directory: &Path) -> &'a mut Mount {
    let place = Path::new("root").join(directory.strip_prefix("/").unwrap());
    let mut mounts = plan.steps.iter_mut().filter_map(|step| match step {
        Step::Mount { at, mount } if *at == place => Some(mount),
        _ => None,
    });
    mounts.next_back().unwrap()
}
