//! What rules can say. The process and its limits are tested through the binary.
#![allow(clippy::unwrap_used)]

use septum_policy::{Objections, RegoProgram};
use septum_rego::Engine;

fn engine(layers: &[&str]) -> anyhow::Result<Engine> {
    let program = |rules: &&str| RegoProgram {
        files: [("p.rego".into(), format!("package septum\nimport rego.v1\n{rules}"))].into(),
    };
    Engine::new(&layers.iter().map(program).collect::<Vec<_>>())
}

fn evaluate(layers: &[&str]) -> anyhow::Result<Objections> {
    engine(layers)?.evaluate(r#"{"resource": "Deploy7"}"#)
}

#[test]
fn a_matching_allow_does_not_lift_a_matching_deny() {
    let rules = r#"
allow if input.resource == "Deploy7"
deny contains "no" if regex.match(`(?i)^deploy\d$`, input.resource)
ask contains "sure?" if glob.match("De*", [], input.resource)"#;
    let mut engine = engine(&[rules]).unwrap();
    let objections = engine.evaluate(r#"{"resource": "Deploy7"}"#).unwrap();
    assert_eq!(
        (objections.deny, objections.ask),
        (vec!["no".to_owned()], vec!["sure?".to_owned()])
    );
    assert_eq!(engine.evaluate(r#"{"resource": "other"}"#).unwrap(), Objections::default());
}

#[test]
fn one_layer_cannot_define_anothers_exception() {
    let strict = "default exempt := false\ndeny contains \"no\" if not exempt";
    assert_eq!(
        evaluate(&[strict, "exempt if true\nask contains \"never\" if false"]).unwrap().deny,
        ["no"]
    );
}

#[test]
fn errors_and_wrong_shapes_give_no_answer() {
    for rules in [
        "deny := true",
        "deny := false",
        r#"deny := "no""#,
        "deny contains 1 if true",
        r#"ask := {"a": "b"}"#,
        r#"deny contains "x" if 1 / 0 == 1"#,
        r#"deny contains "x" if to_number(input.resource) > 1"#,
        r#"deny contains "x" if opa.runtime().env"#,
        r#"deny contains "x" if http.send({"url": "http://localhost"})"#,
        "deny contains x if y",
        "deny contains if {",
    ] {
        assert!(evaluate(&[rules]).is_err(), "{rules}");
    }
}

#[test]
fn another_package_is_refused() {
    let files = [("p.rego".into(), "package septun\ndeny contains \"no\" if true".into())].into();
    let error = Engine::new(&[RegoProgram { files }]).err().unwrap();
    assert!(error.to_string().contains("package septum"));
}

#[test]
fn a_program_needs_a_rule_that_is_read_but_not_in_each_file() {
    for rules in ["default allow := false", r#"denny contains "no" if true"#] {
        assert!(engine(&[rules]).err().unwrap().to_string().contains("no `deny` or `ask`"));
    }
    let files = [
        ("a.rego".into(), "package septum\nrisky := true".into()),
        ("b.rego".into(), "package septum\nask contains \"sure?\" if risky".into()),
    ];
    let mut engine = Engine::new(&[RegoProgram { files: files.into() }]).unwrap();
    assert_eq!(engine.evaluate("{}").unwrap().ask, ["sure?"]);
}
