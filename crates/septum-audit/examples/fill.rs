//! Writes a finished log of typical records, for measuring: `fill DIRECTORY RECORDS`.
//!
//! `septum audit verify --file DIRECTORY/audit.jsonl --key KEY` checks it, with the key printed.

use std::path::PathBuf;
use std::time::Instant;

use septum_audit::{Decision, Event, Identity, Ledger, Log, Options};
use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, directory, records] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: fill DIRECTORY RECORDS".into());
    };
    let directory = PathBuf::from(directory);
    let start = Instant::now();
    let ledger = Ledger::open(&directory)?;
    let identity = Identity {
        run_id: "0123456789ab".into(),
        trace_id: Some("ab".repeat(16)),
        actor: Some("agent".into()),
        tenant: Some("default".into()),
        policy_version: Some("cd".repeat(32)),
    };
    let log = Log::create(&directory.join("audit.jsonl"), identity, &ledger, Options::default())?;
    for n in 0..records.parse::<u64>()? {
        log.append(&Event {
            capability: Some("process.exec".into()),
            resource: Some("/usr/bin/cc".into()),
            operation: Some("exec".into()),
            request_digest: Some(format!("{n:064x}")),
            decision: Some(Decision::Allow),
            lease: Some("L1".into()),
            detail: Some(json!({ "args": ["cc", "-O2", "-c", format!("src/file{n}.c")] })),
            ..Event::default()
        })?;
    }
    log.finish()?;
    eprintln!("written in {:?}", start.elapsed());
    println!("{}", ledger.key().public());
    Ok(())
}
