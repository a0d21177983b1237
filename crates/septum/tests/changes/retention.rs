//! `gc`, and the retention that needs no asking.

use crate::numbered;

#[test]
fn gc_drops_discarded_changes_and_never_held_ones_unasked() {
    let scene = numbered();
    for (name, flag) in [("applied", "--staged"), ("held", "--hold"), ("discarded", "--discard")] {
        scene.run_with(&["--name", name, flag], &format!("echo {name} > {name}")).ok();
    }
    scene
        .sh("septum gc; septum diff applied | grep -q ^+applied; septum apply discarded")
        .says("no longer kept");
    scene
        .sh("septum gc --all; septum audit verify applied; septum undo applied")
        .says("no longer kept");
    scene.septum(&["gc", "--all", "--held"]).exits(1).says("--yes");
    assert_eq!(scene.sh("septum diff held | tail -1; cat applied").ok(), "+held\napplied");
    scene.sh("septum gc --all --held --logs --yes").ok();
    assert_eq!(scene.sh("ls ~/.local/state/septum/runs").ok(), "");
}

#[test]
fn the_oldest_runs_give_way_to_the_size_limit() {
    let scene = numbered();
    scene.sh("for f in old new; do head -c 100000 /dev/zero > $f; done").ok();
    for name in ["old", "new"] {
        scene.run_with(&["--name", name], &format!("rm {name}")).ok();
    }
    scene.sh("septum gc --max-size 150KB; septum undo new; septum undo old").says("no longer kept");
    assert_eq!(scene.sh("ls").ok(), "a\nb\nnew");
}

#[test]
fn old_runs_expire_by_themselves() {
    let scene = numbered();
    for (name, flag) in [("applied", "--staged"), ("held", "--hold")] {
        scene.run_with(&["--name", name, flag], &format!("touch {name}")).ok();
    }
    let age = r#"cd ~/.local/state/septum; sed -i -E 's/"ended":"[^"]+"/"ended":"'$(date -ud -40days +%FT%TZ)'"/' runs/*/run.jsonl; touch -d -2days swept"#;
    scene.sh(age).ok();
    scene.run("true").ok();
    scene.sh("septum apply held; test -e held; septum undo applied").says("no longer kept");
}

#[test]
fn an_age_without_a_unit_removes_nothing() {
    let scene = numbered();
    scene.run("echo run > a").ok();
    scene.septum(&["gc", "--older-than", "0.001"]).exits(125).says("give a unit");
    scene.sh("septum gc --older-than 7d; septum undo; git diff --exit-code").ok();
}
