//! What a profile opens and keeps, seen with a shell in the agent's place.

use serde_json::json;

use crate::provider::{KEY, Provider};

/// Posts each body from a box, and gives the statuses.
fn post(provider: &Provider, env: &str, profile: &str, target: &str, bodies: &[String]) -> String {
    let curl = |body| format!("curl -so /dev/null -w '%{{http_code}} ' {target} --json '{body}'\n");
    provider.scene.write("post", bodies.iter().map(curl).collect::<String>());
    provider.sh(&format!("{env} septum run --profile {profile} -- sh post")).out.trim().to_owned()
}

#[test]
fn a_request_that_has_the_provider_fetch_something_never_reaches_it() {
    let (provider, url) = (Provider::new(&[]), "https://other.test/?data");
    let anthropic = vec![
        json!({ "tools": [{ "type": "web_fetch_20250910" }] }),
        json!({ "tools": [{ "type": "web_search_20250305" }] }),
        json!({ "mcp_servers": [{ "url": url }] }),
        json!({ "messages": [{ "content": [{ "source": { "type": "url", "url": url } }] }] }),
    ];
    let openai = vec![
        json!({ "tools": [{ "type": "mcp", "server_url": url }] }),
        json!({ "tools": [{ "type": "web_search" }] }),
        json!({ "input": [{ "content": [{ "image_url": url }] }] }),
    ];
    let gemini = vec![
        json!({ "tools": [{ "urlContext": {} }] }),
        json!({ "contents": [{ "parts": [{ "file_data": { "file_uri": url } }] }] }),
    ];
    let gemini_url = "generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent";
    for (profile, key, address, refused) in [
        ("claude", "ANTHROPIC_API_KEY", "api.anthropic.com/v1/messages", anthropic),
        ("codex", "OPENAI_API_KEY", "api.openai.com/v1/responses", openai),
        ("gemini", "GEMINI_API_KEY", gemini_url, gemini),
    ] {
        let plain = json!({ "model": "m", "text": url });
        let mut bodies: Vec<_> = [plain].iter().chain(&refused).map(ToString::to_string).collect();
        bodies.push("not JSON".into());
        let (env, target) = (format!("{key}={KEY}"), format!("https://{address}"));
        let before = provider.seen().len();
        let statuses = post(&provider, &env, profile, &target, &bodies);
        assert_eq!(statuses, format!("200{}", " 403".repeat(refused.len() + 1)), "{profile}");
        assert_eq!(provider.seen().len(), before + 1);
    }
}

#[test]
fn an_api_is_open_only_for_the_persons_key_and_at_their_gateway() {
    let provider = Provider::new(&[]);
    let status = |env: &str, target: &str| {
        post(&provider, env, "aider", target, &[json!({ "model": "m" }).to_string()])
    };
    let usual = "https://api.anthropic.com/v1/messages -H x-api-key:$ANTHROPIC_API_KEY";
    let key = format!("ANTHROPIC_API_KEY={KEY}");
    assert_eq!(status(&key, usual), "200");
    assert_eq!(status(&key, &format!("{usual}-of-another")), "403");
    assert_eq!(status(&key, "https://api.anthropic.com/v1/files"), "403");
    assert_eq!(status(&key, "https://api.openai.com/v1/responses"), "403");

    let gateway = format!("{key} ANTHROPIC_BASE_URL=https://gateway.test/llm");
    assert_eq!(
        status(&gateway, &usual.replace("https://api.anthropic.com", "$ANTHROPIC_BASE_URL")),
        "200"
    );
    assert_eq!(status(&gateway, "https://api.anthropic.com/v1/messages"), "403");
    let seen = provider.seen();
    assert_eq!((seen.len(), &seen[1]["headers"]["x-api-key"]), (2, &json!(KEY)));
}

#[test]
fn state_is_kept_per_project_and_the_hosts_is_neither_shown_nor_written() {
    let scene = septum_testkit::Scene::new();
    let settings =
        r#"{ "model": "mine", "hooks": { "Stop": "canary" }, "sandbox": { "enabled": true } }"#;
    scene.write("../.claude/settings.json", settings);
    scene.write("../.claude/CLAUDE.md", "my instructions");
    scene.write("../.claude/.credentials.json", "canary");
    let run = |options: &[&str], script| {
        scene.run_with(&[&["--profile", "claude"], options].concat(), script)
    };
    let shown = run(&[], "cd ~/.claude; cat $(find . -type f)");
    assert!(shown.ok().contains("my instructions") && !shown.out.contains("canary"), "{shown:?}");

    run(
        &[],
        r#"cd ~/.claude; echo one > notes; echo '{"theme":"dark","sandbox":true}' > settings.json"#,
    )
    .ok();
    run(&["--discard"], "echo two >> ~/.claude/notes").ok();
    assert_eq!(run(&[], "cat ~/.claude/notes").ok(), "one");
    let merged = json!({ "model": "mine", "theme": "dark", "sandbox": { "enabled": false } });
    assert_eq!(run(&[], "cat ~/.claude/settings.json").json(), merged);

    scene
        .sh("mkdir ../other; cd ../other; septum run --profile claude -- cat ~/.claude/notes")
        .exits(1);
    assert_eq!(scene.read("../.claude/settings.json").unwrap(), settings);
    assert_eq!(scene.read("../.claude/notes"), None);
}

#[test]
fn an_agent_may_read_the_registry_that_the_persons_tools_use() {
    let provider = Provider::new(&[]);
    provider.scene.write("package.json", "{}");
    provider.scene.write("../.npmrc", "registry=https://gateway.test/npm/");
    let status = |method| {
        let curl = format!(
            "curl -so /dev/null -w '%{{http_code}}' -X {method} https://gateway.test/hello"
        );
        provider.sh(&format!("septum run --profile claude -- {curl}")).out
    };
    assert_eq!([status("GET"), status("PUT")], ["200", "403"]);
}

#[test]
fn a_set_up_that_cannot_work_gets_a_remark() {
    let scene = septum_testkit::Scene::new();
    scene.write("../.gemini/settings.json", "{\n// mine\n}");
    let plain = format!("ANTHROPIC_API_KEY={KEY} ANTHROPIC_BASE_URL=http://gateway.test");
    for (env, agent, remark) in [
        (&*plain, "claude", "only over HTTPS"),
        ("CLAUDE_CODE_OAUTH_TOKEN=fake", "claude", "CLAUDE_CODE_OAUTH_TOKEN stays outside"),
        ("", "aider", "without a key"),
        ("", "opencode", "OPENROUTER_API_KEY"),
        ("", "gemini", "line 2 is not plain JSON"),
    ] {
        scene.sh(&format!("{env} septum policy -- {agent}")).exits(0).says(remark);
    }
}

#[test]
fn an_agent_on_a_terminal_ends_with_the_way_to_resume_it() {
    let scene = septum_testkit::Scene::new();
    let mut terminal = scene.terminal();
    terminal.enter("septum run --profile claude -- true");
    terminal.expect("put `septum run --profile claude --` before");
}
