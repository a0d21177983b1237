//! Answering from another process.

use septum_testkit::{Running, Scene, eventually};
use serde_json::Value;

use crate::{configure, reasons, text};

/// Runs `uname` with each line that it is sent, and prints `denied` where that fails.
fn asking(scene: &Scene) -> Running {
    configure(scene, "commands.ask = ['uname']\nrun.ask_timeout = '5m'");
    scene.spawn(&[], "while read flag; do uname $flag || echo denied; done")
}

pub fn question(scene: &Scene) -> Value {
    let mut pending = Value::Null;
    eventually("a request is pending", || {
        pending = scene.septum(&["pending", "--json"]).json();
        !pending[0].is_null()
    });
    assert!(pending[1].is_null(), "{pending}");
    pending[0].take()
}

#[test]
fn an_approval_serves_neither_a_second_use_nor_other_arguments() {
    let scene = Scene::new();
    let mut running = asking(&scene);
    running.send("-s\n");
    let first = question(&scene);
    let id = text(&first["id"]);
    assert_eq!(first["capability"], "process.exec");
    assert_eq!(first["resource"], "/usr/bin/uname");
    assert!(scene.septum(&["pending"]).ok().contains("uname -s"));
    scene.septum(&["approve", &id]).ok();
    assert_eq!(running.line(), "Linux");

    for (flag, same) in [("-s\n", true), ("-r\n", false)] {
        running.send(flag);
        let next = question(&scene);
        assert_eq!(next["request_digest"] == first["request_digest"], same);
        scene.septum(&["approve", &id]).exits(125).says("pending");
        scene.septum(&["deny", &text(&next["id"])]).ok();
        assert_eq!(running.line(), "denied");
    }
    running.wait().ok();

    let log = scene.log();
    let story: Vec<_> = log.iter().filter(|record| record["approval_id"] == *id).collect();
    let decisions: Vec<_> = story.iter().map(|record| record["decision"].as_str()).collect();
    assert_eq!(decisions, [Some("ask"), None, Some("allow")]);
    for field in ["request_digest", "policy_version", "run_id"] {
        assert!(story.iter().all(|record| text(&record[field]) == text(&first[field])), "{field}");
    }
}

#[test]
fn an_approval_for_the_run_is_a_lease_on_that_very_request() {
    let scene = Scene::new();
    let mut running = asking(&scene);
    running.send("-s\n-s\n-r\n");
    scene.septum(&["approve", "--for-run", &text(&question(&scene)["id"])]).ok();
    assert_eq!([running.line(), running.line()], ["Linux", "Linux"]);
    scene.septum(&["deny", &text(&question(&scene)["id"])]).ok();
    assert_eq!(running.line(), "denied");

    let leases = scene.septum(&["lease", "list", "--json"]).json();
    let answer = leases.as_array().unwrap().last().unwrap();
    assert_eq!(answer["resource"], "uname -s (/usr/bin/uname)");
    scene.septum(&["lease", "revoke", &text(&answer["id"])]).ok();
    running.send("-s\n");
    assert_eq!(question(&scene)["args"][1], "-s");
}

#[test]
fn no_answer_is_a_denial_and_piped_input_is_no_answer() {
    let scene = Scene::new();
    configure(&scene, "commands.ask = ['uname']\nrun.ask_timeout = '1s'");
    let ran = scene.sh("yes | septum run -- uname");
    assert_eq!(ran.exits(126).says("nobody answered").out, "");
    assert!(reasons(&scene).contains("commands.ask has `uname`"));
}

#[test]
fn a_run_without_a_terminal_says_that_it_waits() {
    let scene = Scene::new();
    configure(&scene, "commands.ask = ['uname']");
    let mut running =
        Running::spawn(scene.command("sh").args(["-c", "exec septum run -- uname 2>&1"]));
    let notice = running.line();
    let id = text(&question(&scene)["id"]);
    assert!(notice.contains(&format!("septum approve {id}")), "{notice}");
    scene.septum(&["approve", &id]).ok();
    assert_eq!(running.wait().ok(), "Linux");
}

#[test]
fn a_question_goes_with_the_process_that_raised_it() {
    let scene = Scene::new();
    configure(&scene, "commands.ask = ['uname']\nrun.ask_timeout = '5m'");
    let mut running = scene.spawn(&[], "uname & read; kill -9 $!; read");
    question(&scene);
    running.send("\n");
    eventually("it is withdrawn", || scene.septum(&["pending", "--json"]).json()[0].is_null());
}

#[test]
fn the_box_cannot_answer_for_itself() {
    let scene = Scene::new();
    configure(&scene, "commands.ask = ['uname']");
    let run = scene.start(&[]);
    let mut waiting = Running::spawn(scene.command("septum").args(["exec", &run, "--", "uname"]));
    let id = text(&question(&scene)["id"]);
    scene.exec(&run, &format!("septum approve {id}")).exits(125).says("not pending");
    scene.septum(&["deny", &id]).ok();
    waiting.wait().exits(126).says("the answer was no");
}
