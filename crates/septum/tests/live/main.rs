//! A box that writes straight to the project, while a person works in it too.
#![allow(clippy::unwrap_used)]

mod arrivals;
mod projects;
mod protected;
mod secrets;
mod sharing;

use septum_testkit::Scene;

/// A repository after `setup`, and a live run that stays up in it.
fn live(setup: &str) -> (Scene, String) {
    let scene = Scene::with_git();
    scene.sh(setup).ok();
    let run = scene.start(&["--live"]);
    (scene, run)
}

/// The paths that the latest run holds.
fn held(scene: &Scene) -> Vec<String> {
    let changes = scene.septum(&["diff", "--json"]).json();
    let held = changes.as_array().unwrap().iter().filter(|change| !change["held"].is_null());
    let mut paths: Vec<_> =
        held.map(|change| change["path"].as_str().unwrap().to_owned()).collect();
    paths.sort();
    paths
}

/// Asserts that the box sees a stand-in in the file, and not the value.
#[track_caller]
fn assert_masked(scene: &Scene, run: &str, path: &str) {
    let text = scene.exec(run, &format!("cat {path}")).ok().to_owned();
    assert!(text.contains("septum-standin-") && !text.contains("CANARY"), "{path}: {text}");
}
