//! Git used in a run and on the host at once.

use septum_testkit::Scene;

use crate::{beside, numbered};

const COMMIT: &str = "echo run > a; git commit -qam run";

/// The subjects of the commits that some refs lead to, in a repository that must be sound.
fn tips(scene: &Scene, refs: &str) -> String {
    scene
        .sh(&format!("git fsck --no-dangling; git for-each-ref --format='%(subject)' {refs}"))
        .ok()
        .into()
}

#[test]
fn of_two_agents_that_commit_at_once_the_loser_keeps_its_commits() {
    let scene = numbered();
    let (first, second) = (scene.start(&[]), scene.start(&[]));
    scene.exec(&first, "echo one > a; git commit -qam one").ok();
    scene.exec(&second, "echo two > b; git commit -qam two").ok();
    scene.septum(&["stop", &first]).ok();
    scene.septum(&["stop", &second]).exits(0).says(&format!("refs/septum/{second}/main"));
    assert_eq!(tips(&scene, "refs/heads refs/septum"), "one\ntwo");
    assert_eq!(scene.sh("cat a b; git status --short").ok(), "one\ntwo\n M b");
}

#[test]
fn they_are_kept_even_while_its_files_conflict() {
    let scene = numbered();
    beside(&scene, &[], COMMIT, "echo host > a; git commit -qam host").exits(123);
    assert_eq!(tips(&scene, "refs/heads refs/septum"), "host\nrun");
    assert_eq!(scene.sh("cat a; git status --short").ok(), "host");
}

#[test]
fn no_commit_is_lost_when_either_side_packs_its_refs() {
    let host = "echo host > b; git commit -qam host";
    for (inside, outside) in
        [("true", "git gc -q"), ("git gc -q --prune=now", "true"), ("git gc -q", "git gc -q")]
    {
        for before in ["true", "git gc -q"] {
            let scene = numbered();
            scene.sh(before).ok();
            beside(&scene, &[], &format!("{COMMIT}; {inside}"), &format!("{host}; {outside}"))
                .exits(0);
            assert_eq!(
                tips(&scene, "refs/heads refs/septum"),
                "host\nrun",
                "{before}; {inside}; {outside}"
            );
        }
    }
}

#[test]
fn a_branch_that_the_host_only_packed_moves() {
    let scene = numbered();
    beside(&scene, &[], COMMIT, "git gc -q").ok();
    assert_eq!(tips(&scene, ""), "run");
    assert_eq!(scene.sh("git status --short").ok(), "");
}

#[test]
fn commits_on_different_branches_both_stand() {
    let scene = numbered();
    beside(
        &scene,
        &[],
        &format!("git switch -qc feature; {COMMIT}"),
        "echo host > b; git commit -qam host",
    )
    .exits(0);
    assert_eq!(tips(&scene, ""), "run\nhost");
    assert_eq!(scene.sh("git branch --show-current; git status --short").ok(), "main\n M a");
}

#[test]
fn what_the_host_staged_stays_staged() {
    let scene = numbered();
    beside(&scene, &[], COMMIT, "echo host > b; git add b").exits(0);
    assert_eq!(tips(&scene, "refs/heads refs/septum"), "first\nrun");
    assert_eq!(scene.sh("git status --short").ok(), " M a\nM  b");
}

#[test]
fn a_held_commit_does_not_replace_a_later_one() {
    let scene = numbered();
    scene.run_with(&["--hold"], COMMIT).ok();
    scene.sh("echo host > b; git commit -qam host; septum apply").says("refs/septum/");
    assert_eq!(tips(&scene, "refs/heads refs/septum"), "host\nrun");
}

#[test]
fn a_linked_worktree_shares_its_refs() {
    let scene = numbered();
    scene.sh("git worktree add -q ../linked").ok();
    let run = scene.sh("cd ../linked; septum start").ok().to_owned();
    scene.sh(&format!("cd ../linked; septum exec {run} -- sh -c '{COMMIT}'; echo host > b; git commit -qam host; septum stop {run}")).ok();
    assert_eq!(tips(&scene, "refs/heads/linked refs/septum"), "host\nrun");
}

#[test]
fn undo_keeps_the_objects_that_a_later_ref_needs() {
    let scene = numbered();
    scene.run(COMMIT).ok();
    scene.sh("git tag keep; septum undo").ok();
    assert_eq!(tips(&scene, ""), "first\nrun");
}

#[test]
fn undo_refuses_to_drop_a_later_commit() {
    let scene = numbered();
    scene.run(COMMIT).ok();
    scene
        .sh("git commit -q --allow-empty -m later; septum undo")
        .exits(1)
        .says(".git/refs/heads/main");
    assert_eq!(tips(&scene, ""), "later");
}
