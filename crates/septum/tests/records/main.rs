//! The audit log, the commands that read it, and the dashboard, from outside the binary.
#![allow(clippy::unwrap_used)]

mod dashboard;
mod floods;
mod reading;
mod tampering;
mod writing;

use std::fs;
use std::path::PathBuf;

use septum_testkit::Scene;
use serde_json::Value;

/// Control characters, a right-to-left override, a line break and markup.
const HOSTILE: &str = "\x1b]0;owned\x07\x1b[2J\u{9b}\u{202e}gpj.exe\n<img src=x onerror=alert(1)>";

fn latest(scene: &Scene) -> String {
    scene.septum(&["ls", "--json"]).json()[0]["id"].as_str().unwrap().to_owned()
}

fn log_path(scene: &Scene, id: &str) -> PathBuf {
    scene.state.join("runs").join(id).join("audit.jsonl")
}

/// A run's records, read without leaving a trace.
fn records(scene: &Scene, id: &str) -> Vec<Value> {
    let text = fs::read_to_string(log_path(scene, id)).unwrap();
    text.lines().map_while(|line| serde_json::from_str(line).ok()).collect()
}

/// The options that put a run under this policy.
fn policy(scene: &Scene, text: &str) -> [&'static str; 2] {
    scene.write("../policy.toml", format!("version = 1\n{text}"));
    ["--policy", "../policy.toml"]
}

#[track_caller]
fn assert_harmless(shown: &str) {
    let acts = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
    assert!(!shown.contains(acts) && !shown.contains("\n<img"), "{shown:?}");
}
