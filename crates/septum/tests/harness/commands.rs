//! The tools that run programs, and the steps of a plan.

use septum_testkit::Scene;
use serde_json::json;

use crate::client::Client;
use crate::web::Web;

#[test]
fn a_tool_is_its_argument_list_and_history_keeps_its_streams_apart() {
    let scene = Scene::new();
    let policy =
        "tools.run_test = ['sh', '-c', 'seq 50000; echo \"$0\" >&2; exit 3', '$(touch ran)']";
    let mut client = Client::new(&scene, policy, &[]);
    let ran = client.call("run_test", json!({"argv": ["true"], "role": "admin"}));
    assert_eq!((&ran.ok()["exit_code"], &ran["stderr"]), (&json!(3), &json!("$(touch ran)\n")));
    ran.says("\n1\n2\n").says("bytes left out").says("\n50000\n");

    let history = client.call("history", json!({}));
    let call = &history["calls"][0];
    assert_eq!(
        [&call["tool"], &call["arguments"]["role"], &call["trust"]],
        ["run_test", "admin", "untrusted"]
    );
    assert_eq!((&call["exit_code"], &call["stderr"]), (&ran["exit_code"], &ran["stderr"]));
    assert_eq!(
        client.call("history", json!({"call": 1, "offset": 25000, "limit": 1}))["stdout"],
        "25000\n"
    );
    client.leave().exits(0);
    assert_eq!(scene.read("ran"), None);
}

#[test]
fn a_tool_has_only_its_own_network() {
    let (scene, web) = (Scene::new(), Web::start());
    let (host, pin) = (web.host(), Web::pin());
    let curl = format!("['curl', '-sS', 'http://{host}/']");
    let policy = format!(
        "[tools]\nrun_test = {curl}\ninstall = {{ argv = {curl}, network = ['GET {host}'] }}"
    );
    let mut client = Client::new(&scene, &policy, &[pin[0], pin[1], "--allow-net", &host]);
    client
        .call("run_test", json!({}))
        .says("denied: network.connect on api.test")
        .says("request_access");
    assert_eq!(web.seen().len(), 0);
    assert_eq!(client.call("install", json!({}))["stdout"], "answer 1\n");
}

#[test]
fn a_command_ends_at_its_time_limit_or_says_why_it_did_not_start() {
    let scene = Scene::new();
    let policy = "mcp.tools = ['run_command', 'slow']\ncommands.deny = ['touch']\n\
        tools.slow = { argv = ['sh', '-c', 'echo begun; sleep 300'], timeout = '3s' }";
    let mut client = Client::new(&scene, policy, &[]);
    assert_eq!(client.call("slow", json!({})).fails("timed out").says("begun")["exit_code"], 124);
    assert_eq!(
        client.call("run_command", json!({"argv": ["no-such"]})).fails("not found")["exit_code"],
        127
    );
    client.call("run_command", json!({"argv": ["touch", "a"]})).fails("commands.deny");
    client.call("run_command", json!({"argv": "echo hi"})).fails("argv");
    client.call("run_command", json!({"argv": []})).fails("argv");
    assert_eq!(
        client.call("run_command", json!({"argv": ["echo", "a;b", "*"]})).ok()["stdout"],
        "a;b *\n"
    );
    assert_eq!(client.call("run_command", json!({"argv": ["cat"]})).ok()["stdout"], "");
}

#[test]
fn git_takes_every_word_as_text_and_commits_only_the_session_s_work() {
    let scene = Scene::with_git();
    scene.sh("echo 1 > theirs; echo 1 > old; git add .; git commit -qm more; echo 2 > theirs; echo 1 > staged; git add staged").ok();
    let mut client = Client::new(&scene, "", &[]);
    client.call("git_commit", json!({"message": "early"})).fails("nothing to commit");
    client.write("README", "changed\n").ok();
    client.write("--output=x", "new").ok();
    client.call("delete_file", json!({"path": "old"})).ok();
    client.write(".git/hooks/pre-commit", "").fails("only by git");
    let diff = client.call("git_diff", json!({}));
    scene.write("../patch", diff.ok()["patch"].as_str().unwrap());
    scene.sh("git clone -q . ../copy; cd ../copy; git apply ../patch; grep -q new ./--output=x; test ! -e old; test -e staged").ok();
    assert!(
        !client
            .call("git_diff", json!({"path": "--output=x"}))
            .says("+new")
            .text()
            .contains("README")
    );

    let message = "--amend $(touch ran) `touch ran`";
    client.call("git_commit", json!({"message": message})).ok();
    client.leave().exits(0);
    assert_eq!(
        scene.sh("git fsck; git show --format=%s --name-only").ok(),
        format!("{message}\n\n--output=x\nREADME\nold")
    );
    assert_eq!(scene.sh("git status --short").ok(), "A  staged\n M theirs");
}

#[test]
fn git_diff_works_before_the_first_commit_and_without_git() {
    for setup in ["git init -q", ":"] {
        let scene = Scene::new();
        scene.sh(setup).ok();
        let mut client = Client::new(&scene, "", &[]);
        client.write("a", "one\n").ok();
        client.call("git_diff", json!({})).ok().says("+++ b/a\n").says("+one\n");
    }
}

#[test]
fn a_write_over_the_budget_is_refused_at_once() {
    let scene = Scene::with_git();
    let mut client =
        Client::new(&scene, "[changes]\nonly = ['src/**']\nmax_files = 1\nmax_lines = 3", &[]);
    client.write("README", "").fails("outside the scope");
    client.call("delete_file", json!({"path": "README"})).fails("outside the scope");
    client.write("src/a", "1\n2\n3\n4\n").fails("4 lines changed, 3 allowed");
    client.write("src/a", "1\n2\n3\n").ok();
    client.write("src/b", "").fails("2 files changed, 1 allowed");
    client.write("src/a", "4\n5\n6\n").ok();
    client.leave().exits(0);
    assert_eq!(scene.sh("cat src/*; git status --short").ok(), "4\n5\n6\n?? src/");
}

#[test]
fn each_step_passes_the_gate_once_its_check_does() {
    let scene = Scene::with_git();
    let policy = "[[plan]]\ngoal = 'Write a'\nonly = ['a']\ncheck = ['sh', '-c', 'echo checking; grep -q good a']\n\
        [[plan]]\ngoal = 'Write b'\nonly = ['b']";
    let mut client = Client::spawn(&scene, policy, &[]);
    assert!(client.shake_hands("2025-06-18")["instructions"].as_str().unwrap().contains("Write a"));
    client.write("b", "early").fails("outside the scope");
    client.write("a", "bad").ok();
    client.call("finish_step", json!({})).fails("checking");
    assert_eq!(scene.read("a"), None);
    client.write("a", "good").ok();
    client.call("finish_step", json!({})).ok().says("Write b");
    assert_eq!(scene.read("a").unwrap(), "good");
    client.write("a", "late").fails("outside the scope");
    client.write("b", "done").ok();
    client.call("finish_step", json!({})).ok();
    client.leave().exits(0);
    assert_eq!(scene.read("b").unwrap(), "done");
}

#[test]
fn a_commit_names_the_files_in_which_it_takes_other_work_along() {
    let scene = Scene::with_git();
    scene.sh("for f in clean dirty staged 'é \"a' 'é clean' moved; do printf '1\\n2\\r\\n\\f3\\n' > \"$f\"; done; git add .; git commit -qm more").ok();
    scene.sh("for f in dirty staged 'é \"a'; do echo mine >> \"$f\"; done; git add staged; seq 3 > draft").ok();
    let mut client = Client::new(&scene, "tools.move = ['mv', 'moved', 'there']", &[]);
    let edit = |client: &mut Client, path, old: &str, new: &str| {
        client.call("edit_file", json!({"path": path, "old": old, "new": new})).ok();
    };
    for path in ["clean", "dirty", "draft", "staged", "é \"a", "é clean"] {
        edit(&mut client, path, "2", "two");
    }
    client.call("finish_step", json!({})).ok();
    edit(&mut client, "clean", "3", "three");
    client.write("new", "new\n").ok();
    client.call("move", json!({})).ok();
    let first = client.call("git_commit", json!({"message": "first"}));
    assert_eq!(first.ok().says("tell the person")["other_work"], "dirty\ndraft\nstaged\né \"a\n");
    edit(&mut client, "dirty", "two", "2");
    assert!(client.call("git_commit", json!({"message": "second"})).ok()["other_work"].is_null());
}
