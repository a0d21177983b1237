//! Command rules see the program that is loaded, however it was reached.

use septum_testkit::{Running, Scene};
use serde_json::{Value, json};

use crate::{configure, reasons, text};

#[test]
fn a_deny_rule_holds_however_the_command_is_spelt() {
    let scene = Scene::with_git();
    configure(&scene, "commands.deny = ['git push --force']");
    scene.sh("git init -q --bare remote; git remote add origin ./remote").ok();
    let run = scene.start(&[]);
    let pushed = || scene.exec(&run, "git -C remote branch").ok().to_owned();
    for script in [
        "git push --force origin main",
        "git push origin main --force",
        "git push -uf origin main",
        "git -C . -c a.b=c push origin --forc main",
        "sh -c 'sh -c \"git push -f origin main\"'",
        "env A=1 /usr/bin/git push -f origin main",
        "ln -s /usr/bin/git /tmp/link; /tmp/link push -f origin main",
        "cp /usr/bin/git /tmp/git; /tmp/git push -f origin main",
        "cp /usr/bin/git /tmp/copy; /tmp/copy push -f origin main",
        "exec -a other git push -f origin main",
        "$(git --exec-path)/git-push -f origin main",
        "echo main | xargs git push -f origin",
        "python3 -c 'import subprocess; subprocess.check_call(\"git push -f origin main\".split())'",
        "python3 -c 'import os; os.execve(os.open(\"/usr/bin/git\", 0), \"x push -f origin main\".split(), {})'",
    ] {
        let ran = scene.exec(&run, script);
        assert!(ran.err.contains("Permission denied"), "{script}: {ran:?}");
        assert_eq!(pushed(), "", "{script}");
    }
    assert!(reasons(&scene).contains("commands.deny has `git push --force`"));
    scene.exec(&run, "git push -q origin main; echo git push --force").ok();
    assert_eq!(pushed(), "* main");
}

#[test]
fn a_script_is_judged_as_itself_and_as_its_interpreter() {
    let scene = Scene::new();
    configure(&scene, "commands.deny = ['deploy production', 'perl']");
    scene.program("deploy", "#!/bin/sh\necho deployed $1\n");
    scene.program("harmless", "#!/usr/bin/perl\nprint 'perl ran';\n");
    scene.sh("ln -s deploy link; ./harmless").ok();
    assert_eq!(scene.run("./deploy staging").ok(), "deployed staging");
    for script in
        ["./deploy production", "sh deploy production", "sh link production", "./harmless"]
    {
        let ran = scene.run(script);
        assert!(ran.code != 0 && ran.out.is_empty(), "{script}: {ran:?}");
        assert!(reasons(&scene).contains("commands.deny"), "{script}");
    }
}

#[test]
fn an_allow_list_admits_only_what_it_names() {
    let scene = Scene::new();
    configure(&scene, "commands.allow = ['bash', 'ln', 'uname -s']");
    assert_eq!(scene.run("uname -s").ok(), "Linux");
    for script in
        ["id", "uname -r", "exec -a uname id -s", "ln -s /bin/id /tmp/uname; /tmp/uname -s"]
    {
        assert_eq!(scene.run(script).exits(126).out, "", "{script}");
    }
    let additions = scene.septum(&["why", "--policy"]);
    assert!(additions.ok().contains("\"uname -s\",\n    \"id\","), "{additions:?}");
}

#[test]
fn a_command_that_a_shell_tries_in_each_directory_is_one_denial() {
    let scene = Scene::new();
    configure(&scene, "commands.deny = ['git push --force']");
    scene.run("PATH=/usr/bin:/bin sh -c 'git push --force'").says("1 request was denied");
}

#[test]
fn the_line_that_adds_a_tool_keeps_every_tool_that_was_offered() {
    let scene = Scene::new();
    let offered = |policy: &str| {
        configure(&scene, &format!("tools.own = ['true']\n{policy}"));
        let mut server = Running::spawn(scene.command("septum").arg("mcp"));
        let mut ask = |method: &str, params: Value| {
            let request =
                json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
            server.send(&format!("{request}\n"));
            serde_json::from_str::<Value>(&server.line()).unwrap()["result"].take()
        };
        let who = json!({"name": "test", "version": "1"});
        ask(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": who}),
        );
        ask("tools/call", json!({"name": "run_command", "arguments": {"argv": ["true"]}}));
        let tools = ask("tools/list", json!({}));
        server.wait();
        tools["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| text(&tool["name"]))
            .collect::<Vec<_>>()
    };
    let before = offered("");
    let mut after = offered(&text(&scene.septum(&["why", "--json"]).json()[0]["remedy"]));
    assert_eq!(after.extract_if(.., |tool| tool == "run_command").count(), 1);
    assert_eq!(after, before);
}
