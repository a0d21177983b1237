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
    let ran = septum("probe --json --require 2/-/2/4/-/-/- -- bwrap --ro-bind / / --unshare-all");
    assert_eq!((ran.code, &ran.json()["fingerprint"]), (1, &"2/0/2/4/0/-/-".into()));
    assert_eq!(outcome(&ran.json(), "edit-project"), "fails");
    assert!(ran.err.contains("ordinary work"));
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
