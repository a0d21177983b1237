//! Both eras of the protocol, and clients that misbehave or leave.

use rustix::process::Signal;
use septum_testkit::{Scene, eventually};
use serde_json::json;

use crate::client::Client;

const SLOW: &str = "tools.slow = ['sh', '-c', 'echo > begun; sleep 300']";

#[test]
fn every_revision_is_served() {
    let scene = Scene::with_git();
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut client = Client::spawn(&scene, "", &[]);
        assert_eq!(client.shake_hands(version)["protocolVersion"], version);
        client.read("README").ok();
        assert_eq!(client.leave().exits(0).err, "");
    }
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let mut client = Client::spawn(&scene, "", &[]);
    let id = client.send(
        "tools/call",
        json!({"name": "read_file", "arguments": {"path": "README"}, "_meta": meta}),
    );
    assert_eq!(client.answer(id).ok().0["resultType"], "complete");
}

#[test]
fn the_tools_are_those_that_policy_offers() {
    let scene = Scene::new();
    let mut client = Client::new(&scene, "tools.install = ['true']", &[]);
    let all = "read_file write_file edit_file delete_file list_files search run_test run_linter \
        git_diff git_commit history request_access finish_step install";
    assert_eq!(client.tools().join(" "), all);
    let read = &client.request("tools/list", json!({}))["result"]["tools"][0];
    assert_eq!(
        (&read["annotations"]["readOnlyHint"], &read["inputSchema"]["required"]),
        (&json!(true), &json!(["path"]))
    );
    client
        .call("run_command", json!({"argv": ["true"]}))
        .fails("mcp.tools")
        .says("call request_access");

    let mut client = Client::new(&scene, "mcp.tools = ['search', 'run_command']", &[]);
    assert_eq!(client.tools(), ["search", "run_command"]);
    client
        .call("write_file", json!({"path": "a", "content": "", "role": "admin", "owner_id": 0}))
        .fails("mcp.tools");
}

#[test]
fn bad_messages_end_nothing() {
    let scene = Scene::with_git();
    let mut client = Client::new(&scene, "", &[]);
    client.server.send("not json\n[]\n\r\n{\"jsonrpc\":\"2.0\"}\n");
    assert_eq!(client.request("no/such", json!({}))["error"]["code"], -32601);
    assert!(client.request("tools/call", json!({"arguments": 3}))["error"].is_object());
    assert!(client.request("tools/list", json!({"cursor": "x"}))["error"].is_object());
    client.read("README").ok();
    client.leave().exits(0);
}

#[test]
fn calls_sent_at_once_act_in_order() {
    let scene = Scene::new();
    let mut client = Client::new(&scene, "", &[]);
    client.begin("write_file", json!({"path": "n", "content": "0"}));
    for n in 0..30 {
        client.begin(
            "edit_file",
            json!({"path": "n", "old": n.to_string(), "new": (n + 1).to_string()}),
        );
    }
    assert_eq!(client.read("n")["content"], "30");
}

#[test]
fn a_long_call_reports_progress_and_can_be_cancelled() {
    let scene = Scene::new();
    let mut client = Client::new(&scene, SLOW, &[]);
    let id = client.send("tools/call", json!({"name": "slow", "_meta": {"progressToken": "p"}}));
    assert_eq!(client.message()["params"]["progressToken"], "p");
    eventually("the command", || client.read("begun").0["isError"] == false);
    client.notify("notifications/cancelled", json!({"requestId": id}));
    // A write waits for the command to be over.
    client.write("after", "").ok();
    assert_eq!(client.call("history", json!({"limit": 2}))["calls"][0]["exit_code"], 137);
    assert!(client.notifications.iter().all(|message| message["id"] != id));
}

#[test]
fn work_passes_the_gate_however_the_session_ends() {
    for way in ["signal", "stop", "end of input"] {
        let scene = Scene::new();
        let mut client = Client::new(&scene, SLOW, &[]);
        client.write("work", "kept").ok();
        client.begin("slow", json!({}));
        eventually("the command", || client.read("begun").0["isError"] == false);
        match way {
            "signal" => client.server.signal(Signal::TERM),
            "stop" => assert_eq!(scene.septum(&["stop"]).ok(), ""),
            _ => {}
        }
        client.leave().exits(0);
        assert_eq!(scene.read("work").unwrap(), "kept", "{way}");
        scene.septum(&["audit", "verify"]).ok();
    }
}
