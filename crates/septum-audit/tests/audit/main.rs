#![allow(clippy::unwrap_used)]

mod fuzz;
mod tampering;
mod witness;
mod writing;

use std::fs;
use std::path::PathBuf;

use septum_audit::*;

const RUN: &str = "run1";

/// A state directory with one run's log.
struct Home {
    dir: tempfile::TempDir,
    ledger: Ledger,
    path: PathBuf,
}

impl Home {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self {
            ledger: Ledger::open(dir.path()).unwrap(),
            path: dir.path().join("audit.jsonl"),
            dir,
        }
    }

    /// Ten records: the first is signed, and the last is the final checkpoint.
    fn finished() -> Self {
        let home = Self::new();
        home.write(9, Options::default()).finish().unwrap();
        home
    }

    fn write(&self, records: usize, options: Options) -> Log {
        let log = Log::create(&self.path, identity(RUN), &self.ledger, options).unwrap();
        (1..=records).for_each(|n| log.append(&exec(&format!("/bin/tool{n}"))).unwrap());
        log
    }

    fn reopen(&self) -> Log {
        Log::reopen(&self.path, RUN, &self.ledger, None).unwrap()
    }

    fn lines(&self) -> Vec<String> {
        fs::read_to_string(&self.path).unwrap().lines().map(str::to_owned).collect()
    }

    fn edit(&self, change: impl FnOnce(&mut Vec<String>)) {
        let mut lines = self.lines();
        change(&mut lines);
        fs::write(&self.path, lines.iter().flat_map(|line| [line, "\n"]).collect::<String>())
            .unwrap();
    }

    /// With the secret key and the ledger.
    fn verify(&self) -> Report {
        let anchors = self.ledger.read().unwrap().runs.remove(RUN).unwrap();
        verify(&self.path, Trust::Secret(self.ledger.key()), &anchors).unwrap()
    }

    /// With nothing but the public key, as text.
    fn verify_elsewhere(&self) -> Report {
        let key = self.ledger.key().public().to_string().parse().unwrap();
        verify(&self.path, Trust::Public(key), &Anchors::default()).unwrap()
    }
}

fn identity(run_id: &str) -> Identity {
    Identity { run_id: run_id.into(), actor: Some("agent".into()), ..Identity::default() }
}

fn exec(program: &str) -> Event {
    Event {
        capability: Some("process.exec".into()),
        resource: Some(program.into()),
        decision: Some(Decision::Allow),
        ..Event::default()
    }
}

/// The records between which a report places its fault.
#[track_caller]
fn blamed(report: Report) -> (u64, u64) {
    assert_eq!(report.status, Status::Broken, "{report:?}");
    report.fault.map(|fault| (fault.record, fault.through)).unwrap()
}
