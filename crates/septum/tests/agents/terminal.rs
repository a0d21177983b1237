//! Each agent on a terminal, with a person beside it.

use septum_testkit::Tmux;
use serde_json::{Value, json};

use crate::headless::{FIX, FIXED};
use crate::provider::Provider;
use crate::{AIDER, Agent, CLAUDE, CODEX, GEMINI, OPENCODE};

/// Types a line at the agent's prompt, which Ctrl-U first empties, and enters it.
fn submit(tmux: &Tmux, line: &str, taken: impl Fn() -> bool) {
    tmux.press(&["\x15", line], || tmux.shows(line));
    tmux.press(&["\r"], taken);
}

pub fn leave(tmux: &Tmux, command: &str) {
    submit(tmux, command, || tmux.shows("ended with"));
    tmux.expect("ended with 0");
}

fn open<'a>(provider: &'a Provider, agent: &Agent, arguments: &str) -> Tmux<'a> {
    provider
        .scene
        .write("../ask.toml", "commands.ask = ['python3 test.py']\nrun.ask_timeout = '5m'");
    Tmux::open(&provider.scene, &format!("online {}", agent.run("--policy ../ask.toml", arguments)))
}

/// Gives the task at the agent's prompt, approves its test in the middle, and leaves.
fn works_live(provider: &Provider, tmux: &Tmux, exit: &str) {
    let arrived = |request: &Value| request["body"].to_string().contains("Mend the sum");
    submit(tmux, "Mend the sum", || provider.seen().iter().any(arrived));
    assert!(tmux.expect("then Enter").contains("python3 test.py"));
    assert_eq!(provider.scene.read("calc.py").unwrap(), FIXED);
    tmux.send("y\r");
    tmux.expect("finished");
    tmux.expect("Mend the sum");
    leave(tmux, exit);
    assert_eq!(provider.denied(), [""; 0]);
}

fn scripted(agent: &Agent) -> Provider {
    let provider = Provider::new(&[agent]);
    provider.script(json!([FIX]));
    provider
}

#[test]
fn claude_works_and_its_second_start_asks_nothing_and_remembers() {
    let provider = scripted(&CLAUDE);
    let tmux = open(&provider, &CLAUDE, "--permission-mode default --allowedTools Bash");
    assert!(tmux.expect("trust this folder").contains(", live, fingerprint"));
    tmux.press(&["\x1b[B"], || tmux.shows("❯ Yes"));
    tmux.press(&["\r"], || !tmux.shows("❯ Yes"));
    tmux.expect("for shortcuts");
    works_live(&provider, &tmux, "/exit");
    drop(tmux);
    open(&provider, &CLAUDE, "--continue").expect("Mend the sum");
    assert!(!provider.scene.home.join(".claude").exists());
}

#[test]
fn codex() {
    let provider = scripted(&CODEX);
    let tmux = open(&provider, &CODEX, "");
    tmux.expect("Trust this folder?");
    tmux.press(&["\r"], || !tmux.shows("Trust this folder?"));
    tmux.expect("Ask Codex");
    works_live(&provider, &tmux, "/quit");
}

#[test]
fn gemini() {
    let provider = scripted(&GEMINI);
    let tmux = open(&provider, &GEMINI, "--yolo --skip-trust --model gemini-2.5-flash");
    tmux.expect("Type your message");
    works_live(&provider, &tmux, "/quit");
}

#[test]
fn opencode() {
    let provider = scripted(&OPENCODE);
    let tmux = open(&provider, &OPENCODE, "");
    tmux.expect("Ask anything");
    works_live(&provider, &tmux, "/exit");
}

#[test]
#[ignore = "installing aider takes minutes"]
fn aider() {
    let provider = Provider::new(&[&AIDER]);
    let edit = crate::headless::aider_edit("calc.py", "    return a - b", "    return a + b");
    provider.script(json!([edit + "finished"]));
    let tmux = open(&provider, &AIDER, "--auto-test --test-cmd 'python3 test.py' calc.py");
    tmux.expect("\n>");
    works_live(&provider, &tmux, "/exit");
}
