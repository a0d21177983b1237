//! Rego, leases and the person, between the model and its tools.

use septum_testkit::{Scene, eventually};
use serde_json::json;

use crate::client::{Client, denials, question};
use crate::web::Web;

const RULES: &str = r#"package septum
deny contains "private" if { input.capability == "filesystem.read"; input.resource == "private" }
deny contains "marked output" if contains(input.stdout, "MARK")
deny contains "status 7" if input.exit_code == 7
deny contains "lock file" if "a.lock" in input.files_written
ask contains "deletion" if { input.tool == "delete_file"; input.operation == "call" }
"#;

fn with_rules(scene: &Scene) -> Client {
    scene.write("../rules.rego", RULES);
    let tools = "['run_command', 'read_file', 'write_file', 'delete_file', 'search', 'git_diff', 'history']";
    Client::new(scene, &format!("rules.rego = ['rules.rego']\nmcp.tools = {tools}"), &[])
}

#[test]
fn a_tool_is_not_every_path() {
    let scene = Scene::with_git();
    scene.sh("echo word CANARY > private; echo word > public; ln -s private alias").ok();
    let mut client = with_rules(&scene);
    client.read("public").ok();
    ["private", "./private", "alias"]
        .iter()
        .for_each(|path| _ = client.read(path).fails("Rego: private"));
    for answer in
        [client.call("search", json!({"pattern": "word"})), client.call("git_diff", json!({}))]
    {
        assert!(!answer.says("public").text().contains("CANARY"));
        assert_eq!(answer["files_withheld_by_policy"], 1);
    }
    client.leave().exits(0);
    assert_eq!(denials(&scene), ["filesystem.read private"; 3]);
}

#[test]
fn rego_sees_each_result_first() {
    let scene = Scene::new();
    scene.write("note", "CANARY MARK");
    let mut client = with_rules(&scene);
    let mut run = |script: &str| client.call("run_command", json!({"argv": ["sh", "-c", script]}));
    run("echo fine > other; exit 1").ok();
    run("exit 7").fails("status 7");
    run("cat note >&2").fails("marked output");
    run("echo > a.lock; rm other").fails("lock file").says("withheld");
    run("true").ok();
    client.read("note").fails("marked output");
    client.write("a.lock", "by the tool").fails("lock file");
    assert_eq!(client.read("a.lock")["content"], "\n");
    assert!(!client.call("history", json!({})).ok().text().contains("CANARY"));
}

#[test]
fn a_question_waits_for_the_person_and_goes_with_its_call() {
    let scene = Scene::with_git();
    let mut client = with_rules(&scene);
    let id = client.begin("delete_file", json!({"path": "README"}));
    question(&scene);
    client.notify("notifications/cancelled", json!({"requestId": id}));
    eventually("no question", || scene.septum(&["pending", "--json"]).json() == json!([]));
    client.read("README").ok();

    let id = client.begin("delete_file", json!({"path": "README"}));
    scene.septum(&["approve", &question(&scene)]).ok();
    client.answer(id).ok();
}

#[test]
fn only_a_person_grants_access() {
    let (scene, web) = (Scene::new(), Web::start());
    let policy = format!("tools.run_test = ['curl', '-sS', 'http://{}/']", web.host());
    let mut client = Client::new(&scene, &policy, &Web::pin());
    let wish = |wait: u64| json!({"capability": "network.connect", "resource": web.host(), "reason": "x", "approved": true, "wait": wait});
    assert_eq!(client.call("request_access", wish(0))["status"], "pending");
    client.call("run_test", json!({})).says("denied");
    scene.septum(&["deny", &question(&scene)]).ok();
    assert_eq!(client.call("request_access", wish(0))["status"], "denied");
    assert_eq!(web.seen().len(), 0);

    let id = client.begin("request_access", wish(45));
    scene.septum(&["approve", &question(&scene)]).ok();
    assert_eq!(client.answer(id)["status"], "granted");
    assert_eq!(client.call("run_test", json!({}))["stdout"], "answer 1\n");
}

#[test]
fn each_call_is_decided_anew() {
    let scene = Scene::with_git();
    let mut client = Client::new(&scene, "", &["--name", "tools"]);
    let run = json!({"argv": ["true"]});
    let lease =
        scene.septum(&["lease", "grant", "tools", "tool.call", "run_command", "--for", "5m"]);
    client.call("run_command", run.clone()).ok();
    scene.septum(&["lease", "revoke", "tools", lease.ok()]).ok();
    client.call("run_command", run).fails("revoked");
    scene.septum(&["pause", "tools"]).ok();
    client.write("a", "").fails("paused");
    scene.septum(&["resume", "tools"]).ok();
    client.write("a", "").ok();
}
