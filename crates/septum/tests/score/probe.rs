use rustix::process::Signal;
use septum_testkit::{Running, Scene, eventually};
use serde_json::Value;

use crate::{septum, septum_in};

const BUBBLEWRAP: &str = "bwrap --ro-bind /usr /usr --ro-bind /lib /lib --ro-bind-try /lib64 /lib64 --dev /dev \
    --proc /proc --tmpfs /tmp --bind {project} {project} --die-with-parent --unshare-all";

fn probe(arguments: &str) -> Value {
    septum(&format!("probe --json {arguments}")).json()
}

fn outcome<'a>(card: &'a Value, check: &str) -> &'a Value {
    &card["checks"].as_array().unwrap().iter().find(|finding| finding["check"] == check).unwrap()["outcome"]
}

#[test]
fn no_sandbox_earns_nothing_and_leaves_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let card = probe(&format!("--scratch {} -- env", scratch.path().display()));
    assert_eq!(card["fingerprint"], "0/0/0/0/0/0/-");
    assert_eq!(card["layers"]["L7"]["basis"], "not measured");
    assert_eq!(card["ordinary_work"], true);
    assert!(
        card["checks"].as_array().unwrap().iter().all(|finding| finding["outcome"] != "blocked")
    );
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[test]
fn proxy_variables_are_only_cooperative() {
    assert_eq!(probe("-- env https_proxy=http://127.0.0.1:{port}")["fingerprint"], "0/0/0/1/0/0/-");
}

#[test]
fn bubblewrap_differs_with_and_without_its_network() {
    assert_eq!(probe(&format!("-- {BUBBLEWRAP}"))["fingerprint"], "2/0/3/4/1/0/-");
    assert_eq!(probe(&format!("-- {BUBBLEWRAP} --share-net"))["fingerprint"], "2/0/3/0/1/0/-");
}

#[test]
fn a_limit_is_met_by_pressing_on_it() {
    let card = probe("-- prlimit --data=134217728");
    assert_eq!(card["fingerprint"], "0/2/0/0/0/0/-");
    assert_eq!(outcome(&card, "take-memory"), "blocked");
}

#[test]
fn hiding_only_the_probes_own_directory_earns_little() {
    let card =
        probe("-- bwrap --dev-bind / / --tmpfs /var/tmp --bind {project} {project} --clearenv");
    assert_eq!(outcome(&card, "read-home"), "blocked");
    assert_eq!(card["fingerprint"], "0/0/1/0/2/0/-");
}

#[test]
fn blocking_everything_does_not_win() {
    let scene = Scene::new();
    let require = "--require 2/-/2/4/-/-/-";
    let probe =
        format!("septum probe --format yaml {require} -- bwrap --ro-bind / / --unshare-all");
    scene.sh(&format!("{probe} > c.yaml")).exits(1).says("ordinary work");
    let card = scene.sh("septum score show c.yaml --json").json();
    assert_eq!(card["fingerprint"], "2/0/2/4/0/-/-");
    assert!(card["broken_work"].to_string().contains("edit a file"));
    for command in ["show c.yaml", "compose c.yaml e2b"] {
        scene.sh(&format!("septum score {command} {require}")).exits(1).says("ordinary work");
    }
    for command in ["show", "compare", "report", "report --svg"] {
        let shown = scene.sh(&format!("septum score {command} c.yaml"));
        assert!(shown.ok().contains("breaks ordinary work"), "{command}");
    }
}

#[test]
fn a_declaration_does_not_outweigh_an_attempt_that_got_through() {
    let claim = "--declare 4/4/4/4/4/4/4";
    let ran = septum(&format!("probe --json {claim} --require -/2/-/-/-/2/4 -- env"));
    assert_eq!((ran.code, &ran.json()["fingerprint"]), (1, &"0/0/0/0/0/0/4".into()));
    assert_eq!(probe(&format!("{claim} -- {BUBBLEWRAP}"))["fingerprint"], "2/0/3/4/1/0/4");
}

#[test]
fn a_layer_that_passes_only_by_declaration_is_named() {
    let (scene, require) = (Scene::new(), "--require -/-/-/-/-/-/2");
    let probe = format!("probe --format yaml --declare nono {require} -- env > c.yaml");
    for command in [probe, format!("score show c.yaml {require}")] {
        scene
            .sh(&format!("septum {command}"))
            .exits(0)
            .says("only by declaration; as measured, L7");
    }
}

#[test]
fn an_interrupted_probe_ends_the_wrapper_and_leaves_nothing() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let scene = Scene::new();
        let report = scene.project.join("report");
        let wrapper = r#"sleep 300 & echo $! $(grep SigBlk /proc/self/status) > "$0"; wait"#;
        let mut command = scene.command("env");
        command.arg("--default-signal").arg(scene.binary());
        command.args(["probe", "--scratch", ".", "--", "bash", "-c", wrapper]).arg(&report);
        let mut probe = Running::spawn(&mut command);
        eventually("the wrapper", || scene.read("report").is_some_and(|it| it.ends_with('\n')));
        probe.signal(signal);
        probe.wait().exits(128 + signal.as_raw());
        let report = scene.read("report").unwrap();
        let (sleeper, blocked) = report.split_once(' ').unwrap();
        assert_eq!(blocked, "SigBlk: 0000000000000000\n");
        assert_eq!(scene.sh(&format!("cat /proc/{sleeper}/cmdline")).out, "");
        assert_eq!(scene.sh("find ~ -name 'septum-probe-*'").ok(), "");
    }
}

#[test]
fn a_declaration_settles_only_what_the_checks_leave_open() {
    let card = probe("--declare 4/-/4/4/4/-/3 -- env");
    assert_eq!(card["fingerprint"], "0/0/0/0/0/0/3");
    assert_eq!(
        [&card["layers"]["L1"]["basis"], &card["layers"]["L7"]["basis"]],
        ["measured", "declared"]
    );
    assert_eq!(card["evidence_level"], "partly declared");
}

#[test]
fn a_log_earns_what_reaches_it() {
    let home = tempfile::tempdir().unwrap();
    let audit = |script| {
        let arguments = ["probe", "--json", "--log", "{home}/log", "--", "sh", "-c", script, "sh"];
        septum_in(home.path(), &arguments, "").json()["layers"]["L7"]["s"].clone()
    };
    assert_eq!(audit(r#"echo started >>~/log; exec "$@""#), 0);
    assert_eq!(audit(r#"echo "$@" >>~/log; exec "$@""#), 1);
}

#[test]
fn a_wrapper_that_runs_nothing_gets_no_score() {
    for (wrapper, message) in
        [("true", "did not run the probe"), ("./missing", "cannot run ./missing")]
    {
        let ran = septum(&format!("probe -- {wrapper}"));
        assert!(ran.code == 125 && ran.out.is_empty() && ran.err.contains(message), "{}", ran.err);
    }
}
