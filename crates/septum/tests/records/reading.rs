//! `ls`, `log`, `why` and `audit export`.

use septum_testkit::Running;
use serde_json::json;

use crate::*;

#[test]
fn ls_shows_each_state_and_keeps_old_runs_that_need_a_person() {
    let scene = Scene::new();
    assert_eq!(scene.septum(&["ls", "--json"]).json(), json!([]));
    scene.run_with(&["--hold", "--name", "waiting"], "echo x > file").ok();
    scene.start(&["--name", "up"]);
    scene.septum(&["pause", &scene.start(&["--name", "frozen"])]).ok();
    scene.sh("for n in $(seq 22); do septum run --name n$n -- true; done").ok();

    let all = scene.septum(&["ls", "--json"]).json();
    let states: Vec<_> = all.as_array().unwrap().iter().rev().map(|run| &run["state"]).collect();
    assert_eq!(
        (states.len(), &states[..4]),
        (25, &["held", "running", "paused", "done"].map(Value::from).each_ref()[..])
    );
    assert_eq!(
        (&all[0]["name"], all[0]["fingerprint"].as_str().unwrap().len()),
        (&json!("n22"), 13)
    );
    let table = scene.septum(&["ls"]);
    let names: Vec<_> =
        table.says("--all").ok().lines().filter_map(|it| it.split_whitespace().nth(1)).collect();
    assert_eq!(names[20..], ["n3", "frozen", "up", "waiting"]);
    assert_eq!(scene.sh("mkdir ../other; cd ../other; septum ls --here --json").json(), json!([]));
    scene.septum(&["log", "nothing"]).exits(125).says("septum ls");
}

#[test]
fn log_follows_a_run_to_its_end() {
    let scene = Scene::new();
    let id = scene.start(&["--name", "long"]);
    let mut log =
        Running::spawn(scene.command(scene.binary()).args(["log", "long", "--follow", "--json"]));
    while !log.line().contains(r#""operation":"log""#) {}
    scene.exec(&id, "/bin/echo later; true").ok();
    while !log.line().contains(r#"["/bin/echo","later"]"#) {}
    scene.septum(&["stop", &id]).ok();
    assert_eq!(log.wait().json_lines().last(), records(&scene, &id).last());
    assert_eq!(scene.septum(&["audit", "verify", "--json"]).json()["runs"][0]["status"], "whole");
}

#[test]
fn why_gives_each_rule_and_a_policy_that_lifts_the_denials() {
    let scene = Scene::new();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let pin = ["--resolve", "db.test=127.0.0.1", "--allow-net", "db.test:1"];
    let script = format!(
        "/bin/uname || /bin/uname || true; exec 3<>/dev/tcp/db.test/{port}; echo in; read -u3 || true"
    );
    let rules = policy(&scene, "commands.allow = ['bash']");
    scene.run_with(&[&pin[..], &rules].concat(), &script);

    let why = scene.septum(&["why", "--json"]).json();
    assert_eq!(
        (&why[0]["capability"], &why[0]["count"]),
        (&json!("process.exec"), &json!(2)),
        "{why:#}"
    );
    let shown = scene.septum(&["why"]);
    for part in ["(2 times)", "commands.allow", &format!("network.allow = [\"db.test:{port}\"]")] {
        assert!(shown.ok().contains(part), "{part}: {shown:?}");
    }

    scene.write("../policy.toml", scene.septum(&["why", "--policy"]).out);
    let mut again = scene.spawn(&[&pin[..], &rules].concat(), &script);
    assert_eq!([again.line(), again.line()], ["Linux", "in"]);
    drop(server.accept().unwrap());
    again.wait().ok();
    assert_eq!(scene.septum(&["why"]).says("denied nothing").ok(), "");
}

#[test]
fn reading_and_exporting_are_recorded() {
    let scene = Scene::new();
    scene.run("true").ok();
    scene.sh("septum log; septum why; septum audit verify; septum ls; septum audit export").ok();
    let log = records(&scene, &latest(&scene));
    let reads = log.iter().filter(|record| record["capability"] == "audit.read");
    assert_eq!(
        reads.map(|record| &record["operation"]).collect::<Vec<_>>(),
        ["log", "why", "export"]
    );
}

#[test]
fn both_exports_hold_every_record() {
    let (scene, trace) = (Scene::new(), "0af7651916cd43dd8448eb211c80319c");
    scene.run("true").ok();
    let first = latest(&scene);
    let rules = policy(&scene, "commands.deny = ['uname']");
    scene.run_with(&[&rules[..], &["--trace-id", trace]].concat(), "uname").exits(126);
    let second = latest(&scene);
    let exported = scene.septum(&["audit", "export"]).json_lines();
    assert_eq!(exported, [records(&scene, &first), records(&scene, &second)].concat());

    let otlp = scene.septum(&["audit", "export", &second, "--format", "otlp"]).json();
    let entries = otlp["resourceLogs"][0]["scopeLogs"][0]["logRecords"].as_array().unwrap();
    let stored = records(&scene, &second);
    assert_eq!(entries.len(), stored.len());
    assert!(stored.iter().any(|record| record["decision"] == "deny"));
    for (entry, record) in entries.iter().zip(&stored) {
        let time: jiff::Timestamp = record["timestamp"].as_str().unwrap().parse().unwrap();
        assert_eq!(
            [&entry["traceId"], &entry["timeUnixNano"]],
            [trace, &time.as_nanosecond().to_string()]
        );
        assert_eq!(entry["severityText"] == "WARN", record["decision"] == "deny");
        let hash = json!({ "key": "septum.hash", "value": { "stringValue": record["hash"] } });
        assert!(entry["attributes"].as_array().unwrap().contains(&hash));
    }
}

#[test]
fn hostile_text_is_escaped_wherever_it_is_shown() {
    let scene = Scene::new();
    let rules = policy(&scene, "commands.allow = ['bash', 'cp']");
    let script = r#"cp /bin/true "./$0"; "./$0" "$0" || true"#;
    scene.septum(&["run", rules[0], rules[1], "--", "bash", "-c", script, HOSTILE]);
    let log = log_path(&scene, &latest(&scene));
    let commands = "log,log --json,why,why --json,why --policy,why --policy --json,ls --json,\
        audit export,audit export --format otlp";
    for command in commands.split(',') {
        let shown = scene.sh(&format!("septum {command}"));
        assert!(
            shown.ok().contains("owned") || command.contains("--policy"),
            "{command}: {shown:?}"
        );
        assert_harmless(&(shown.out + &shown.err));
    }
    assert_harmless(&fs::read_to_string(&log).unwrap());
    assert!(
        scene.log().iter().any(|record| record["detail"]["args"][1] == HOSTILE),
        "nothing is lost"
    );

    scene.septum(&["run", "--", "true", HOSTILE]).ok();
    fs::write(&log, fs::read_to_string(&log).unwrap().replacen("\\u001b", "\x1b", 1)).unwrap();
    assert_harmless(scene.septum(&["ls"]).ok());
    assert_harmless(&scene.septum(&["audit", "export"]).exits(1).out);
}

#[test]
fn log_has_a_line_for_each_record_and_an_empty_file_proves_nothing() {
    let scene = Scene::new();
    scene.run_with(&["--hold"], "echo x > file").ok();
    scene.septum(&["apply"]).ok();
    let shown = scene.septum(&["log"]);
    assert_eq!(shown.ok().lines().count(), records(&scene, &latest(&scene)).len());
    assert!(shown.out.contains("checkpoint"), "{shown:?}");
    let ran = scene.sh(": > empty; septum audit verify --file empty --key $(septum audit key)");
    assert_eq!(ran.exits(1).out, "not proved: empty has no audit records\n");
}
