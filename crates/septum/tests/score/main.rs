//! `septum score` and `septum probe`, from outside the binary.

#![allow(clippy::unwrap_used)]

mod own;
mod probe;
mod promises;
mod score;

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

const SEPTUM: &str = env!("CARGO_BIN_EXE_septum");

struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Ran {
    fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|error| panic!("{error}: {}{}", self.out, self.err))
    }
}

/// Runs Septum with `home` as both its home and its working directory.
fn septum_in(home: &Path, arguments: &[&str], input: &str) -> Ran {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    let mut command = Command::new(SEPTUM);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home).current_dir(home);
    let output = command.args(arguments).stdin(stdin).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

/// Runs Septum with the words of `line`, in a home that it must leave empty.
fn septum(line: &str) -> Ran {
    let home = tempfile::tempdir().unwrap();
    let ran = septum_in(home.path(), &line.split_whitespace().collect::<Vec<_>>(), "");
    assert_eq!(home.path().read_dir().unwrap().count(), 0);
    ran
}
