//! The snapshot of a live run.

use crate::tree::Tree;
use crate::{beside, listed, numbered};

#[test]
fn removing_the_whole_project_is_undone() {
    let scene = numbered();
    scene.sh("mkdir out; head -c 600000 /dev/urandom > out/db; truncate -s 8M out/db; ln a twin; ln -s a link").ok();
    // The second snapshot is made of the first, and of what has changed since.
    scene.run_with(&["--live"], "echo x >> b").ok();
    let start = Tree::of(&scene.project);
    scene
        .run_with(&["--live"], "rm -rf * .git .gitignore 2> /dev/null || true")
        .says("septum undo");
    scene.sh("test ! -e a -a ! -e .git/HEAD; septum undo --yes").ok();
    Tree::of(&scene.project).assert_is(&start, "after undo");
}

#[test]
fn undo_lists_the_paths_and_needs_consent() {
    let scene = numbered();
    beside(
        &scene,
        &["--live"],
        "echo run > a",
        "grep -q run a; echo mine > b; septum diff | grep -q ^+mine",
    )
    .ok();
    assert_eq!(listed(&scene), ["modified a", "modified b"]);
    scene.septum(&["undo"]).exits(1).says("modified b").says("--yes");
    assert_eq!(
        scene.sh("cat b; septum undo --yes; git status --short; septum undo; cat b").ok(),
        "mine\nmine"
    );
}

#[test]
fn a_new_protected_file_is_not_left_in_the_tree() {
    let scene = numbered();
    scene.run_with(&["--live"], "echo run > a; mkdir d; echo x > d/.envrc").says("held d/.envrc");
    assert_eq!(scene.sh("cat a; test ! -e d/.envrc; septum apply; cat d/.envrc").ok(), "run\nx");
}

#[test]
fn a_killed_live_run_can_still_be_undone() {
    let scene = numbered();
    let mut run = scene.spawn(&["--live"], "echo run > a; echo ready; sleep 60");
    run.line();
    drop(run);
    assert_eq!(scene.sh("cat a; septum undo --yes; git status --short").ok(), "run");
}

#[test]
fn a_moved_secret_file_does_not_show_in_the_diff() {
    let scene = numbered();
    scene.write("app/.env", "TOKEN=canary-value-1234\n");
    beside(&scene, &["--live"], "true", "mv app web");
    let diff = scene.septum(&["diff"]).out;
    assert!(diff.contains("web/.env") && !diff.contains("canary"), "{diff}");
}

#[test]
fn the_snapshot_does_not_grow_with_the_number_of_runs() {
    let scene = numbered();
    for _ in 0..5 {
        scene.run_with(&["--live"], "head -c 1000000 /dev/urandom > big").ok();
    }
    let size =
        scene.sh("du -sk ~/.local/state/septum/projects | cut -f1").ok().parse::<u32>().unwrap();
    assert!((1000..2500).contains(&size), "{size} KiB");
}

#[test]
fn undo_leaves_the_persons_secrets_and_the_ignored_files_that_they_are_writing() {
    let scene = crate::numbered();
    scene.sh("mkdir out; echo TOKEN=fake-first-token > .env").ok();
    crate::beside(&scene, &["--live"], "rm a", "echo MORE=fake-other >> .env; echo 1 > out/log")
        .exits(0);
    scene.sh("exec 3>> out/log; septum undo --yes").exits(0).says("secrets stay").says("out/log");
    assert_eq!(scene.sh("test -e a && grep -c fake .env && cat out/log").ok(), "2\n1");
}
