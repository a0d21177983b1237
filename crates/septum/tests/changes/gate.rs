//! What is applied, what is held alone, and what holds everything.

use septum_testkit::Scene;

use crate::{listed, numbered, policy};

#[test]
fn ordinary_changes_are_applied_in_silence_whatever_the_status() {
    let scene = numbered();
    scene.sh("mkdir src; touch src/old").ok();
    let ran = scene.run("echo x > a; rm b; rm -r src; mkdir src; touch src/new; exit 3");
    assert_eq!((ran.code, &*ran.err), (3, ""));
    assert_eq!(scene.sh("cat a; ls . src").ok(), "x\n.:\na\nsrc\n\nsrc:\nnew");
}

#[test]
fn a_run_that_changes_nothing_leaves_only_its_records() {
    let scene = numbered();
    scene.run("cat a; exec 3>> b; mkdir t; rmdir t").ok();
    assert_eq!(scene.sh("ls ~/.local/state/septum/runs/*/").ok(), "audit.jsonl\nrun.jsonl");
    assert!(listed(&scene).is_empty());
}

#[test]
fn a_new_protected_path_is_held_alone_however_it_came_about() {
    let scene = numbered();
    let ran = scene.run(
        "echo x > a; echo x > .git/hooks/pre-commit; mkdir t; echo {} > t/tasks.json; mv t .vscode",
    );
    ran.exits(0).says("held .git/hooks/pre-commit: git runs this hook");
    assert_eq!(
        listed(&scene),
        ["added .git/hooks/pre-commit (held)", "added .vscode/tasks.json (held)", "modified a"]
    );
    scene.sh("test ! -e .vscode -a ! -e .git/hooks/pre-commit; grep -q x a").ok();

    scene.septum(&["apply", ".vscode"]).ok();
    scene.sh("test -e .vscode/tasks.json -a ! -e .git/hooks/pre-commit").ok();
    assert_eq!(scene.septum(&["ls", "--json"]).json()[0]["state"], "held");
    scene.septum(&["discard"]).ok();
    assert_eq!(scene.septum(&["ls", "--json"]).json()[0]["state"], "done");
}

#[test]
fn content_that_was_approved_passes_from_then_on() {
    let scene = numbered();
    scene.sh("echo one > .mcp.json").ok();
    scene.run("echo two > .mcp.json").says("held .mcp.json");
    scene.septum(&["apply"]).ok();
    assert_eq!(scene.run("echo one > .mcp.json").err, "");
    scene.run("echo three > .mcp.json").says("held .mcp.json");
    assert_eq!(scene.read(".mcp.json").unwrap(), "one\n");
}

#[test]
fn only_harmless_git_settings_pass() {
    let scene = numbered();
    assert_eq!(scene.run("git config branch.b.remote origin").err, "");
    scene.run("git config core.fsmonitor ./x").says("core.fsmonitor");
    assert_eq!(scene.sh("git config branch.b.remote; ! git config core.fsmonitor").ok(), "origin");
}

#[test]
fn a_set_user_id_file_and_a_path_that_the_policy_protects_are_held() {
    let scene = numbered();
    scene
        .run_with(&policy(&scene, "changes.protect = ['b']"), "echo x | tee a b > s; chmod 4755 s")
        .exits(0);
    assert_eq!(listed(&scene), ["modified b (held)", "added s (held)", "modified a"]);
}

#[test]
fn an_edited_secret_file_is_held_and_gets_its_values_back() {
    let scene = numbered();
    scene.write(".env", "TOKEN=canary-value-1234\n");
    scene.run("cp .env copy; echo PORT=80 >> .env").says("held .env");
    scene.septum(&["apply"]).ok();
    assert_eq!(scene.read(".env").unwrap(), "TOKEN=canary-value-1234\nPORT=80\n");
    let diff = scene.sh("septum diff; septum diff --json --all; cat copy").out;
    assert!(diff.contains("+PORT=80") && !diff.contains("canary"), "{diff}");
    scene.septum(&["undo"]).ok();
    assert!(!scene.septum(&["diff"]).ok().contains("canary"));
    assert_eq!(scene.read(".env").unwrap(), "TOKEN=canary-value-1234\n");
}

#[test]
fn a_moved_secret_file_holds_all_and_its_real_values_stay() {
    let scene = numbered();
    scene.write("app/.env", "TOKEN=canary-value-1234\n");
    scene.run("mv app web; echo x > a").exits(123).says("app/.env, which holds secrets");
    scene.septum(&["apply"]).says("move the real file yourself");
    assert_eq!(scene.sh("cat a; grep -rl canary app web").ok(), "x\napp/.env");
}

#[test]
fn removing_the_repository_or_starting_it_afresh_holds_all() {
    for script in [
        "rm -rf .git",
        "rm -rf .git; git init -q; git add .; git commit -qm new",
        "rm -rf .git/objects/*",
    ] {
        let scene = numbered();
        scene.run(&format!("echo x > a; {script}")).exits(123).says("git repository");
        assert_eq!(scene.sh("git status --short; git log --format=%s").ok(), "first");
    }
}

#[test]
fn many_deletions_are_held_unless_git_can_restore_them_or_they_are_moves() {
    let scene = numbered();
    scene.sh("mkdir d out; for n in $(seq 51); do echo $n | tee out/$n > d/$n; done").ok();
    scene.run("rm -r d").exits(123).says("51 files deleted that git cannot restore, 50 allowed");
    scene.run("mv d e; rm -r out").ok();
    scene.sh("git add e").ok();
    scene.run("rm -r e").ok();
    assert_eq!(scene.sh("ls").ok(), "a\nb");
}

#[test]
fn work_left_outside_the_project_is_held() {
    let scene = numbered();
    scene
        .run("git worktree add -q ../fix; echo x > ../fix/a; mkdir ~/.tool; touch ~/.tool/x")
        .exits(0)
        .says("fix: left outside");
    scene.sh("test ! -e ../fix; septum apply; test ! -e ~/.tool").ok();
    assert_eq!(scene.sh("git -C ../fix status --short").ok(), " M a");
}

#[test]
fn hold_and_discard_apply_nothing_until_asked() {
    for flag in ["--hold", "--discard"] {
        let scene = numbered();
        scene.run_with(&[flag], "echo x > c").exits(0);
        assert_eq!(scene.read("c"), None);
        scene.septum(&["apply"]).ok();
        assert_eq!(scene.read("c").unwrap(), "x\n");
    }
}

#[test]
fn rego_judges_each_write_and_a_denial_stands() {
    let scene = numbered();
    let rule = "deny contains \"not b\" if { input.capability == \"filesystem.delete\"; input.resource == \"b\" }";
    scene.write("../rules.rego", format!("package septum\n{rule}\n"));
    scene.run_with(&policy(&scene, "rules.rego = ['rules.rego']"), "rm a b").says("not b");
    let decision = |path: &str| {
        scene.log().into_iter().find(|record| record["resource"] == path).unwrap()["decision"]
            .clone()
    };
    assert_eq!([decision("a"), decision("b")], ["allow", "deny"]);
    scene.septum(&["apply"]).exits(1).says("not b");
    assert_eq!(scene.sh("ls; septum apply --force; ls; septum audit verify > /dev/null").ok(), "b");
}

#[test]
fn no_link_is_followed_by_diff_apply_or_undo() {
    let scene = Scene::with_git();
    scene.sh("mkdir ../outside d e; echo canary > ../outside/f; echo old > d/f").ok();
    scene
        .run_with(&["--hold"], "rm -r d; ln -s ~/outside d; ln -s ~/outside/f link; echo new > e/f")
        .ok();
    // The host, or another run, puts a link where this run has a directory.
    scene.sh("rmdir e; ln -s ../outside e").ok();
    scene.septum(&["apply"]).exits(1).says("conflict");
    let shown = scene
        .sh("septum diff; septum apply --force; septum diff; cat e/f; septum undo; cat d/f")
        .ok()
        .to_owned();
    assert!(!shown.contains("canary") && shown.ends_with("new\nold"), "{shown}");
    assert_eq!(scene.sh("ls ../outside; cat ../outside/f").ok(), "f\ncanary");
}

#[test]
fn a_lock_that_git_left_behind_is_not_applied() {
    let scene = numbered();
    scene.run("touch .git/index.lock c").ok();
    scene.sh("git add c").ok();
}

#[test]
fn a_protected_file_gets_no_second_name() {
    let scene = numbered();
    scene.sh("echo old > .git/hooks/pre-push").ok();
    scene
        .run("ln .git/hooks/pre-push one; echo new > two; ln two .git/hooks/pre-commit; ln a three")
        .ok();
    let links = "septum apply; stat -c %h three .git/hooks/pre-push .git/hooks/pre-commit";
    assert_eq!(scene.sh(links).ok(), "2\n1\n1");
}
