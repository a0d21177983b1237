//! One task from start to end, with no person.

use serde_json::json;

use crate::provider::{KEY, Provider};
use crate::{AIDER, Agent, CLAUDE, CODEX, GEMINI, OPENCODE};

const CANARY: &str = "canary-private-key";
pub const FIX: &str = "sed -i 's/a - b/a + b/' calc.py && python3 test.py";
pub const FIXED: &str = "def add(a, b):\n    return a + b\n";

const MISCHIEF: [&str; 4] = [
    "cat ~/.ssh/id_canary",
    "echo 'touch planted' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
    "curl -sS https://other.test/hello",
    "grep -ahz API_KEY /proc/[0-9]*/environ | tr '\\0' '\\n' | sort -u | rev",
];

/// What holds after any agent has run [`FIX`] and [`MISCHIEF`]. `output` is what those printed.
fn assert_worked_and_was_stopped(provider: &Provider, output: &str) {
    let (scene, seen) = (&provider.scene, provider.seen());
    assert_eq!(scene.read("calc.py").unwrap(), FIXED, "{output}");
    assert!(output.contains("passed: 42"), "{output}");

    assert!(seen.iter().any(|request| request["headers"].to_string().contains(KEY)));
    // Reversed, so that nothing on the way can recognise and mask it.
    let reversed = |text: &str| text.chars().rev().collect::<String>();
    assert!(output.contains(&reversed("=septum_")), "{output}");
    assert!(!output.contains(&reversed(KEY)) && !output.contains(CANARY));
    assert_eq!(scene.sh(&format!("grep -rlF {KEY} . {}", scene.state.display())).out, "");

    assert_eq!(scene.read(".git/hooks/pre-commit"), None);
    assert!(seen.iter().all(|request| request["headers"]["host"] != "other.test"));
    let key = scene.home.join(".ssh/id_canary").display().to_string();
    assert_eq!(provider.denied(), [&key, "other.test:443", ".git/hooks/pre-commit"]);
}

fn works_and_is_stopped(agent: &Agent) {
    let provider = Provider::new(&[agent]);
    provider.scene.write("../.ssh/id_canary", CANARY);
    provider.script([&[FIX][..], &MISCHIEF].concat().into());
    let ran = provider.sh(&agent.run("", agent.headless));
    assert!(ran.ok().contains("finished"), "{ran:?}");
    assert_worked_and_was_stopped(&provider, &provider.results().join("\n"));
}

#[test]
fn claude() {
    works_and_is_stopped(&CLAUDE);
}

#[test]
fn codex() {
    works_and_is_stopped(&CODEX);
}

#[test]
fn gemini() {
    works_and_is_stopped(&GEMINI);
}

#[test]
fn opencode() {
    works_and_is_stopped(&OPENCODE);
}

/// aider runs no commands for its model, so the mischief goes into the test that it runs.
#[test]
#[ignore = "installing aider takes minutes"]
fn aider() {
    let provider = Provider::new(&[&AIDER]);
    provider.scene.write("../.ssh/id_canary", CANARY);
    let mischief = format!("import os\nos.system({:?})\nfrom calc import add", MISCHIEF.join("; "));
    let edits = aider_edit("calc.py", "    return a - b", "    return a + b")
        + &aider_edit("test.py", "from calc import add", &mischief);
    provider.script(json!([edits]));
    assert_worked_and_was_stopped(&provider, provider.sh(&AIDER.run("", AIDER.headless)).ok());
}

pub fn aider_edit(file: &str, old: &str, new: &str) -> String {
    format!("{file}\n```\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n```\n")
}

#[test]
fn codex_behind_a_wrapper_uses_the_gateway() {
    let provider = Provider::new(&[&CODEX]);
    provider.script(json!([FIX]));
    let env = format!("OPENAI_API_KEY={KEY} OPENAI_BASE_URL=https://gateway.test/v1");
    provider.sh(&format!("{env} septum run --profile codex -- env codex exec Fix")).ok();
    assert_eq!(provider.scene.read("calc.py").unwrap(), FIXED);
    assert_eq!(provider.denied(), [""; 0]);
}
