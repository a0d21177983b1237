//! The box, its limits and its ends, from outside the binary.
#![allow(clippy::unwrap_used)]

mod boundaries;
mod cleanup;
mod git;
mod home;
mod limits;
mod ordinary;
mod registries;
mod root;
mod stays_up;
mod streams;
mod terminal;

use std::fs;

/// A number of seconds to sleep that no other test uses, by which the sleeper is found.
fn unique_sleep() -> String {
    static COUNT: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    let count = COUNT.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    format!("sleep 600.{}0{count}9", std::process::id())
}

/// How many of the host's processes have exactly this command line.
fn processes(line: &str) -> usize {
    let wanted = line.replace(' ', "\0") + "\0";
    let lines =
        fs::read_dir("/proc").unwrap().flatten().map(|p| fs::read(p.path().join("cmdline")));
    lines.flatten().filter(|line| line == wanted.as_bytes()).count()
}

/// A script that runs Python source.
fn python(source: &str) -> String {
    format!("python3 - <<'END'\n{source}\nEND\n")
}
