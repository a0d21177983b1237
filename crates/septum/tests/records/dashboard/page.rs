//! The page in Chromium. With `SEPTUM_SCREENSHOTS=DIRECTORY`, pictures of it are saved there.

use septum_audit::{Decision, Event};
use septum_browser::Browser;
use serde_json::json;

use super::*;

const RULES: &str =
    "[run]\nask_timeout = '10m'\n[commands]\nask = ['make deploy']\ndeny = ['git push --force']
[network]\nallow = ['GET,HEAD packages.example.com']\n[limits]\nmemory = '2GiB'\npids = 512";

fn open(url: &str) -> Browser {
    let mut browser = Browser::launch();
    browser.resize(1280, 780);
    browser.goto(url);
    browser
}

fn shows(browser: &mut Browser, selector: &str, text: &str) {
    let any = format!("[...document.querySelectorAll({})].some", json!(selector));
    browser.wait_for(&format!(
        "{any}(e => e.checkVisibility() && e.innerText.includes({}))",
        json!(text)
    ));
}

fn rows(browser: &mut Browser, count: usize) {
    browser.wait_for(&format!("document.querySelectorAll('.row').length == {count}"));
}

/// Light and dark, wide and narrow: nothing may stick out sideways.
fn look(browser: &mut Browser, name: &str) {
    for (width, dark) in [(390, true), (900, false), (1280, true), (1280, false)] {
        browser.resize(width, 780);
        browser.dark(dark);
        let overflow = "[...document.querySelectorAll('html, main, .tile, .scroller')]
            .filter(e => e.scrollWidth > e.clientWidth).map(e => e.tagName + e.className)";
        assert_eq!(browser.eval(overflow), json!([]), "{name} at {width}");
        if let Ok(directory) = std::env::var("SEPTUM_SCREENSHOTS") {
            std::thread::sleep(std::time::Duration::from_millis(300));
            browser.screenshot(format!(
                "{directory}/{name}-{width}-{}.png",
                if dark { "dark" } else { "light" }
            ));
        }
    }
}

#[test]
fn a_person_approves_revokes_pauses_and_applies() {
    let scene = Scene::new();
    scene.write("Makefile", "test:\n\t@python3 src/retry.py\ndeploy:\n\t@echo deployed\n");
    scene.write("src/retry.py", "import time\n\n\ndef retry(call):\n    for attempt in range(3):\n        if call():\n            return\n        time.sleep(1)\n");
    scene
        .sh("git init -q; git config maintenance.auto false; git add .; git commit -qm first")
        .ok();
    let ui = Dashboard::start(&scene);
    let mut browser = open(&ui.url);
    shows(&mut browser, "#welcome", "No runs yet");
    let id =
        scene.start(&[&policy(&scene, RULES)[..], &["--name", "fix-retries", "--hold"]].concat());
    shows(&mut browser, "h1", "fix-retries");
    scene.sh("septum run -- make test; septum run -- git status; septum run --hold --name docs -- touch NOTES.md").ok();
    scene.exec(&id, "git status --short; grep -rn sleep src; sed -i 's/sleep(1)/sleep(2**attempt)/' src/retry.py; make test
        git add -A; git commit -qm 'Back off between retries'; printf '#!/bin/sh\\nmake test\\n' > .git/hooks/pre-push
        curl -s https://paste.example.net/ || /usr/bin/git push --force || git log --oneline; true").ok();

    let deploy = || {
        Running::spawn(scene.command(scene.binary()).args(["exec", &id, "--", "make", "deploy"]))
    };
    let mut asking = deploy();
    shows(&mut browser, "#approvals", "make deploy");
    shows(&mut browser, ".row", "make deploy");
    shows(&mut browser, ".row.denied", "paste.example.net");
    shows(&mut browser, ".audit", "Intact so far");
    shows(&mut browser, ".tile", "of 2 GiB");
    browser.wait_for("document.querySelector('#approvals .once:enabled')");
    look(&mut browser, "timeline");
    browser.click("#approvals .once:enabled");
    assert_eq!(asking.wait().ok(), "deployed");
    browser.wait_for("!document.querySelector('#approvals article')");
    let mut asking = deploy();
    browser.click("#approvals .deny:enabled");
    asking.wait().exits(126);

    browser.click(".chip.denied");
    rows(&mut browser, 3);
    browser.type_text(".search", "PASTE example");
    rows(&mut browser, 1);
    browser.click(".row summary");
    shows(&mut browser, ".row dl", r#"network.allow = ["paste.example.net"]"#);
    look(&mut browser, "record");

    browser.click(".pause");
    browser.click(".resume");
    shows(&mut browser, "h1", "running");
    let events: Vec<_> =
        records(&scene, &id).into_iter().map(|record| record["event"].clone()).collect();
    assert!(events.contains(&json!("pause")) && events.contains(&json!("resume")));

    browser.click(".tabs .protection");
    shows(&mut browser, ".layer", "L7");
    look(&mut browser, "protection");

    browser.click(".tabs .leases");
    let leases = scene.septum(&["lease", "list", &id, "--json"]).json();
    let exec =
        leases.as_array().unwrap().iter().find(|lease| lease["capability"] == "process.exec");
    browser.click(&format!("#lease-{} button", exec.unwrap()["id"].as_str().unwrap()));
    shows(&mut browser, ".lease.lapsed", "revoked");
    scene.exec(&id, "true").exits(126);
    look(&mut browser, "leases");

    browser.click(".stop");
    browser.click("dialog .primary");
    shows(&mut browser, "h1", "held");
    browser.click(".tabs .changes");
    shows(&mut browser, ".line.plus", "2**attempt");
    shows(&mut browser, ".audit", "Verified");
    look(&mut browser, "changes");
    let on_the_host = || {
        (
            scene.read("src/retry.py").unwrap().contains("2**"),
            scene.read(".git/hooks/pre-push").is_some(),
        )
    };
    browser.click(".toolbar .apply");
    shows(&mut browser, "dialog", ".git/hooks/pre-push");
    look(&mut browser, "confirm");
    browser.click("dialog button");
    assert_eq!(on_the_host(), (false, false));
    browser.click(".file:has(.warn) .discard");
    shows(&mut browser, ".file .state", "discarded");
    browser.click(".toolbar .apply");
    shows(&mut browser, ".file .state", "applied");
    assert_eq!(on_the_host(), (true, false));
    browser.click(".toolbar .undo");
    shows(&mut browser, ".file .state", "undone");
    assert_eq!(on_the_host(), (false, false));
    assert_eq!(browser.errors(), [""; 0]);

    let log = records(&scene, &id);
    assert_eq!(log.iter().filter(|record| record["operation"] == "dashboard").count(), 1);
    scene.sh(&format!("sed -i '4s/decision/derision/' {}", log_path(&scene, &id).display())).ok();
    shows(&mut browser, ".audit", "record 4");
    drop(ui);
    shows(&mut browser, "#offline", "stopped");
}

#[test]
fn workload_text_stays_text() {
    let scene = Scene::new();
    let script =
        r#"echo "$0" > "./$0"; echo twin > $'\xff'; echo other > $'\xfe'; /bin/true "$0"; true"#;
    scene.septum(&["run", "--hold", "--", "bash", "-c", script, HOSTILE]).ok();
    let ui = Dashboard::start(&scene);
    let mut browser = open(&ui.url);
    let escaped = r"\u{202e}gpj.exe\n<img src=x onerror=alert(1)>";
    let check = |browser: &mut Browser, selector, text| {
        shows(browser, selector, text);
        assert_eq!(browser.eval("document.images.length"), 1);
        assert_harmless(browser.eval("document.body.textContent").as_str().unwrap());
    };
    check(&mut browser, ".row", escaped);
    browser.click(".row:nth-last-child(1) summary");
    check(&mut browser, ".row dd", "onerror");
    browser.click(".tabs .changes");
    check(&mut browser, ".file summary", escaped);
    check(&mut browser, ".line.plus", "<img src=x");
    look(&mut browser, "hostile");

    // Names that are not text are told apart.
    browser.click(".file:last-of-type .apply");
    shows(&mut browser, ".file .state", "applied");
    assert_eq!(scene.sh("cat -- *").ok(), "twin");
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
fn a_long_log_scrolls_both_ways_in_a_window_of_rows() {
    let scene = Scene::new();
    scene.run("true").ok();
    let id = latest(&scene);
    let ledger = septum_audit::Ledger::open(&scene.state).unwrap();
    let log = septum_audit::Log::reopen(&log_path(&scene, &id), &id, &ledger, None).unwrap();
    let event = |n| Event {
        resource: Some(format!("item-{n}")),
        decision: Some(Decision::Allow),
        ..Event::default()
    };
    log.append_all(&(0..1500).map(event).collect::<Vec<_>>()).unwrap();
    let ui = Dashboard::start(&scene);
    let mut browser = open(&ui.url);
    shows(&mut browser, ".row", "item-1499");

    for (to, goal) in [("1e9", "item-0"), ("0", "item-1499")] {
        // At every step the rows are few, in order, and without a gap.
        browser.wait_for(&format!(
            "(() => {{
                const items = [...document.querySelectorAll('.row code')].map(e => e.textContent).filter(it => it.startsWith('item'));
                const numbers = items.map(item => Number(item.slice(5)));
                if (numbers.length > 400 || numbers.some((n, at) => n != numbers[0] - at)) throw Error(numbers);
                document.querySelector('.timeline .scroller').scrollTop = {to};
                return items.includes('{goal}');
            }})()"
        ));
        browser.wait_for("document.querySelectorAll('.row').length == 400");
    }
    browser.type_text(".search", "item-700");
    rows(&mut browser, 1);
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
fn the_changes_of_a_live_run_are_not_said_to_wait_for_the_gate() {
    let scene = Scene::new();
    let id = scene.start(&["--live", "--name", "direct"]);
    scene.exec(&id, "echo new > file").ok();
    let ui = Dashboard::start(&scene);
    let mut browser = open(&ui.url);
    shows(&mut browser, "h1", "direct");
    browser.click(".tabs .changes");
    shows(&mut browser, ".toolbar", "straight to your files");
}
