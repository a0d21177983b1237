//! A subscription login happens in the box, and then serves every project.

use septum_testkit::{Running, Tmux};
use serde_json::json;

use crate::headless::{FIX, FIXED};
use crate::provider::Provider;
use crate::{Agent, CLAUDE, CODEX, GEMINI};

/// Reads on to the line with the login page's address, as the person does.
fn login_page(login: &mut Running, host: &str) -> String {
    std::iter::repeat_with(|| login.line()).find(|line| line.starts_with(host)).unwrap()
}

fn serves_another_project(provider: &Provider, agent: &Agent) {
    provider.script(json!([FIX]));
    let Agent { name, headless, .. } = agent;
    let ran = provider
        .sh(&format!("git clone -q . ../other; cd ../other; septum run -- {name} {headless}"));
    assert!(!ran.exits(0).err.contains("denied"), "{:?}", provider.sh("cd ../other; septum why"));
    assert_eq!(provider.scene.read("../other/calc.py").unwrap(), FIXED);
    let seen = provider.seen();
    let worked = seen.iter().rfind(|request| !request["results"][0].is_null()).unwrap();
    assert!(worked["headers"]["authorization"].as_str().unwrap().ends_with("fake-login"));
    assert!(!provider.scene.home.join(format!(".{name}")).exists());
}

#[test]
fn codex_gets_the_browsers_callback_and_can_log_out() {
    let provider = Provider::new(&[&CODEX]);
    let mut login = Running::spawn(&mut provider.command("septum run -- codex login 2>&1"));
    let page = login_page(&mut login, "https://auth.openai.com/");
    let state = page.split('&').find(|part| part.starts_with("state=")).unwrap();
    // Codex ends as it sends the last page, which the end of the run may then cut off.
    let callback = format!("'http://127.0.0.1:1455/auth/callback?code=a&{state}'");
    let last_page =
        provider.sh(&format!("curl -sLo /dev/null -w %{{url_effective}} {callback}")).out;
    assert!(last_page.contains(":1455/success"), "{last_page}");
    login.wait().ok();
    serves_another_project(&provider, &CODEX);

    provider.sh("septum run -- codex logout").ok();
    provider.sh("cd ../other; septum run -- codex login status").exits(1).says("Not logged in");
}

#[test]
fn claude_takes_a_pasted_code_and_the_fingerprint_owns_up_to_the_token() {
    let provider = Provider::new(&[&CLAUDE]);
    let mut login = Running::spawn(&mut provider.command("septum run -- claude auth login"));
    login_page(&mut login, "https://claude.");
    login.send("code#state\n");
    login.wait().ok();
    serves_another_project(&provider, &CLAUDE);

    let level = || {
        let runs = provider.scene.septum(&["ls", "--json"]).json();
        runs[0]["fingerprint"].as_str().unwrap().split('/').nth(4).unwrap().to_owned()
    };
    let with_login = level();
    let look = "sh -c 'cat ~/.claude/.credentials.json'";
    let keyed =
        format!("ANTHROPIC_API_KEY=fake-key-0123456789 septum run --profile claude -- {look}");
    provider.sh(&keyed).exits(1);
    assert!(with_login < level());
}

#[test]
fn gemini_takes_a_pasted_code() {
    let provider = Provider::new(&[&GEMINI]);
    let tmux = Tmux::open(&provider.scene, "online septum run -- gemini --skip-trust");
    assert!(tmux.expect("authorization code:").contains("https://accounts.google.com/"));
    tmux.send("code\r");
    tmux.expect("Type your message");
    crate::terminal::leave(&tmux, "/quit");
    serves_another_project(&provider, &GEMINI);
}

#[test]
fn a_person_is_told_where_to_log_in_and_when_the_callback_cannot_arrive() {
    let scene = septum_testkit::Scene::new();
    let policy =
        |command: &str| scene.sh(&format!("echo agent.registries = false > ../p.toml; {command}"));
    policy("septum policy --policy ../p.toml -- claude").exits(0).says("claude.ai");
    let keyed =
        policy("ANTHROPIC_API_KEY=fake-key-0123456789 septum policy --policy ../p.toml -- claude");
    assert_eq!(keyed.exits(0).err, "");
    // If another program has the port, that serves as well.
    let _taken = std::net::TcpListener::bind("127.0.0.1:1455");
    policy("septum policy --policy ../p.toml -- codex login").exits(0).says("--device-auth");
}
