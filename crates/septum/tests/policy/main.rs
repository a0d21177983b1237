//! Layers, trust, leases, rules and approvals, from outside the binary.
#![allow(clippy::unwrap_used)]

mod approvals;
mod commands;
mod dialog;
mod init;
mod layers;
mod leases;
mod rego;

use septum_testkit::Scene;
use serde_json::Value;

/// Gives every run of the scene this policy, as the user's own.
fn configure(scene: &Scene, policy: &str) {
    scene.write("../.config/septum/config.toml", format!("version = 1\n{policy}"));
}

/// The rule behind each of the latest run's denials, one to a line.
fn reasons(scene: &Scene) -> String {
    let denials = scene.septum(&["why", "--json"]).json();
    denials.as_array().unwrap().iter().map(|denial| text(&denial["rule"]) + "\n").collect()
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}
