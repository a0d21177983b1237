//! Logins, sessions and settings across runs that overlap or are cut short.

use rustix::process::Signal;
use septum_testkit::{Running, Scene, eventually};
use serde_json::json;

const LOGIN: &str = "~/.claude/.credentials.json";
const CLAUDE: [&str; 2] = ["--profile", "claude"];

fn run(scene: &Scene, script: &str) -> String {
    scene.run_with(&CLAUDE, script).ok().to_owned()
}

fn login(scene: &Scene) -> String {
    run(scene, &format!("cat {LOGIN} || true"))
}

/// A run that has done `first`, and does `last` when it is [`end`]ed.
fn going(scene: &Scene, first: &str, last: &str) -> Running {
    let mut running = scene.spawn(&CLAUDE, &format!("{first}; echo ready; read line; {last}"));
    assert_eq!(running.line(), "ready");
    running
}

fn end(mut running: Running) {
    running.send("\n");
    running.wait().ok();
}

#[test]
fn a_login_is_shared_at_once_and_never_replaced_by_an_older_one() {
    let scene = Scene::new();
    let first = going(&scene, &format!("echo old > {LOGIN}"), &format!("touch {LOGIN}"));
    eventually("the login is shared", || login(&scene) == "old");
    let spent = going(&scene, "true", &format!("rm {LOGIN}"));
    run(&scene, &format!("echo newer > {LOGIN}"));
    end(first);
    end(spent);
    assert_eq!(login(&scene), "newer");

    run(&scene, &format!("echo other > ~/.claude/other; ln -sf other {LOGIN}"));
    run(&scene, &format!("seq 1000000 > {LOGIN}"));
    assert_eq!(login(&scene), "newer");
}

#[test]
fn a_killed_supervisor_loses_neither_login_nor_sessions() {
    let scene = Scene::new();
    let mut running = going(&scene, &format!("echo s > ~/.claude/session; echo t > {LOGIN}"), "");
    running.signal(Signal::KILL);
    running.wait();
    assert_eq!(run(&scene, &format!("cat {LOGIN} ~/.claude/session")), "t\ns");
}

#[test]
fn a_discarded_run_keeps_only_a_refresh() {
    let scene = Scene::new();
    let discarded = |script: &str| {
        scene.run_with(&["--profile", "claude", "--discard"], &format!("{script} {LOGIN}")).ok();
        login(&scene)
    };
    assert_eq!(discarded("echo first >"), "");
    run(&scene, &format!("echo spent > {LOGIN}"));
    assert_eq!(discarded("echo fresh >"), "fresh");
    assert_eq!(discarded("rm"), "fresh");
}

#[test]
fn overlapping_runs_both_add_to_a_history() {
    let (scene, history) = (Scene::new(), "~/.claude/history.jsonl");
    run(&scene, &format!("echo 1 > {history}"));
    let slow = going(&scene, &format!("echo 3 >> {history}"), "");
    run(&scene, &format!("echo 2 >> {history}"));
    end(slow);
    assert_eq!(run(&scene, &format!("cat {history}")), "1\n2\n3");
}

#[test]
fn the_hosts_settings_still_arrive_after_the_agent_has_saved_its_own() {
    let (scene, file) = (Scene::new(), "~/.claude/settings.json");
    let host = |theme: &str, deny: &[&str]| {
        let settings = json!({ "model": "opus", "theme": theme, "permissions": { "deny": deny } });
        scene.write("../.claude/settings.json", settings.to_string());
    };
    host("dark", &["rm", "dd"]);
    run(&scene, &format!(r#"sed -i 's/opus/sonnet/; s/"rm"/&, "own"/' {file}"#));
    host("light", &["rm", "curl"]);
    let seen = scene.run_with(&CLAUDE, &format!("cat {file}")).json();
    assert_eq!([&seen["model"], &seen["theme"]], ["sonnet", "light"]);
    assert_eq!(seen["permissions"]["deny"], json!(["rm", "curl", "own"]));
}

#[test]
fn settings_are_carried_from_where_a_variable_moves_them() {
    let scene = Scene::new();
    scene.write("../moved/CLAUDE.md", "instructions");
    scene.write("../moved/settings.json", r#"{ "model": "first" }"#);
    scene.write("../moved/.claude.json", r#"{ "editorMode": "second" }"#);
    let ran = scene.sh("CLAUDE_CONFIG_DIR=~/moved septum run --profile claude -- \
        cat ~/.claude/CLAUDE.md ~/.claude/settings.json ~/.claude.json");
    assert!(["instructions", "first", "second"].iter().all(|it| ran.ok().contains(it)), "{ran:?}");
}
