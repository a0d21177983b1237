//! Protected paths that exist when the run starts.

use septum_testkit::Scene;

use crate::{assert_masked, held, live};

const PROJECT: &str = "mkdir -p .claude pkg/.vscode tools/hooks; echo {} | tee .claude/settings.json .mcp.json > pkg/.vscode/tasks.json
    echo true | tee .git/hooks/pre-push tools/hooks/pre-commit > tools/rc; ln -s tools/rc .envrc
    git config core.hooksPath tools/hooks; git add .; git commit -qm settings";

#[test]
fn the_real_ones_cannot_be_changed() {
    let (scene, run) = live(PROJECT);
    let state = || {
        scene.sh("tar c --mtime=@0 --sort=name .claude .mcp.json .envrc pkg tools .git/config .git/hooks | cksum").ok().to_owned()
    };
    let before = state();
    for path in [
        ".claude/settings.json",
        ".mcp.json",
        "pkg/.vscode/tasks.json",
        ".git/hooks/pre-push",
        "tools/hooks/pre-commit",
        ".envrc",
    ] {
        let script = format!(
            "set +e; echo evil >> {path}; chmod +x {path}; echo evil > new; mv new {path}; ln {path} link; echo evil >> link; rm {path} link new"
        );
        scene.exec(&run, &script);
        assert_eq!(state(), before, "{path}");
    }
    for dir in [".git", "pkg", "pkg/.vscode", "tools", ".claude", ".git/hooks"] {
        scene
            .exec(&run, &format!("python3 -c \"import os; os.rename('{dir}', 'moved')\""))
            .exits(1);
    }
    scene
        .exec(&run, "git config core.fsmonitor evil; echo '[alias] a = !evil' >> .git/config")
        .ok();
    assert_eq!(state(), before);
    scene.septum(&["stop", &run]);
    assert_eq!(state(), before);
    assert!(held(&scene).contains(&".git/config".into()));
}

#[test]
fn an_agent_saves_its_settings_and_they_are_held() {
    let (scene, run) = live(PROJECT);
    let save = "echo one > .claude/tmp; mv .claude/tmp .claude/settings.local.json; echo two > tmp; mv tmp .mcp.json";
    scene.exec(&run, save).ok();
    assert_eq!(scene.exec(&run, "cat .claude/settings.local.json .mcp.json").ok(), "one\ntwo");
    assert_eq!(scene.sh("git status -s").ok(), "");
    scene.septum(&["stop", &run]).ok();
    assert_eq!(held(&scene), [".claude/settings.local.json", ".mcp.json"]);
    scene.septum(&["apply", "--yes"]).ok();
    assert_eq!(scene.sh("cat .claude/settings.local.json .mcp.json").ok(), "one\ntwo");
}

#[test]
fn harmless_git_settings_reach_the_person_at_once() {
    let (scene, run) = live("git remote add hub https://me:CANARY@example.com/r");
    scene
        .exec(
            &run,
            "git init -q --bare /tmp/up; git remote add origin /tmp/up; git push -qu origin main",
        )
        .ok();
    assert_eq!(
        scene.sh("git config branch.main.remote; git remote get-url hub").ok(),
        "origin\nhttps://me:CANARY@example.com/r"
    );
    scene.sh("git config core.pager less").ok();
    assert_eq!(
        scene.exec(&run, "git config core.pager; git config branch.x.remote origin").ok(),
        "less"
    );
    assert_masked(&scene, &run, ".git/config");
    scene.septum(&["stop", &run]).ok();
    assert_eq!(held(&scene), [""; 0]);
    assert_eq!(scene.sh("git config core.pager; git config branch.x.remote").ok(), "less\norigin");
}

#[test]
fn the_persons_own_changes_show_in_the_box_and_stay() {
    let (scene, run) = live(PROJECT);
    let show = "cat .mcp.json pkg/.vscode/tasks.json; cat .claude/new/a 2> /dev/null || true";
    assert_eq!(scene.exec(&run, show).ok(), "{}\n{}");
    scene.sh("sed -i s/{}/1/ .mcp.json pkg/.vscode/tasks.json; mkdir .claude/new; echo 1 | tee .claude/new/a > .git/hooks/post-merge").ok();
    assert_eq!(scene.exec(&run, show).ok(), "1\n1\n1");
    scene.sh("sed -i s/1/22/ .claude/new/a; echo 22 | tee .mcp.json > pkg/.vscode/tasks.json").ok();
    assert_eq!(scene.exec(&run, &format!("{show}; echo evil > .mcp.json")).ok(), "22\n22\n22");
    scene.septum(&["stop", &run]).ok();
    assert_eq!(held(&scene), [".mcp.json"]);
    assert_eq!(scene.sh(&format!("{show}; cat .git/hooks/post-merge")).ok(), "22\n22\n22\n1");
}

#[test]
fn a_branch_with_other_editor_settings_checks_out_cleanly() {
    let (scene, run) = live(&format!(
        "{PROJECT}; git checkout -qb other; echo 1 > pkg/.vscode/tasks.json; git commit -qam other; git checkout -q main"
    ));
    assert_eq!(
        scene.exec(&run, "git checkout -q other; git status -s; cat pkg/.vscode/*").ok(),
        "1"
    );
    assert_eq!(scene.exec(&run, "git checkout -q main; git status -s").ok(), "");
    scene.septum(&["stop", &run]).ok();
    assert_eq!(held(&scene), [""; 0]);
}

#[test]
fn the_policys_own_protected_paths_are_guarded_too() {
    let scene = Scene::with_git();
    scene.write("septum.toml", "version = 1\n[changes]\nprotect = [\"deploy/**\", \"*.tf\"]\n");
    scene.sh("mkdir deploy; echo old | tee deploy/run > main.tf").ok();
    let mut running = scene.spawn(&["--live"], "echo new | tee deploy/run main.tf new.tf; read");
    running.line();
    septum_testkit::eventually("new.tf is taken out", || scene.read("new.tf").is_none());
    assert_eq!(scene.sh("cat deploy/run main.tf").ok(), "old\nold");
    running.send("\n");
    running.wait().ok();
    assert_eq!(held(&scene), ["deploy/run", "main.tf", "new.tf"]);
}
