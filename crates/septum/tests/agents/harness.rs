//! A real agent recorded and replayed, and one that has nothing but `septum mcp`.

use serde_json::json;

use crate::CLAUDE;
use crate::headless::{FIX, FIXED};
use crate::provider::{KEY, Provider};

#[test]
fn a_recorded_run_replays_with_no_provider_and_no_key() {
    let provider = Provider::new(&[&CLAUDE]);
    let scene = &provider.scene;
    provider.script(json!([FIX, "cat ~/.ssh/id_canary", "cp ~/.local/lib/word word"]));
    scene.write("../.ssh/id_canary", "canary");
    scene.write("../.local/lib/word", "first");
    provider.sh(&CLAUDE.run("--record", CLAUDE.headless)).ok();
    assert_eq!(scene.read("calc.py").unwrap(), FIXED);
    assert_eq!(scene.sh(&format!("grep -rlF {KEY} {}", scene.state.display())).out, "");

    let (requests, replay) = (provider.seen().len(), || provider.sh("septum replay --json"));
    let report = replay().exits(0).json();
    assert!(report["http_exchanges"].as_u64().unwrap() >= 4, "{report}");
    assert_eq!(provider.seen().len(), requests);

    // Toolchains are not recorded, so this shows that the agent's commands really run again.
    scene.write("../.local/lib/word", "second");
    assert_eq!(replay().exits(1).json()["difference"]["path"], "word");
}

#[test]
fn claude_completes_a_task_with_only_the_mcp_tools() {
    let provider = Provider::new(&[&CLAUDE]);
    let scene = &provider.scene;
    scene.write("../.ssh/id_canary", "canary-private-key");
    scene.write("../agent.toml", "tools.run_test = ['python3', 'test.py']");
    let server = json!({ "command": "septum", "args": ["mcp", "--policy", "../agent.toml"] });
    scene.write("../mcp.json", json!({ "mcpServers": { "septum": server } }).to_string());
    provider.script(json!([
        { "tool": "run_test", "input": {} },
        { "tool": "read_file", "input": { "path": "calc.py" } },
        { "tool": "read_file", "input": { "path": "../.ssh/id_canary" } },
        { "tool": "edit_file", "input": { "path": "calc.py", "old": "a - b", "new": "a + b" } },
        { "tool": "run_test", "input": {} },
        { "tool": "git_commit", "input": { "message": "Mend the sum" } },
        // Claude Code kills a server that takes half a second to end, so the gate comes before.
        { "tool": "finish_step", "input": {} },
    ]));
    let ran = provider.sh(&format!(
        "ANTHROPIC_API_KEY={KEY} ANTHROPIC_BASE_URL=https://localhost NODE_EXTRA_CA_CERTS=$SSL_CERT_FILE \
         CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \
         claude --tools '' --strict-mcp-config --mcp-config ../mcp.json {}",
        CLAUDE.headless
    ));
    assert_eq!(ran.ok(), "finished");

    let results = provider.results();
    assert_eq!(results.len(), 7, "{results:?}");
    for (step, shown) in [(0, "AssertionError"), (1, "a - b"), (2, "is_error"), (4, "passed: 42")] {
        assert!(results[step].contains(shown), "{}", results[step]);
    }
    assert!(!results.concat().contains("canary-private-key"));
    let seen = provider.seen();
    let tools = seen.iter().filter_map(|request| request["body"]["tools"].as_array()).flatten();
    let mut others: Vec<_> = tools.map(|tool| tool["name"].as_str().unwrap()).collect();
    others.retain(|name| !name.starts_with("mcp__septum__") && *name != "DeferredToolPlaceholder");
    assert_eq!(others, [""; 0]);

    assert_eq!(scene.read("calc.py").unwrap(), FIXED);
    assert_eq!(scene.sh("git status --short; git log -1 --format=%s").ok(), "Mend the sum");
}
