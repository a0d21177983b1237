//! Git in the box, and the repository afterwards.

use septum_testkit::Scene;

const SOUND: &str =
    "git fsck --strict --no-dangling; git status --porcelain; git log -1 --format=%s";

#[test]
fn a_commit_arrives_also_from_a_worktree_or_a_submodule() {
    let scene = Scene::with_git();
    scene
        .sh("git worktree add -q ../linked; git clone -q . ../library
            git -c protocol.file.allow=always submodule -q add ../library sub; git commit -qm sub")
        .ok();
    for directory in [".", "../linked", "sub"] {
        let commit = "echo $$ > new; git add new; git commit -qm boxed";
        let ran = scene.sh(&format!("cd {directory}; septum run -- sh -ec '{commit}'; {SOUND}"));
        assert_eq!((ran.ok(), ran.err.as_str()), ("boxed", ""), "in {directory}");
    }
}

#[test]
fn git_moves_a_directory() {
    let scene = Scene::with_git();
    scene.sh("mkdir -p dir/sub; echo a > dir/sub/a; git add .; git commit -qm dir").ok();
    scene.run("git mv dir other; git commit -qm moved").ok();
    assert_eq!(
        scene.sh(&format!("{SOUND}; ls . other/sub")).ok(),
        "moved\n.:\nREADME\nother\n\nother/sub:\na"
    );
}

#[test]
fn a_branch_with_editor_settings_checks_out() {
    let scene = Scene::with_git();
    scene
        .sh("git switch -qc b; mkdir .vscode; echo {} > .vscode/settings.json; git add .
            git commit -qm editor; git switch -q main")
        .ok();
    let ran =
        scene.run("git switch -q b; git config branch.b.remote origin; git status --porcelain");
    assert_eq!(ran.ok(), "");
    assert_eq!(scene.sh("git config branch.b.remote; git branch --show-current").ok(), "origin\nb");
}

#[test]
fn no_placeholder_shows_inside_or_outside() {
    let scene = Scene::with_git();
    let before = scene.sh("ls -A . .git").ok().to_owned();
    let mut running = scene.spawn(&[], "git status --porcelain --ignored; echo end; read");
    assert_eq!(running.line(), "end");
    assert_eq!(scene.sh("ls -A . .git").ok(), before);
    running.signal(rustix::process::Signal::KILL);
    running.wait();
    assert_eq!(scene.sh("ls -A . .git").ok(), before);
}

#[test]
fn signing_with_a_key_outside_fails_clearly() {
    let scene = Scene::with_git();
    scene
        .sh("git config --global commit.gpgsign true; git config --global user.signingkey ABCD")
        .ok();
    let ran = scene.run("git commit --allow-empty -m signed");
    assert!(ran.code != 0 && ran.err.contains("sign"), "{ran:?}");
}

#[test]
fn local_repositories_and_bundles_can_be_cloned() {
    let scene = Scene::with_git();
    scene
        .sh("git clone -q --bare . remote.git; git clone -q --no-local . inner; mkdir sub
            git clone -q --no-local . a/b/deep; git bundle create -q all.bundle HEAD main
            cp all.bundle inner.bundle")
        .ok();
    let here = ". $PWD .git remote.git ./remote.git remote.git/ inner a/b/deep $PWD/a/b/deep/ \
        all.bundle ./all.bundle inner.bundle ../project/all.bundle";
    let beneath = ".. ../.git ../remote.git ../a/b/deep ../all.bundle";
    for (cwd, sources) in [(".", here), ("sub", beneath)] {
        let clone = "septum run --discard -- git clone -q $source copy";
        scene.sh(&format!("cd {cwd}; for source in {sources}; do {clone} || exit; done")).ok();
    }
}

#[test]
fn a_worktree_in_tmp_is_held_and_other_files_there_are_dropped() {
    let scene = Scene::with_git();
    let place = format!("/tmp/{}.fix", scene.root.file_name().unwrap().display());
    scene
        .run(&format!("git worktree add -q {place}; echo work > {place}/new; touch {place}.junk"))
        .exits(0)
        .says("held");
    let check = format!(
        "trap 'rm -rf {place}' EXIT; test ! -e {place}; septum apply; test ! -e {place}.junk; git -C {place} status --porcelain"
    );
    assert!(scene.sh(&check).ok().ends_with("?? new"));
}

#[test]
fn the_users_own_hooks_and_templates_apply() {
    let scene = Scene::with_git();
    scene.program("../dotfiles/refuse", "#!/bin/sh\necho refused >&2; exit 1");
    scene.write("../.template/info/exclude", "templated");
    scene
        .sh("mkdir ~/.hooks; ln -s ../dotfiles/refuse ~/.hooks/pre-commit
            git config --global core.hooksPath '~/.hooks'; git config --global init.templateDir ~/.template")
        .ok();
    scene.run("git commit --allow-empty -m two").exits(1).says("refused");
    assert_eq!(scene.run("git init -q /tmp/a; cat /tmp/a/.git/info/exclude").ok(), "templated");
}

#[test]
fn a_run_in_a_hook_sees_the_index_of_the_commit() {
    let scene = Scene::with_git();
    scene
        .program(".git/hooks/pre-commit", "#!/bin/sh\nseptum run -- git diff --cached --name-only");
    assert_eq!(scene.sh("echo more >> README; git commit -qam two 2>&1").ok(), "README");
}

#[test]
fn a_repository_with_parts_elsewhere_gets_advice_that_works() {
    let scene = Scene::with_git();
    for (how, advice) in [
        ("--shared", format!("--read {}/.git/objects", scene.project.display())),
        ("--separate-git-dir ../apart", format!("--write {}/apart", scene.home.display())),
    ] {
        let bare =
            format!("rm -rf ../copy; git clone -q {how} . ../copy; cd ../copy; septum run -- true");
        scene.sh(&bare).exits(0).says(&advice);
        let ran = scene.sh(&format!("cd ../copy; septum run {advice} -- git log --format=%s"));
        assert_eq!((ran.ok(), ran.err.as_str()), ("first", ""));
    }
}

#[test]
fn a_worktree_can_have_its_main_checkout_as_a_library() {
    let ran = Scene::with_git().sh("git worktree add -q ../fix; echo A=granted > .env; cd ../fix
        PYTHONPATH=~/project septum run --read ~/project/.env -- \\
            sh -ec 'git log --format=%s; cd ~/project; cat README .env'");
    assert_eq!(ran.ok(), "first\nreadme\nA=granted");
}
