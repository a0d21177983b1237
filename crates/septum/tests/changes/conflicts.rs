//! Edits made on the host while a run is going, or while its changes are held.

use crate::{beside, listed, numbered};

#[test]
fn edits_to_different_lines_are_merged_and_undo_keeps_the_hosts() {
    let scene = numbered();
    beside(&scene, &[], "sed -i s/^2$/run/ a", "sed -i s/^18$/host/ a").ok();
    assert_eq!(scene.sh("grep '[a-z]' a; septum undo; grep '[a-z]' a").ok(), "run\nhost\nhost");
}

#[test]
fn the_base_of_a_merge_is_the_file_as_it_was_and_not_as_committed() {
    let scene = numbered();
    scene.sh("sed -i s/^2$/uncommitted/ a").ok();
    beside(&scene, &[], "git show HEAD:a > a", "sed -i s/^18$/host/ a").ok();
    assert_eq!(scene.sh("grep '[a-z]' a").ok(), "host");
}

#[test]
fn edits_to_one_line_hold_all_and_each_way_out_keeps_both() {
    let ways = [
        ("septum apply --merge", "<<<<<<< ours\nhost\n||||||| original\nrun\n>>>>>>> theirs"),
        ("septum apply --force; grep '[a-z]' a; septum undo", "run\nhost"),
        ("septum discard ./a; septum apply; test -e c; septum diff ./a | grep ^+r", "+run\nhost"),
    ];
    for (way, expected) in ways {
        let scene = numbered();
        beside(&scene, &[], "sed -i s/^2$/run/ a; touch c", "sed -i s/^2$/host/ a")
            .exits(123)
            .says("--merge");
        assert_eq!(listed(&scene), ["modified a (held)", "added c (held)"]);
        scene.septum(&["apply", "--yes"]).exits(1).says("conflict with edits made on the host: a");
        assert_eq!(scene.sh(&format!("test ! -e c; {way}; grep '[a-z]' a")).ok(), expected);
    }
}

#[test]
fn what_cannot_be_merged_is_held() {
    let cases = [
        ("echo run > new", "echo host > new"),
        ("rm a", "echo host >> a"),
        ("echo run >> a", "rm a"),
        ("echo run >> untracked", "rm untracked"),
        ("sed -i s/^2$/run/ untracked", "sed -i s/^18$/host/ untracked"),
        ("rm -r d", "echo host > d/new"),
        ("rm -r d", "mv ../precious d"),
        ("mkdir new; touch new/f", "echo host > new"),
    ];
    for (inside, outside) in cases {
        let scene = numbered();
        scene.sh("mkdir d ../precious; seq 20 | tee d/f ../precious/f > untracked").ok();
        let ran = beside(&scene, &[], inside, &format!("{outside}; cp -a . ../expected"));
        assert_eq!(ran.code, 123, "{inside} beside {outside}: {ran:?}");
        scene.sh("diff -r . ../expected").ok();
    }
}

#[test]
fn what_loses_nothing_is_no_conflict() {
    let cases = [
        ("echo same > a", "echo same > a", "same"),
        ("echo run > a", "touch a", "run"),
        ("touch a", "echo host > a", "host"),
        ("echo run > a; rm b", "rm b; touch c", "run"),
        ("echo run | tee a > out/o", "echo host > out/o", "run"),
        (
            "echo run > a; git commit -qam second",
            "touch b; git status; test ! -e .git/index.lock",
            "run",
        ),
    ];
    for (inside, outside, expected) in cases {
        let scene = numbered();
        scene.sh("mkdir out; touch out/o").ok();
        let ran = beside(&scene, &[], inside, outside);
        assert_eq!((ran.code, &*ran.err), (0, ""), "{inside} beside {outside}");
        assert_eq!(scene.sh("cat a; git diff --cached --quiet").ok(), expected);
    }
}

#[test]
fn held_changes_are_merged_with_later_edits() {
    let scene = numbered();
    scene.sh("seq 20 > untracked; mkdir d; touch d/old").ok();
    scene
        .run_with(
            &["--hold"],
            "sed -i s/^2$/run/ a untracked; git commit -qam second; echo run > d/new",
        )
        .ok();
    scene.sh("sed -i s/^18$/host/ a untracked; rm -r d; touch b; git status; septum apply").ok();
    assert_eq!(
        scene
            .sh("grep -h '[a-z]' a untracked d/*; git log --format=%s -1; git status --short -uno")
            .ok(),
        "run\nhost\nrun\nhost\nrun\nsecond\n M a"
    );
}

#[test]
fn an_edit_that_keeps_size_and_time_is_noticed() {
    let scene = numbered();
    scene.run_with(&["--hold"], "sed -i s/^2$/x/ a").ok();
    scene.sh("sleep 0.02; cp -p a ../was; sed -i s/^2$/y/ a; touch -r ../was a").ok();
    scene.septum(&["apply"]).exits(1);
}

#[test]
fn runs_that_end_together_all_keep_their_work() {
    let scene = numbered();
    let runs = [2, 8, 14, 20].map(|line| (line, scene.start(&[])));
    for (line, run) in &runs {
        scene.exec(run, &format!("sed -i s/^{line}$/run/ a; mkdir -p d; touch d/{line}")).ok();
    }
    let stops: String = runs.iter().map(|(_, run)| format!("septum stop {run} & ")).collect();
    assert_eq!(
        scene.sh(&format!("sleep 0.02; {stops} wait; grep -c run a; ls d | wc -l")).ok(),
        "4\n4"
    );
    scene.septum(&["undo"]).says("overlapped");
}
