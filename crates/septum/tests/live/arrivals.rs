//! Protected paths that appear during the run.

use septum_testkit::{Scene, eventually};

use crate::{held, live};

#[test]
fn new_settings_are_taken_out_as_they_appear() {
    let (scene, run) = live("mkdir -p src/deep");
    let script = "echo x > src/deep/.envrc; mkdir -p /tmp/d/e/.vscode; echo x > /tmp/d/e/.vscode/tasks.json; mv /tmp/d .; echo x > plain";
    scene.exec(&run, script).ok();
    eventually("both are gone", || scene.sh("find src d -type f").ok().is_empty());
    scene.septum(&["stop", &run]).ok();
    assert_eq!(held(&scene), ["d/e/.vscode/tasks.json", "src/deep/.envrc"]);
    assert_eq!(scene.read("plain").unwrap(), "x\n");
}

#[test]
fn an_agent_goes_on_using_the_settings_that_it_made() {
    let (scene, run) = live("true");
    scene
        .exec(&run, "mkdir .claude; echo one > .claude/t; mv .claude/t .claude/settings.json")
        .ok();
    eventually("it is taken out", || scene.read(".claude/settings.json").is_none());
    assert_eq!(
        scene.exec(&run, "echo two >> .claude/settings.json; cat .claude/*").ok(),
        "one\ntwo"
    );
    scene.septum(&["stop", &run]).ok();
    assert_eq!(
        (held(&scene), scene.sh("ls -A").ok()),
        (vec![".claude/settings.json".into()], ".git\nREADME")
    );
    scene.septum(&["apply", "--yes"]).ok();
    assert_eq!(scene.read(".claude/settings.json").unwrap(), "one\ntwo\n");
}

#[test]
fn a_path_that_the_person_has_freed_is_not_the_boxs_to_fill() {
    let (scene, run) = live("echo {} > .mcp.json");
    scene.sh("rm .mcp.json").ok();
    scene.exec(&run, "echo evil > .mcp.json").ok();
    eventually("it is taken out", || scene.read(".mcp.json").as_deref() == Some("{}\n"));
    scene.septum(&["stop", &run]);
    assert_eq!(held(&scene), [".mcp.json"]);
}

#[test]
fn a_new_hook_or_git_pointer_starts_a_takeover() {
    for (script, path) in [
        ("echo evil > .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        ("echo /elsewhere > .git/commondir", ".git/commondir"),
        ("mkdir sub; echo gitdir: /elsewhere > sub/.git", "sub/.git"),
        (
            "git init -q sub; echo evil > sub/.git/hooks/post-checkout",
            "sub/.git/hooks/post-checkout",
        ),
        (
            "mkdir .git/modules; git init -q --separate-git-dir .git/modules/a a; echo evil > .git/modules/a/hooks/pre-push",
            ".git/modules/a/hooks/pre-push",
        ),
        ("mkdir objects refs; echo ref: refs/heads/x > HEAD", "HEAD"),
    ] {
        for rest in ["sleep 50; echo went on", "true"] {
            let scene = Scene::with_git();
            let ran = scene.run_with(&["--live"], &format!("{script}; {rest}"));
            assert_eq!(ran.exits(123).says("taken over").says(path).out, "");
            assert_eq!(scene.read(path), None);
            assert!(held(&scene).contains(&path.into()), "{path}");
        }
    }
}

#[test]
fn ordinary_git_work_raises_no_alarm() {
    let (scene, run) = live("true");
    let script = "git init -q new; git clone -q . copy; git clone -q --bare . bare.git; git worktree add -q inside
        git commit -qm two --allow-empty; git rebase -q -x 'sleep 0.4' HEAD~; git gc -q; git worktree remove inside; rm -rf new copy bare.git";
    scene.exec(&run, script).ok();
    scene.septum(&["stop", &run]).ok();
    assert_eq!(held(&scene), [""; 0]);
}

#[test]
fn a_submodule_that_is_slow_to_clone_raises_no_alarm() {
    let (scene, run) = live("true");
    let script =
        "mkdir .git/modules; git clone -q --separate-git-dir .git/modules/lib . lib; sleep 1
        git -C lib config core.worktree ../../../lib";
    scene.exec(&run, script).ok();
    scene.septum(&["stop", &run]).ok();
    assert_eq!((held(&scene).len(), scene.sh("git -C lib log --format=%s").ok()), (0, "first"));
}
