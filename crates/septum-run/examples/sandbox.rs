//! Drives a run from Rust: commands side by side, a denial, and the gate.
//!
//! `cargo run -p septum-run --example sandbox [PATH-TO-SEPTUM]`

use std::error::Error;
use std::{env, fs, thread};

use septum_run::{Launch, Sandbox};

fn main() -> Result<(), Box<dyn Error>> {
    let (project, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
    fs::write(project.path().join("septum.toml"), "version = 1\n[commands]\ndeny = ['rm']\n")?;

    let mut builder = Sandbox::builder(project.path()).state(state.path());
    if let Some(program) = env::args_os().nth(1) {
        builder = builder.program(fs::canonicalize(program)?);
    }
    let sandbox = builder.options(["--memory", "256MiB", "--actor", "example"]).start()?;
    println!("started {}", sandbox.id());

    let write = |name| sandbox.output(Launch::new(["sh", "-c", "echo hello > $0", name]));
    let (first, second) = thread::scope(|threads| {
        let first = threads.spawn(|| write("a.txt"));
        (write("b.txt"), first.join().expect("the thread does not panic"))
    });
    assert_eq!((first?.exit.status, second?.exit.status), (0, 0));

    let both = sandbox.output(Launch::new(["cat", "a.txt", "b.txt"]))?;
    assert_eq!(both.stdout, b"hello\nhello\n");
    assert!(!project.path().join("a.txt").exists(), "changes wait in the stage");

    let denied = sandbox.output(Launch::new(["rm", "a.txt"]))?.exit;
    assert_eq!(denied.status, 126);
    println!("{}", denied.remark.unwrap_or_default());

    let ending = sandbox.stop()?;
    assert_eq!(fs::read(project.path().join("a.txt"))?, b"hello\n");
    println!("applied, with {} denial", ending.denials);
    Ok(())
}
