//! Each way of changing a log, and the record that verification names.

use sha2::{Digest, Sha256};

use crate::*;

#[test]
fn an_untouched_log_is_whole() {
    let home = Home::finished();
    let whole = Report { status: Status::Whole, records: 10, signed: 10, fault: None };
    assert_eq!((home.verify(), home.verify_elsewhere()), (whole.clone(), whole));
}

#[test]
fn a_changed_removed_moved_or_inserted_record_is_named() {
    type Change = fn(&mut Vec<String>);
    let cases: [(u64, Change); 7] = [
        (4, |lines| lines[3] = lines[3].replace("tool4", "tool0")),
        (1, |lines| drop(lines.remove(0))),
        (5, |lines| drop(lines.remove(4))),
        (3, |lines| lines.swap(2, 6)),
        (7, |lines| lines.insert(6, lines[5].clone())),
        (2, |lines| lines.insert(1, String::new())),
        (11, |lines| lines.push(lines[9].clone())),
    ];
    for (record, change) in cases {
        let home = Home::finished();
        home.edit(change);
        assert_eq!(blamed(home.verify()), (record, record));
        assert_eq!(blamed(home.verify_elsewhere()), (record, record));
    }
}

#[test]
fn a_record_of_another_run_does_not_fit() {
    let (home, other) = (Home::finished(), tempfile::tempdir().unwrap());
    let path = other.path().join("log");
    let log = Log::create(&path, identity("run2"), &home.ledger, Options::default()).unwrap();
    log.append_all(&[exec("a"), exec("b"), exec("c")]).unwrap();
    let foreign = fs::read_to_string(&path).unwrap();
    home.edit(|lines| lines[1] = foreign.lines().nth(1).unwrap().into());
    assert_eq!(blamed(home.verify()), (2, 2));
    fs::copy(path, &home.path).unwrap();
    assert_eq!(blamed(home.verify()), (1, 1));
}

#[test]
fn a_cut_tail_is_named_also_once_the_log_has_gone_on() {
    for kept in [0, 1, 6, 9] {
        let home = Home::finished();
        home.edit(|lines| lines.truncate(kept));
        let missing = kept as u64 + 1;
        assert_eq!(blamed(home.verify()), (missing, missing));
        assert_eq!(home.verify_elsewhere().status, Status::Unfinished);

        let log = home.reopen();
        log.append_all(&vec![exec("later"); 12]).unwrap();
        log.finish().unwrap();
        assert_eq!(blamed(home.verify()), (missing, missing));
        assert_eq!(blamed(home.verify_elsewhere()), (missing, missing));
    }
}

#[test]
fn a_cut_within_a_record_is_named() {
    let home = Home::finished();
    let bytes = fs::read(&home.path).unwrap();
    for cut in [1, 2, 200] {
        fs::write(&home.path, &bytes[..bytes.len() - cut]).unwrap();
        assert_eq!(blamed(home.verify()), (10, 10));
    }
}

/// Makes every `prev` and `hash` fit again, as the format's documentation would let anyone do.
fn rechain(lines: &mut [String]) {
    let mut prev = "0".repeat(64);
    for line in lines {
        let at = line.rfind(r#","prev":""#).unwrap() + 9;
        line.replace_range(at..at + 64, &prev);
        let at = line.rfind(r#","hash":""#).unwrap();
        prev = hex::encode(Sha256::digest(&line[..at]));
        line.replace_range(at + 9..at + 73, &prev);
    }
}

#[test]
fn a_chain_recomputed_without_the_key_is_named() {
    let home = Home::finished();
    home.edit(|lines| rechain(lines));
    assert_eq!(home.verify().status, Status::Whole, "the forger's arithmetic is right");

    home.edit(|lines| {
        lines[5] = lines[5].replace("tool6", "tool0");
        rechain(lines);
    });
    assert_eq!(blamed(home.verify()), (6, 6));
    assert_eq!(blamed(home.verify_elsewhere()), (2, 10));
    home.reopen().append(&exec("later")).unwrap();
    assert_eq!(blamed(home.verify()), (6, 6));
}

#[test]
fn a_forgery_after_the_last_signature_is_named_and_never_signed() {
    let home = Home::new();
    drop(home.write(5, Options::default()));
    home.edit(|lines| {
        lines[4] = lines[4].replace("tool5", "tool0");
        rechain(lines);
    });
    assert_eq!(blamed(home.verify()), (5, 5));
    home.reopen().append(&exec("later")).unwrap();
    assert_eq!(home.verify_elsewhere().signed, 1);
}

#[test]
fn a_killed_writer_leaves_an_unfinished_log() {
    let home = Home::new();
    drop(home.write(5, Options::default()));
    let bytes = fs::read(&home.path).unwrap();
    for (torn, records) in [(0, 5), (1, 4), (100, 4), (home.lines()[4].len() - 3, 4)] {
        fs::write(&home.path, &bytes[..bytes.len() - torn]).unwrap();
        let unfinished = Report { status: Status::Unfinished, records, signed: 1, fault: None };
        assert_eq!((home.verify(), home.verify_elsewhere()), (unfinished.clone(), unfinished));
    }
    let log = home.reopen();
    log.append(&exec("later")).unwrap();
    log.finish().unwrap();
    assert_eq!(
        home.verify(),
        Report { status: Status::Unfinished, records: 5, signed: 5, fault: None }
    );
}

#[test]
fn text_added_without_a_line_break_is_no_torn_record() {
    for added in ["x", r#"{"v":1,"seq":11,"decision":"allow"}"#] {
        let home = Home::finished();
        fs::write(&home.path, fs::read_to_string(&home.path).unwrap() + added).unwrap();
        assert_eq!(blamed(home.verify()), (11, 11));
    }
}

#[test]
fn the_ledger_shows_a_deleted_log_until_it_is_retired() {
    let home = Home::finished();
    let anchors = &home.ledger.read().unwrap().runs[RUN];
    assert!(is_present(&home.path, anchors).unwrap());
    fs::remove_file(&home.path).unwrap();
    assert_eq!(blamed(home.verify()), (1, 1));
    home.reopen().append(&exec("later")).unwrap();
    assert!(!is_present(&home.path, anchors).unwrap());
    home.ledger.retire(RUN).unwrap();
    assert!(home.ledger.read().unwrap().runs.is_empty());
}

#[test]
fn a_line_taken_from_the_ledger_is_named() {
    let home = Home::finished();
    let path = home.dir.path().join("ledger.jsonl");
    let text = fs::read_to_string(&path).unwrap();
    fs::write(&path, text.split_once('\n').unwrap().1).unwrap();
    assert_eq!(home.ledger.read().unwrap().fault.unwrap().record, 1);
}

#[test]
fn another_key_or_version_is_named_as_such() {
    let (home, other) = (Home::finished(), Home::new());
    let report =
        verify(&home.path, Trust::Public(other.ledger.key().public()), &Anchors::default());
    assert!(report.unwrap().fault.unwrap().reason.contains("not signed with this key"));
    home.edit(|lines| lines[9] = lines[9].replacen(r#""v":1"#, r#""v":2"#, 1));
    assert!(home.verify().fault.unwrap().reason.contains("format version 2"));
    assert!(matches!(home.reopen().append(&exec("x")), Err(Error::Version { found: 2, .. })));
}

#[test]
fn a_copy_saved_on_windows_verifies() {
    let home = Home::finished();
    fs::write(&home.path, format!("\u{feff}{}\r\n", home.lines().join("\r\n"))).unwrap();
    assert_eq!(home.verify_elsewhere().status, Status::Whole);
}

#[test]
fn each_run_of_an_export_is_verified() {
    let (home, mut all) = (Home::finished(), Vec::new());
    let second = home.dir.path().join("second");
    let log = Log::create(&second, identity("run2"), &home.ledger, Options::default()).unwrap();
    log.append(&exec("a")).and_then(|()| log.finish()).unwrap();
    let witnessed = read_witnessed(&home.dir.path().join("ledger.jsonl")).unwrap();
    home.edit(|lines| lines.extend(fs::read_to_string(&second).unwrap().lines().map(String::from)));
    for _ in 0..2 {
        let reports =
            verify_export(&home.path, Trust::Public(home.ledger.key().public()), &witnessed);
        all.extend(
            reports.unwrap().into_iter().map(|(id, report)| (id, report.status, report.records)),
        );
        home.edit(|lines| drop(lines.remove(9)));
    }
    let expected = [(RUN, Status::Whole, 10), ("run2", Status::Whole, 2), (RUN, Status::Broken, 9)];
    assert_eq!(all, expected.map(|(id, status, records)| (id.to_owned(), status, records)));
}
