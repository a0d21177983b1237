//! Taking applied changes back.

use crate::numbered;
use crate::tree::Tree;

#[test]
fn undo_restores_git_and_ignored_files_exactly_and_can_be_undone() {
    let scene = numbered();
    scene.sh("mkdir out; echo data > out/db; ln out/db out/twin; chmod 640 b; touch -d 2001-01-01 a out").ok();
    let start = Tree::of(&scene.project);
    scene
        .run("echo x > a; git rm -q b; git commit -qam second; git gc -q; rm -r out; mkdir new")
        .ok();
    let applied = Tree::of(&scene.project);
    scene.septum(&["undo"]).ok();
    Tree::of(&scene.project).assert_is(&start, "after undo");
    scene.septum(&["undo"]).says("put back");
    Tree::of(&scene.project).assert_is(&applied, "after the second undo");
}

#[test]
fn a_refreshed_index_stops_neither_undo_nor_its_undoing() {
    let scene = numbered();
    scene.run("echo x > a; git commit -qam second").ok();
    let look = "touch b; git status --short; git log --format=%s -1; git fsck";
    assert_eq!(
        scene.sh(&format!("{look}; septum undo; {look}; septum undo; {look}")).ok(),
        "second\nfirst\nsecond"
    );
}

#[test]
fn later_edits_are_named_and_never_lost() {
    let scene = numbered();
    scene.run("echo run | tee a > b").ok();
    scene.sh("echo later > a; septum undo").exits(1).says("edited on the host since: a");
    assert_eq!(scene.sh("cat a b; septum undo ./b; wc -l < b").ok(), "later\nrun\n20");
    assert_eq!(scene.sh("septum undo --force; wc -l < a; septum undo; cat a").ok(), "20\nlater");
}

#[test]
fn later_files_and_rebuilt_output_stay_while_the_rest_is_undone() {
    let scene = numbered();
    scene.run("mkdir -p d/e out; touch d/e/run out/one out/two").ok();
    scene.sh("echo mine | tee d/e/mine > out/two; septum undo").exits(0).says("out/two");
    assert_eq!(scene.sh("find d out -type f").ok(), "d/e/mine\nout/two");
}

#[test]
fn runs_are_undone_one_after_another() {
    let scene = numbered();
    let start = Tree::of(&scene.project);
    for name in ["one", "two"] {
        scene
            .run_with(
                &["--name", name],
                &format!(
                    "mkdir -p d; echo {name} | tee a > d/{name}; git add .; git commit -qm {name}"
                ),
            )
            .ok();
    }
    scene.septum(&["undo", "one"]).exits(1);
    scene.sh("septum undo two; septum undo one").ok();
    Tree::of(&scene.project).assert_is(&start, "after both");
}

#[test]
fn a_path_that_the_run_did_not_change_is_an_error_and_nothing_moves() {
    let scene = numbered();
    scene.run("echo run > a").ok();
    scene.septum(&["undo", "./a", "./typo"]).says("typo");
    assert_eq!(scene.read("a").unwrap(), "run\n");
}

#[test]
fn apply_releases_what_is_held_and_not_a_path_that_was_undone() {
    let scene = numbered();
    scene.run("touch c d .mcp.json").ok();
    scene.sh("septum undo ./c; septum apply; test -e .mcp.json -a -e d -a ! -e c").ok();
}

#[test]
fn naming_half_a_rename_never_leaves_the_file_without_a_name() {
    let cases = [
        ("--staged", "septum undo ./z", "a b"),
        ("--live", "septum undo --yes ./z", "a b"),
        ("--hold", "septum apply ./a", "b z"),
        ("--hold", "septum discard ./z; septum apply", "a b"),
    ];
    for (mode, then, expected) in cases {
        let scene = numbered();
        scene.run_with(&[mode], "mv a z; touch c").exits(0);
        let ran = scene.sh(&format!("{then}; rm -f c; echo $(ls)"));
        assert_eq!(ran.exits(0).out.trim(), expected, "{mode}; {then}");
    }
}
