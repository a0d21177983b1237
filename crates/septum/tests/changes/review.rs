//! What `diff` shows, and the review that a terminal is offered.

use septum_testkit::Terminal;

use crate::{listed, numbered};

#[test]
fn the_patch_has_renames_modes_and_binaries_and_folds_build_output() {
    let scene = numbered();
    let script = "mv b c; chmod +x a; printf '\\0\\1' > bin; mkdir out; touch out/1 out/2; echo 'rm -rf ~' > .git/hooks/post-merge";
    scene.run_with(&["--hold"], script).ok();
    let patch = scene.septum(&["diff"]).out;
    let expected = [
        "# held: .git/hooks/post-merge: git runs",
        "# +rm -rf ~",
        "new mode 100755",
        "GIT binary patch",
        "rename from b",
        "# out (ignored): 2 added",
    ];
    let places =
        expected.map(|text| patch.find(text).unwrap_or_else(|| panic!("no {text:?} in {patch}")));
    assert!(places.is_sorted(), "{patch}");
    assert!(scene.septum(&["diff", "--stat"]).ok().contains("renamed  b -> c"));
    assert_eq!(
        scene.sh("septum diff | git apply; git status --short; od -An -tx1 bin").ok(),
        " M a\n D b\n?? bin\n?? c\n 00 01"
    );
}

#[test]
fn control_characters_never_reach_the_reader() {
    let scene = numbered();
    let ran = scene.run_with(&["--hold"], "printf 'x\\e[2Ky\\rz\\n' | tee a > $'n\\e[1m\\ndiff'; mkdir $'\\e[1m'; touch $'\\e[1m'/.envrc");
    let shown = ran.err + scene.sh("septum diff; septum diff --stat; septum diff --json").ok();
    assert!(shown.contains("x\\u{1b}[2Ky\\rz") && !shown.contains(['\x1b', '\r']), "{shown:?}");
    assert_eq!(scene.sh("septum diff | git apply; cat a").ok(), "x\x1b[2Ky\rz");
}

#[test]
fn a_run_that_is_going_can_be_read_and_not_applied() {
    let scene = numbered();
    let run = scene.start(&[]);
    scene.exec(&run, "rm a; touch .envrc").ok();
    assert_eq!(listed(&scene), ["added .envrc (held)", "deleted a"]);
    scene.septum(&["apply"]).says("still going");
}

#[test]
fn the_patch_stays_the_runs_own_after_later_edits() {
    let scene = numbered();
    scene.run("echo run >> a").ok();
    assert_eq!(scene.sh("echo later > a; septum diff | tail -2").ok(), " 20\n+run");
}

#[test]
fn paths_start_at_the_current_directory() {
    let scene = numbered();
    scene.sh("mkdir d").ok();
    scene.run_with(&["--hold"], "touch d/e d/f g").ok();
    assert_eq!(scene.sh("cd d; septum apply e ../g; ls . ../g").ok(), "../g\n\n.:\ne");
}

#[test]
fn a_person_is_offered_the_review_in_colour_through_their_pager() {
    let scene = numbered();
    let mut terminal = scene.terminal();
    terminal.enter("PAGER='sed s/^/paged:/' septum run -- sh -c 'echo new > .envrc'");
    terminal.expect("for later:");
    terminal.send("r\r");
    terminal.expect("paged:\x1b[32m+new");
    terminal.expect("for later:");
    terminal.send("a\r");
    terminal.expect("applied 1 change");
    terminal.expect(Terminal::PROMPT);
    assert_eq!(scene.read(".envrc").unwrap(), "new\n");
}

#[test]
fn a_run_that_failed_to_start_is_not_the_latest_and_an_earlier_held_one_is_named() {
    let scene = crate::numbered();
    scene.run("touch new").ok();
    scene.run("touch newer").ok();
    scene.run_with(&["--secret", "UNSET@api.test"], "true").exits(125);
    assert_eq!(scene.sh("septum undo; ls").ok(), "a\nb\nnew");
    let held = scene.run_with(&["--hold"], "touch held; echo $SEPTUM_RUN").ok().to_owned();
    scene.run("true").ok();
    for action in ["apply", "discard"] {
        scene.septum(&[action]).exits(0).says(&format!("`septum {action} {held}`"));
    }
}

#[test]
fn a_refusal_is_json_too() {
    let scene = crate::numbered();
    let refusal = |action| {
        let json = scene.septum(&[action, "--json"]).exits(1).json();
        assert!(json["reason"].is_string());
        format!("{} {}", json["refused"], json["paths"])
    };
    scene.sh("septum run --hold -- sh -c 'echo run > a'; echo host > a").ok();
    assert_eq!(refusal("apply"), r#""conflict" ["a"]"#);
    scene.sh("septum run -- sh -c 'echo run > b'; echo later > b").ok();
    assert_eq!(refusal("undo"), r#""edited" ["b"]"#);
    scene.run_with(&["--live"], "touch c").ok();
    assert_eq!(refusal("undo"), r#""unconfirmed" ["c"]"#);
}

#[test]
fn a_file_that_arrives_with_stand_ins_is_named() {
    for mode in ["--staged", "--live"] {
        let scene = crate::numbered();
        scene.sh("echo TOKEN=change-me > .env.example; echo .env >> .gitignore").ok();
        scene.run_with(&[mode], "cp .env.example .env").exits(0).says("real values: .env\n");
        assert_eq!(scene.run_with(&[mode], "cp a c").exits(0).err, "");
    }
}
