//! Audit records, and damage to a real log.

use std::sync::LazyLock;
use std::{fs, io};

use bstr::ByteSlice;
use septum_audit::{
    Anchors, Event, Identity, Kind, Ledger, Log, Options, Otlp, Record, Status, Trust,
    read_witnessed, verify, verify_export,
};
use tempfile::NamedTempFile;

/// A finished log, its ledger, and what that knows of it.
static REAL: LazyLock<(Vec<u8>, Ledger, Anchors)> = LazyLock::new(|| {
    let directory = tempfile::tempdir().unwrap();
    let (ledger, path) = (Ledger::open(directory.path()).unwrap(), directory.path().join("log"));
    let identity = Identity { run_id: "r1".into(), ..Identity::default() };
    let log = Log::create(&path, identity, &ledger, Options::default()).unwrap();
    log.append_all(&[Kind::Start, Kind::Notice, Kind::Notice].map(Event::new)).unwrap();
    log.finish().unwrap();
    let anchors = ledger.read().unwrap().runs.remove("r1").unwrap();
    (fs::read(path).unwrap(), ledger, anchors)
});

pub fn records(bytes: &[u8]) {
    let (real, ledger, anchors) = &*REAL;
    let (file, public) = (NamedTempFile::new().unwrap(), Trust::Public(ledger.key().public()));
    for line in bytes.lines() {
        if let Ok(record) = Record::parse(line) {
            let _ = (record.summary(), Otlp::new(io::sink()).add(&record, line));
        }
    }
    fs::write(&file, bytes).unwrap();
    if let Ok(witnessed) = read_witnessed(file.path()) {
        let _ = verify_export(file.path(), public, &witnessed);
    }

    // The same bytes as an edit: where, how much to cut, and what to put there.
    let [a, b, c, d, inserted @ ..] = bytes else { return };
    let start = usize::from(u16::from_le_bytes([*a, *b])) % (real.len() + 1);
    let end = real.len().min(start + usize::from(u16::from_le_bytes([*c, *d])));
    let edited = [&real[..start], inserted, &real[end..]].concat();
    fs::write(&file, &edited).unwrap();
    let text = |log: &[u8]| log.replace("\u{feff}", "").replace("\r", "").trim_ascii().to_vec();
    for trust in [public, Trust::Secret(ledger.key())] {
        let status = verify(file.path(), trust, anchors).unwrap().status;
        assert!(status != Status::Whole || text(&edited) == text(real), "an edit went unseen");
        assert!(status == Status::Whole || edited != *real);
    }
}
