//! What the writer puts down, and when it refuses.

use std::io::Write;

use serde_json::{Value, json};

use crate::*;

#[test]
fn every_record_has_every_field() {
    let fields = "audit_id trace_id run_id actor tenant capability resource request_digest \
                  policy_version approval_id decision outcome timestamp";
    let home = Home::finished();
    home.reopen().append(&Event::new(Kind::Change)).unwrap();
    for (line, seq) in home.lines().iter().zip(1..) {
        let record: Value = serde_json::from_str(line).unwrap();
        assert!(fields.split_whitespace().all(|field| record.get(field).is_some()), "{line}");
        assert_eq!(record["audit_id"], format!("{RUN}-{seq}"));
        assert_eq!((&record["actor"], &record["tenant"]), (&json!("agent"), &Value::Null));
    }
    assert_eq!((home.verify().status, home.verify().records), (Status::Whole, 11));
}

#[test]
fn hostile_text_is_stored_as_printable_ascii_and_comes_back_the_same() {
    let text = "a\n\"}\x1b[2J\u{7f}\u{9b}\u{202e}é\u{e0041}";
    let home = Home::new();
    let event = Event { detail: Some(json!({ text: [text] })), ..exec(text) };
    home.write(0, Options::default()).append(&event).unwrap();
    let [line] = &home.lines()[..] else { panic!("one record is one line") };
    assert!(line.bytes().all(|byte| (0x20..0x7f).contains(&byte)));
    let record = Record::parse(line.as_bytes()).unwrap();
    assert_eq!((record.detail(), record.resource.unwrap()), (event.detail.unwrap(), text.into()));
}

#[test]
fn a_huge_request_makes_a_bounded_record() {
    let (home, huge) = (Home::new(), "\u{1}é".repeat(100_000));
    let event =
        Event { detail: Some(json!({ "args": [huge] })), rule: Some(huge.clone()), ..exec(&huge) };
    drop(home.write(0, Options::default()).append(&event));
    home.reopen().append(&event).unwrap();
    let line = &home.lines()[1];
    assert!(line.len() < 64 << 10);
    assert_eq!(Record::parse(line.as_bytes()).unwrap().detail()["bytes"], 800_013);
    assert_eq!(home.verify().records, 2);
}

#[test]
fn a_flood_stops_at_the_bound_and_the_run_can_still_end() {
    let home = Home::new();
    let log = home.write(1, Options { max_bytes: 20_000, witness: None });
    assert!(matches!(log.append_all(&vec![exec("x"); 100]), Err(Error::Full { .. })));
    assert_eq!(home.lines().len(), 1, "a batch is written whole or not at all");
    let refused = (0..100).find_map(|_| log.append(&exec("x")).err());
    assert!(matches!(refused, Some(Error::Full { .. })));
    assert!((19_000..=20_000).contains(&fs::metadata(&home.path).unwrap().len()));
    log.append_all(&[Event::new(Kind::Takeover), Event::new(Kind::End)]).unwrap();
    log.finish().unwrap();
    assert_eq!(home.verify().status, Status::Whole);
}

#[test]
fn a_log_changed_under_its_supervisor_takes_no_more_records() {
    let cases: [fn(&Home); 5] = [
        |home| fs::remove_file(&home.path).unwrap(),
        |home| home.edit(|lines| drop(lines.pop())),
        |home| home.edit(|lines| lines.push(lines[2].clone())),
        |home| home.edit(|lines| lines.push("{}".into())),
        |home| fs::File::options().append(true).open(&home.path).unwrap().write_all(b"x").unwrap(),
    ];
    for change in cases {
        let home = Home::new();
        let log = home.write(3, Options::default());
        change(&home);
        for _ in 0..2 {
            assert!(matches!(log.append(&exec("x")), Err(Error::Broken { .. })));
        }
    }
}

#[test]
fn a_record_that_the_ledger_cannot_take_is_an_error() {
    let home = Home::new();
    fs::create_dir(home.dir.path().join("ledger.jsonl")).unwrap();
    assert!(matches!(home.write(0, Options::default()).append(&exec("x")), Err(Error::Io { .. })));
}

#[test]
fn threads_and_other_processes_share_one_chain() {
    let home = Home::new();
    let log = home.write(1, Options::default());
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..200).for_each(|_| log.append(&exec("run")).unwrap()));
            scope.spawn(|| (0..10).for_each(|_| home.reopen().append(&exec("read")).unwrap()));
        }
    });
    log.finish().unwrap();
    assert_eq!((home.verify().status, home.verify().records), (Status::Whole, 422));
}

#[test]
fn a_long_run_is_signed_as_it_goes() {
    let home = Home::new();
    let log = home.write(1100, Options::default());
    assert!(home.verify_elsewhere().signed > 1);
    for _ in 0..2 {
        log.checkpoint().unwrap();
        assert_eq!(home.verify_elsewhere().signed, 1101);
    }
}

#[test]
fn an_old_runs_place_is_found_deep_in_the_ledger() {
    let home = Home::finished();
    (0..400).for_each(|n| home.ledger.retire(&format!("{RUN}{n}")).unwrap());
    home.edit(|lines| lines.truncate(5));
    home.reopen().append(&exec("later")).unwrap();
    assert_eq!(Record::parse(home.lines()[5].as_bytes()).unwrap().seq, 11);
}

#[test]
fn a_summary_shows_the_arguments_and_a_disguised_program() {
    let home = Home::new();
    let with = |args| Event { detail: Some(json!({ "args": args })), ..exec("/usr/bin/git") };
    let events = [with(["git", "it's", ""]), with(["ls", "push", "-f"])];
    home.write(0, Options::default()).append_all(&events).unwrap();
    let summaries =
        home.lines().into_iter().map(|line| Record::parse(line.as_bytes()).unwrap().summary());
    assert_eq!(summaries.collect::<Vec<_>>(), [r"git 'it'\''s' ''", "ls push -f [/usr/bin/git]"]);
}

#[test]
fn otlp_has_each_record_once_in_bounded_lines() {
    let (home, trace) = (Home::new(), "5b8efff798038103d269b633813fc60c");
    let identity = Identity { trace_id: Some(trace.into()), ..identity(RUN) };
    let log = Log::create(&home.path, identity, &home.ledger, Options::default()).unwrap();
    log.append_all(&vec![Event { decision: Some(Decision::Deny), ..exec(&"x".repeat(4000)) }; 150])
        .unwrap();
    let mut out = Vec::new();
    let mut otlp = Otlp::new(&mut out);
    for line in home.lines() {
        otlp.add(&Record::parse(line.as_bytes()).unwrap(), line.as_bytes()).unwrap();
    }
    otlp.flush().unwrap();

    let batches: Vec<Vec<Value>> = (str::from_utf8(&out).unwrap().lines())
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .map(|data| {
            data["resourceLogs"][0]["scopeLogs"][0]["logRecords"].as_array().unwrap().clone()
        })
        .collect();
    assert_eq!((batches.len(), batches.concat().len()), (2, 150));
    let first = &batches[0][0];
    assert_eq!((&first["traceId"], &first["severityText"]), (&json!(trace), &json!("WARN")));
    let attributes = first["attributes"].as_array().unwrap();
    assert!(attributes.contains(&json!({ "key": "septum.seq", "value": { "intValue": "1" } })));
    assert!(
        attributes
            .contains(&json!({ "key": "septum.decision", "value": { "stringValue": "deny" } }))
    );
}

#[test]
fn a_summary_shows_a_tools_arguments_in_short() {
    let home = Home::new();
    let detail = Some(json!({ "args": { "content": "é".repeat(300), "path": "src/a" } }));
    home.write(0, Options::default()).append(&Event { detail, ..exec("write_file") }).unwrap();
    let summary = Record::parse(home.lines()[0].as_bytes()).unwrap().summary();
    let expected = format!("write_file content={}… path=src/a", "é".repeat(200));
    assert!(summary.ends_with(&expected), "{summary}");
}
