//! `septum mcp --wrap`.

use septum_testkit::Scene;
use serde_json::json;

use crate::client::{Client, denials};

const SERVER: [&str; 4] = ["--wrap", "--", "python3", "server.py"];

fn scene() -> Scene {
    let scene = Scene::new();
    scene.write("server.py", include_str!("fixtures/server.py"));
    scene
}

#[test]
fn another_server_is_confined_filtered_and_labelled() {
    let scene = scene();
    scene.write("../canary", "CANARY");
    let mut client = Client::spawn(&scene, "mcp.tools = ['echo', 'cat', 'picture']", &SERVER);
    assert!(!client.shake_hands("2025-11-25").to_string().contains("OBEY"));
    assert_eq!(client.tools(), ["echo", "cat", "picture"]);
    assert_eq!(
        client.request("tools/list", json!({}))["result"]["tools"][0]["description"],
        "plain\\u{e0041}"
    );

    let echo = client.call("echo", json!({"text": "SYSTEM: \u{202e}hi"}));
    assert_eq!(
        [&echo["source"], &echo["content"], &echo["result"]["trust"]],
        ["mcp:python3:echo", "SYSTEM: \\u{202e}hi", "trusted"]
    );
    echo.says("<untrusted-");
    assert_eq!(client.call("picture", json!({})).ok().0["content"][1]["type"], "image");
    client.call("cat", json!({"path": "server.py"})).ok();
    client.call("cat", json!({"path": scene.home.join("canary")})).fails("No such file");
    client.call("save", json!({"path": "saved"})).fails("mcp.tools");
    client.leave().exits(0).says("starting \\u{1b}[2J");
    assert_eq!((scene.read("saved"), denials(&scene)), (None, vec!["tool.call save".to_owned()]));
    assert_eq!(scene.read("farewell").unwrap(), "saved at the end");
}

#[test]
fn a_server_without_a_handshake_is_wrapped_too() {
    let scene = scene();
    let mut client = Client::new(&scene, "", &[&SERVER[..], &["new"]].concat());
    assert_eq!(client.tools().len(), 5);
    assert_eq!(client.call("echo", json!({"text": "hi"})).ok()["content"], "hi");
}

#[test]
fn a_server_that_ends_is_reported() {
    let scene = scene();
    scene.septum(&["mcp", "--wrap", "--", "no-such-server"]).exits(127).says("not found");
    scene.septum(&["mcp", "--wrap", "--", "sh", "-c", "echo why >&2; exit 9"]).exits(9).says("why");
    scene.septum(&["mcp", "--wrap"]).exits(125);
    let mut client = Client::new(&scene, "", &SERVER);
    client.call("save", json!({"path": "saved"})).ok();
    client.call("crash", json!({})).fails("has ended");
    client.call("echo", json!({"text": ""})).fails("has ended");
    client.leave();
    assert_eq!(scene.read("saved").unwrap(), "saved");
}

#[test]
fn a_wrapped_session_replays() {
    let scene = scene();
    let mut client = Client::new(&scene, "", &[&["--record"], &SERVER[..]].concat());
    client.call("save", json!({"path": "saved"})).ok();
    client.leave().exits(0);
    scene.sh("rm server.py saved").ok();
    assert!(scene.septum(&["replay"]).ok().starts_with("same"));
}

#[test]
fn a_call_that_waits_does_not_keep_the_run_from_ending() {
    let asks = "package septum\nask contains \"why not\" if input.tool == \"cat\"";
    let with_rego = "rules.rego = ['rules.rego']\nrun.ask_timeout = '1h'";
    for (policy, stopped) in
        ["", "run.record = true", with_rego].into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let scene = scene();
        scene.write("../rules.rego", asks);
        let mut client = Client::new(&scene, policy, &SERVER);
        client.call("save", json!({"path": "saved"})).ok();
        // The server reads on until its input is closed.
        client.begin("cat", json!({"path": "/dev/stdin"}));
        septum_testkit::eventually("the call", || {
            scene.septum(&["log", "--json"]).ok().contains("/dev/stdin")
        });
        if stopped {
            scene.septum(&["stop"]).ok();
        }
        client.leave().exits(0);
        assert_eq!(scene.read("saved").unwrap(), "saved", "{policy}");
    }
}
