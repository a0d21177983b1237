//! Scopes, budgets and the steps of a plan.

use crate::{numbered, policy};

const PLAN: &str = "
[[plan]]
goal = 'First'
only = ['a']
max_lines = 2
check = ['grep', '-q', 'one', 'a']

[[plan]]
goal = 'Second'
only = ['b']
";

#[test]
fn a_held_run_says_what_exceeded_what() {
    let cases = [
        ("max_files = 1", "touch $(seq 15)", "15 files changed, 1 allowed"),
        ("max_lines = 10", "sed -i s/^1/x/ a", "22 lines changed, 10 allowed"),
        ("only = ['src/**']", "mkdir src; touch src/x; rm b", "b changed, outside the scope"),
        (
            "only = ['a']",
            "echo x > b; git commit -qam hidden; git checkout -q HEAD~ b",
            "b changed, outside",
        ),
        (
            "only = ['a']",
            "git switch -qc side; echo x > b; git commit -qam hidden; git switch -q main",
            "b changed, outside",
        ),
        (
            "max_files = 1",
            "mkdir out; touch out/1 out/2; git add -f out; git commit -qm forced",
            "2 files changed",
        ),
        ("max_files = 1", "echo '*' >> .gitignore; touch x", "2 files changed"),
    ];
    for (rule, script, reason) in cases {
        let scene = numbered();
        scene
            .run_with(&policy(&scene, &format!("[changes]\n{rule}")), script)
            .exits(123)
            .says(reason);
        assert_eq!(
            scene.sh("git status --short --ignored; git log --all --format=%s").ok(),
            "first"
        );
    }
}

#[test]
fn build_output_and_git_do_not_count() {
    let scene = numbered();
    let script = "sed -i s/^2$/x/ a; git commit -qam fix; mkdir out .cache; seq 99 > out/o; \
        echo '*' > .cache/.gitignore; touch .cache/CACHEDIR.TAG";
    scene
        .run_with(&policy(&scene, "[changes]\nonly = ['a']\nmax_files = 1\nmax_lines = 2"), script)
        .ok();
    assert_eq!(scene.sh("git log --format=%s -1; ls out").ok(), "fix\no");
}

#[test]
fn each_step_has_its_own_scope_budget_and_check() {
    let scene = numbered();
    let run = scene.start(&policy(&scene, PLAN));
    let step = |script: &str| {
        scene.exec(&run, script).ok();
        scene.septum(&["step", &run])
    };
    step("sed -i s/^1$/wrong/ a").exits(1).says("the check `grep -q one a` ended with status 1");
    step("sed -i s/wrong/one/ a; touch c").exits(1).says("c changed, outside the scope");
    assert_eq!(scene.sh("git status --short").ok(), "");
    assert!(step("rm c; git commit -qam one").ok().contains("next: Second"));
    assert_eq!(scene.sh("head -1 a; git status --short; git log --format=%s -1").ok(), "one\none");
    step("echo more >> a").exits(1).says("in step 2 (Second)");
    step("git checkout -q a; rm b; git commit -qam two").ok();
    scene.exec(&run, "touch late").ok();
    scene.septum(&["stop", &run]).exits(123).says("after the plan's last step");
    assert_eq!(scene.sh("ls; git status --short; git log --format=%s -1; git fsck").ok(), "a\ntwo");
    assert_eq!(
        scene.sh("septum undo; ls; git status --short; git log --format=%s; git fsck").ok(),
        "a\nb\nfirst"
    );
}

#[test]
fn with_hold_steps_advance_and_nothing_is_applied() {
    let scene = numbered();
    let run = scene.start(&[&policy(&scene, PLAN)[..], &["--hold"]].concat());
    for script in ["sed -i s/^1$/one/ a; git commit -qam one", "echo two > b"] {
        scene.exec(&run, script).ok();
        scene.septum(&["step", &run]).ok();
    }
    assert_eq!(
        scene.sh("septum stop; git status --short; septum apply; head -qn1 a b").ok(),
        "one\ntwo"
    );
}

#[test]
fn a_single_command_has_its_check_run_at_the_end() {
    let scene = numbered();
    scene
        .run_with(&policy(&scene, PLAN), "sed -i s/^1$/wrong/ a")
        .exits(123)
        .says("the check `grep -q one a` ended with status 1")
        .says("has not passed its check");
    scene.run_with(&policy(&scene, PLAN), "sed -i s/^1$/one/ a").ok();
    assert_eq!(scene.sh("head -1 a").ok(), "one");
}

#[test]
fn checkpoints_follow_files_that_come_go_and_are_edited_beside_the_run() {
    let scene = numbered();
    let run = scene.start(&[]);
    let steps = [
        ("mkdir -p d/e; touch d/e/f d/g; rm b; sed -i s/^2$/one/ a", "sed -i s/^18$/host/ a"),
        ("rm -r d/e; echo back > b; sed -i s/one/two/ a; mkdir out; touch out/o .envrc", "true"),
        ("mv d moved; sed -i s/two/three/ a", "test ! -e out -a ! -e d/e"),
    ];
    for (inside, outside) in steps {
        scene.exec(&run, inside).ok();
        scene.sh(&format!("sleep 0.02; {outside}; septum step")).ok();
    }
    scene.septum(&["stop"]).exits(0).says("held .envrc");
    assert_eq!(
        scene.sh("find * -type f; grep -h '[a-z]' a b").ok(),
        "a\nb\nmoved/g\nout/o\nthree\nhost\nback"
    );
    assert_eq!(scene.sh("septum undo; ls; grep -h '[a-z]' a b").ok(), "a\nb\nhost");
}

#[test]
fn stop_runs_the_open_steps_check_and_shows_how_it_failed() {
    let scene = numbered();
    let plan = r#"[[plan]]
        check = ['sh', '-c', 'grep -q one a || { seq 99; printf "no\033[2J" >&2; exit 3; }']"#;
    let stop = |script: &str| {
        let run = scene.start(&policy(&scene, plan));
        scene.exec(&run, script).ok();
        scene.septum(&["stop", &run])
    };
    let failed = stop("echo wrong > a");
    failed.exits(123).says("ended with status 3").says("| 99\n").says(r"| no\u{1b}[2J");
    assert!(!failed.err.contains("| 79\n"));
    stop("echo one > a").ok();
    assert_eq!(scene.read("a").unwrap(), "one\n");
}

#[test]
fn a_second_stop_ends_a_check_that_hangs() {
    let scene = numbered();
    let run = scene.start(&policy(&scene, "[[plan]]\ncheck = ['sleep', '600']"));
    scene.exec(&run, "echo one > a").ok();
    let mut first = septum_testkit::Running::spawn(scene.command("septum").arg("stop"));
    septum_testkit::eventually("the check", || scene.septum(&["log"]).out.contains("sleep 600"));
    scene.septum(&["stop"]).exits(123);
    first.wait().exits(123);
}

#[test]
fn an_undo_that_an_edit_between_steps_stops_changes_nothing() {
    let scene = crate::numbered();
    let run = scene.start(&[]);
    scene.exec(&run, "sed -i 1s/.*/one/ a").ok();
    scene.sh("septum step; sleep 0.1; sed -i 10s/.*/host/ a").exits(0);
    scene.exec(&run, "sed -i 20s/.*/two/ a; touch new").ok();
    scene.sh("septum stop; septum undo").exits(1).says("edited on the host since: a");
    assert_eq!(scene.sh("grep '[a-z]' a new -h").ok(), "one\nhost\ntwo");
}

#[test]
fn a_step_leaves_moves_of_ignored_files_whole_and_its_directories_to_the_host() {
    let scene = crate::numbered();
    scene.sh("mkdir -p d gone/out out; touch d/x gone/f gone/out/o out/x").ok();
    let run = scene.start(&[]);
    scene.exec(&run, "mv out/x out/y; rm -r d gone; mkdir d; echo run > d/x").ok();
    let stepped = scene.sh("septum step > /dev/null; sleep 0.1; touch d/mine; echo * out/*");
    assert_eq!(stepped.exits(0).out.trim(), "a b d out out/x");
    scene.septum(&["stop", &run]).ok();
    assert_eq!(scene.sh("echo d/* out/*").ok(), "d/mine d/x out/y");
}
