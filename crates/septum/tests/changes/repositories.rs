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

#[test]
fn a_checkout_that_changes_a_protected_file_says_what_git_now_shows() {
    let scene = numbered();
    scene.sh("git switch -qc other; echo x > .npmrc; git add .; git commit -qm two; git switch -q main").ok();
    scene.run("git switch -q other").exits(0).says("git has the run's version of .npmrc");
    assert_eq!(scene.sh("git status --short; septum apply; git status --short").ok(), " D .npmrc");
    assert!(!scene.run("echo y > .npmrc; echo y > a; git add a").exits(0).err.contains("git has"));
    scene.sh("git reset -q --hard").ok();
    scene.run("git switch -q main").ok();
    assert_eq!(scene.sh("git status --short").ok(), "", "what was there before passes");
}

/// As [`numbered`], with its refs in reftables. `None` if git is too old for them.
fn with_reftables(format: &str) -> Option<Scene> {
    let scene = Scene::new();
    let init =
        format!("git init -q --ref-format=reftable --object-format={format} && echo made || true");
    if scene.sh(&init).ok() != "made" {
        septum_testkit::skip("this git has no reftables");
        return None;
    }
    scene.sh("seq 20 | tee a > b; git add .; git commit -qm first").ok();
    Some(scene)
}

#[test]
fn no_commit_is_lost_when_both_sides_write_reftables() {
    for (format, inside, outside, host, status) in [
        ("sha1", "true", "git tag t", "first", 0),
        ("sha1", "git gc -q", "git tag t", "first", 0),
        ("sha1", "true", "echo host > b; git add b", "first", 0),
        ("sha256", "git gc -q", "echo host > b; git commit -qam host; git gc -q", "host", 0),
        ("sha1", "true", "echo host > a; git commit -qam host", "host", 123),
    ] {
        let Some(scene) = with_reftables(format) else { return };
        beside(&scene, &[], &format!("{COMMIT}; {inside}"), outside)
            .exits(status)
            .says("refs/septum/");
        for then in ["true", "git tag later; git gc -q --prune=now"] {
            scene.sh(then).ok();
            assert_eq!(tips(&scene, "refs/heads refs/septum"), format!("{host}\nrun"), "{outside}");
        }
    }
}

#[test]
fn reftables_are_applied_and_undone_whole() {
    let Some(scene) = with_reftables("sha1") else { return };
    scene.run(COMMIT).ok();
    assert_eq!(tips(&scene, ""), "run");
    scene.septum(&["undo"]).ok();
    assert_eq!(tips(&scene, ""), "first");
    scene.sh("septum undo; git tag t; git gc -q; septum undo").exits(1);
    scene.septum(&["undo", "--force"]).exits(0).says("refs were changed later");
    assert_eq!(tips(&scene, ""), "run\nrun");
}

#[test]
fn a_commit_in_reftables_counts_against_the_scope() {
    let Some(scene) = with_reftables("sha1") else { return };
    let hidden = format!("git switch -qc side; {COMMIT}; git switch -q main");
    scene.run_with(&["--only", "b"], &hidden).exits(123);
}

#[test]
fn the_branch_that_the_host_works_on_stays_its_own() {
    let cases = [
        ("git branch -D f", "git switch -q f", "f first"),
        ("git branch -m main trunk", "echo host > b; git commit -qam host", "main host"),
        ("git switch -qc feature", "echo host > b; git commit -qam host", "main host"),
    ];
    for (inside, outside, expected) in cases {
        for before in ["true", "git gc -q"] {
            let scene = numbered();
            scene.sh(&format!("git branch f; {before}")).ok();
            beside(&scene, &[], inside, outside).exits(0);
            let state = "echo $(git branch --show-current; git log -1 --format=%s; git status -s)";
            assert_eq!(scene.sh(state).ok(), expected, "{before}; {inside}");
        }
    }
}

#[test]
fn every_stash_is_kept_when_both_sides_stash() {
    let scene = numbered();
    let stash = |name| format!("echo {name} > a; git stash -qm {name}");
    beside(&scene, &[], &[stash("one"), stash("two")].join(";"), &stash("host")).exits(0);
    assert_eq!(tips(&scene, "refs/septum refs/stash"), "On main: two\nOn main: one\nOn main: host");
}

#[test]
fn stand_ins_that_a_run_commits_are_named() {
    for mode in ["--staged", "--live"] {
        let scene = numbered();
        scene.write(".env", "TOKEN=fake-token-value\n");
        scene.run_with(&[mode], "echo run > a; git commit -qam run").ok();
        let ran = scene.run_with(&[mode], "git add -A; git commit -qm all");
        ran.exits(0).says("git now tracks .env with stand-ins");
    }
}

#[test]
fn a_branch_that_the_host_takes_up_meanwhile_does_not_move_under_it() {
    let on_f = format!("git switch -q f; {COMMIT}; git switch -q main");
    let rebase = "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD 2> /dev/null";
    let cases = [
        (COMMIT, rebase, "git rebase --abort"),
        (COMMIT, "git switch -qc x; git switch -q main", "true"),
        (&on_f, "git switch -q f", "true"),
        (&on_f, "git worktree add -q ../tree f", "cd ../tree"),
    ];
    for (inside, outside, then) in cases {
        let scene = numbered();
        scene.sh("git branch f").ok();
        beside(&scene, &[], inside, outside).exits(0).says("refs/septum/");
        let state = format!("{then}; git diff --cached --quiet && git log --format=%s");
        assert_eq!(scene.sh(&state).ok(), "first", "{outside}");
        assert_eq!(tips(&scene, "refs/septum"), "run", "{outside}");
    }
}

#[test]
fn undo_keeps_the_objects_that_a_held_run_has_built_on() {
    let scene = numbered();
    scene.run_with(&["--name", "one"], COMMIT).ok();
    scene.run_with(&["--name", "two", "--hold"], "echo two > b; git commit -qam two").exits(0);
    scene.sh("septum undo one && septum apply two").exits(0);
    assert_eq!(tips(&scene, "refs/heads refs/septum"), "first\ntwo");
}

#[test]
fn a_stash_that_the_host_drops_meanwhile_stays_dropped() {
    let scene = numbered();
    scene.sh("for name in one two; do echo $name > a; git stash -qm $name; done").ok();
    beside(&scene, &[], "echo run > a; git stash -qm run", "git stash drop -q stash@{1}").exits(0);
    assert_eq!(scene.sh("git stash list --format=%s").ok(), "On main: two");
    assert_eq!(tips(&scene, "refs/septum"), "On main: run");
}
