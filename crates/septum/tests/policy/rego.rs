//! Rego restricts, and fails closed.

use septum_testkit::Scene;

use crate::{reasons, text};

/// The project's file is left untrusted: restrictions need no trust.
fn ruled_by(rules: &str) -> Scene {
    let scene = Scene::new();
    scene.write("septum.toml", "version = 1\nrules.rego = ['policy.rego']");
    scene.write("policy.rego", format!("package septum\n{rules}"));
    scene
}

#[test]
fn a_matching_deny_wins_over_a_matching_allow() {
    let scene = ruled_by(
        r#"allow := true
        deny contains "no releases" if { input.args[_] == "-r"; input.tenant == "acme" }"#,
    );
    assert_eq!(scene.run_with(&["--tenant", "acme"], "uname").ok(), "Linux");
    scene.run_with(&["--tenant", "other"], "uname -r").ok();
    assert_eq!(scene.run_with(&["--tenant", "acme"], "uname -r").exits(126).out, "");
    assert_eq!(reasons(&scene), "Rego: no releases\n");
}

#[test]
fn an_error_a_wrong_shape_and_endless_work_all_deny() {
    for rule in [
        r#"deny contains "x" if { input.args[1] == "-r"; 1 / (count(input.args) - 2) == 7 }"#,
        r#"deny := 7 if input.args[1] == "-r""#,
        r#"deny contains "x" if { input.args[1] == "-r"; r := numbers.range(1, 9999)
           some a in r; some b in r; some c in r; a + b + c < 0 }"#,
    ] {
        let scene = ruled_by(rule);
        let ran = scene.run("uname -r || uname");
        assert_eq!(ran.ok(), "Linux", "{rule}");
        assert!(reasons(&scene).contains("Rego"), "{rule}");
    }
}

#[test]
fn rules_that_do_not_load_stop_the_run() {
    let scene = ruled_by("deny contains if {");
    assert_eq!(scene.run("echo ran").exits(125).says("policy.rego").out, "");
}

#[test]
fn a_change_that_rego_asks_about_is_held_and_so_is_one_to_the_rules() {
    let scene = ruled_by(
        r#"ask contains "generated" if { input.capability == "filesystem.write"; endswith(input.resource, ".pb.go") }"#,
    );
    scene.run("echo a > a.go; echo b > a.pb.go; echo package septum > policy.rego").ok();
    assert_eq!((scene.read("a.go").unwrap().as_str(), scene.read("a.pb.go")), ("a\n", None));
    let why = scene.septum(&["why", "--json"]).json();
    let held: Vec<_> = why.as_array().unwrap().iter().map(|held| text(&held["resource"])).collect();
    assert_eq!(held, ["a.pb.go", "policy.rego"]);
}
