//! What is in the log, and what never is.

use std::collections::BTreeSet;

use septum_testkit::{Ran, Running, eventually};

use crate::*;

const FIELDS: &str = "audit_id trace_id run_id actor tenant capability resource request_digest \
    policy_version approval_id decision outcome timestamp";

#[test]
fn each_kind_of_event_has_a_record_with_every_field() {
    let scene = Scene::new();
    let rules = policy(&scene, "[commands]\nask = ['date']\ndeny = ['uname']");
    let id =
        scene.start(&[&rules[..], &["--actor=ann", "--tenant=acme", "--trace-id=t-1"]].concat());
    let mut asking =
        Running::spawn(scene.command(scene.binary()).args(["exec", &id, "--", "date"]));
    let mut question = Value::Null;
    eventually("a question", || {
        question = scene.septum(&["pending", "--json"]).json()[0]["id"].clone();
        question.is_string()
    });
    scene.septum(&["approve", question.as_str().unwrap()]).ok();
    asking.wait().ok();
    scene.exec(&id, "echo made > file; uname || unshare -U true || true").ok();
    for verb in ["pause", "resume", "stop"] {
        scene.septum(&[verb, &id]).ok();
    }

    let log = scene.log();
    for record in &log {
        FIELDS.split(' ').for_each(|name| assert!(record.get(name).is_some(), "{name}: {record}"));
        let identity = ["run_id", "actor", "tenant", "trace_id"].map(|name| record[name].clone());
        assert_eq!(identity, [&id, "ann", "acme", "t-1"]);
        assert_eq!(record["policy_version"].as_str().unwrap().len(), 64);
        record["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    }
    let distinct = |name| log.iter().filter_map(|it| it[name].as_str()).collect::<BTreeSet<_>>();
    assert_eq!(distinct("audit_id").len(), log.len());
    for event in "start lease decision approval syscall exit pause resume end".split(' ') {
        assert!(distinct("event").contains(event), "no {event} in {:?}", distinct("event"));
    }
    let decisions = |resource: &str| -> Vec<&Value> {
        let is_about =
            |it: &&Value| it["resource"].as_str().is_some_and(|it| it.ends_with(resource));
        log.iter().filter(|it| it["event"] == "decision").filter(is_about).collect()
    };
    let [asked, allowed] = decisions("/date")[..] else { panic!("{log:#?}") };
    assert_eq!([&asked["decision"], &allowed["decision"]], ["ask", "allow"]);
    assert_eq!([&asked["approval_id"], &allowed["approval_id"]], [&question; 2]);
    assert!(
        asked["request_digest"].is_string() && asked["request_digest"] == allowed["request_digest"]
    );
    assert_eq!(decisions("/uname")[0]["decision"], "deny");
    assert_eq!(decisions("file")[0]["capability"], "filesystem.write");
    scene.septum(&["audit", "verify"]).ok();
}

#[test]
fn no_secret_is_stored_and_the_key_is_not_in_the_box() {
    let scene = Scene::with_git();
    scene.write(".env", "DATABASE_PASSWORD=canary-dotenv\n");
    let script = r#"/bin/echo "$API_TOKEN" "$RAW_TOKEN" "$(cat .env)" shown-argument >/dev/null
        /bin/true -H 'Authorization: Bearer canary-header' https://me:canary-url@example.test/
        ! cat ~/.local/state/septum/audit.key"#;
    let mut command = scene.command(scene.binary());
    command.env("API_TOKEN", "canary-bound").env("RAW_TOKEN", "canary-passed");
    command.args([
        "run",
        "--secret",
        "API_TOKEN@api.test",
        "--env",
        "RAW_TOKEN",
        "--",
        "bash",
        "-ec",
        script,
    ]);
    assert_eq!(Ran::of(&mut command).ok(), "");
    assert!(scene.septum(&["log"]).ok().contains("[secret]' 'DATABASE_PASSWORD="));
    assert_eq!(scene.sh("grep -rao 'canary-[a-z]*' ~/.local/state/septum || true").ok(), "");
}

#[test]
fn a_log_that_is_damaged_during_the_run_stops_the_next_action() {
    for damage in ["rm", "truncate -s 100", "sed -i 2d", "echo forged >>"] {
        let scene = Scene::new();
        let mut run = scene.spawn(&[], "echo made > file; echo ready; read; /bin/echo happened");
        assert_eq!(run.line(), "ready");
        scene.sh(&format!("{damage} {}", log_path(&scene, &latest(&scene)).display())).ok();
        run.send("\n");
        assert_eq!(run.wait().exits(123).says("taken over").out, "", "{damage}");
        assert_eq!(scene.read("file"), None, "{damage}");
        scene.septum(&["audit", "verify"]).exits(1);
    }
}
