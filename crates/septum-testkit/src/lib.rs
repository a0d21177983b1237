//! Runs the `septum` binary in tests, as an ordinary user with a throwaway home.
//!
//! `SEPTUM_TEST_BINARY` names another binary than the one that Cargo built.
#![allow(clippy::unwrap_used)]

mod process;
mod scene;
mod terminal;
mod tmux;

use std::time::{Duration, Instant};

pub use process::{Ran, Running};
pub use scene::Scene;
pub use terminal::Terminal;
pub use tmux::Tmux;

/// Longer than anything should take, also under emulation. It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(480);

/// Polls until `done`.
#[track_caller]
pub fn eventually(what: &str, mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < PATIENCE / 4, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Says, past the test runner's capture, that a test cannot run here.
pub fn skip(reason: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let line = format!("SKIPPED {test}: {reason}\n");
    let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
