//! The gate, apply and undo, through the binary.
#![allow(clippy::unwrap_used)]

mod conflicts;
mod crash;
mod gate;
mod live;
mod plans;
mod random;
mod repositories;
mod retention;
mod review;
mod tree;
mod undo;

use septum_testkit::{Ran, Scene};

/// The latest run's changes as `diff --json` lists them: "added a", or "modified b (held)".
fn listed(scene: &Scene) -> Vec<String> {
    let line = |entry: &serde_json::Value| {
        let held = if entry["held"].is_null() { "" } else { " (held)" };
        format!("{} {}{held}", entry["change"].as_str().unwrap(), entry["path"].as_str().unwrap())
    };
    scene.septum(&["diff", "--json"]).exits(0).json().as_array().unwrap().iter().map(line).collect()
}

/// Runs `inside` in a box, then `outside` on the host, and only then lets the run end.
fn beside(scene: &Scene, options: &[&str], inside: &str, outside: &str) -> Ran {
    let run = scene.start(options);
    scene.exec(&run, inside).ok();
    // Files are stamped by a clock that may lag a tick, and a run notes its base in the background.
    scene.sh(&format!("sleep 0.1; {outside}")).ok();
    scene.septum(&["stop", &run])
}

/// A repository whose one commit has the lines 1 to 20 in `a` and in `b`, and ignores `out`.
fn numbered() -> Scene {
    let scene = Scene::new();
    scene.sh("git init -q; seq 20 | tee a > b; echo out > .gitignore; git add .; git commit -qm first").ok();
    scene
}

/// The flags for a policy, which is kept outside the project.
fn policy(scene: &Scene, text: &str) -> [&'static str; 2] {
    scene.write("../policy.toml", text);
    ["--policy", "../policy.toml"]
}
