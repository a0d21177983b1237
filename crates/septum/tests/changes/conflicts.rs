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

#[test]
fn a_database_that_the_host_has_open_loses_no_row() {
    let server = "import sqlite3, subprocess
db = sqlite3.connect('dev.db', isolation_level=None)
db.executescript('pragma journal_mode=wal; create table t(n); insert into t values (1)')
read = \"import sqlite3; db = sqlite3.connect('dev.db'); db.execute('select * from t'); db.close()\"
subprocess.run(['septum', 'run', '--', 'sh', '-c', 'python3 -c \"$0\"; touch c', read], check=True)
assert subprocess.run(['septum', 'apply']).returncode == 1
db.execute('insert into t values (2)')
db.close()
print(sqlite3.connect('dev.db').execute('select n from t').fetchall())";
    for ignored in ["", "dev.db*"] {
        let scene = numbered();
        scene.write(".git/info/exclude", ignored);
        scene.write("../server.py", server);
        let ran = scene.sh("python3 ../server.py && test -e c");
        ran.exits(0).says("held dev.db-wal: a program on the host has it open for writing");
        assert_eq!(ran.out.trim(), "[(1,), (2,)]");
    }
}

#[test]
fn a_log_that_the_host_has_open_loses_no_line() {
    let scene = numbered();
    let touched = "exec 3>> log; echo 1 >&3; septum run -- touch -d 2020-01-01 log; echo 2 >&3";
    assert_eq!(scene.sh(&format!("{touched}; cat log")).ok(), "1\n2");
    let undone = "septum run -- sh -c 'echo 3 >> log'; exec 3>> log; septum undo || echo 4 >&3";
    scene.sh(undone).says("a program on the host has open for writing: log");
    assert_eq!(scene.sh("cat log").ok(), "1\n2\n3\n4");
    let moved = "mkdir d; exec 3> d/log; septum run -- mv d e; echo 5 >&3; cat d/log";
    assert_eq!(scene.sh(moved).exits(0).says("held d/log").out.trim(), "5");
}

#[test]
fn no_edit_of_an_ignored_file_goes_unnoticed_unless_a_tool_made_it() {
    let cases = [
        ("chmod u+w notes", "echo host >> notes", "notes", "old\nhost", ""),
        ("rm -r out", "echo host > out/new", "out/new", "host", ""),
        ("echo run > notes", "echo host > notes", "notes", "run", "brings yours back: notes"),
        ("echo A=1 > .env", "echo KEY=fake > .env", ".env", "KEY=fake", "held .env: conflicts"),
        ("echo run > x.db; touch x.db-wal", "echo host > x.db", "x.db*", "host", "held x.db-wal"),
        ("echo run > .d/x.db", "echo host > .d/x.db", ".d/x.db", "host", "held .d/x.db"),
        ("echo run > sub/f", "echo host > sub/f", "sub/f", "host", "held sub/f: conflicts"),
    ];
    for (inside, outside, path, expected, said) in cases {
        let scene = numbered();
        scene.write(".git/info/exclude", "notes\n.env\nx.db*\nsub\n");
        scene.sh("git init -q sub; mkdir out .d; echo old | tee notes sub/f > out/o").ok();
        let ran = beside(&scene, &[], &format!("{inside}; touch c"), outside);
        ran.exits(0).says(said);
        assert_eq!(ran.err.is_empty(), said.is_empty(), "{inside}: {ran:?}");
        assert_eq!(scene.sh(&format!("test -e c && cat {path}")).ok(), expected, "{inside}");
    }
}

#[test]
fn a_mode_stays_as_the_side_that_changed_it_has_it() {
    let cases = [
        ("echo run >> d/f", "chmod 700 d", "d", "700"),
        ("echo run >> d/f", "chmod 700 d; touch d/new", "d", "700"),
        ("touch untracked/new", "chmod 700 untracked; touch untracked/f", "untracked", "700"),
        ("chmod 775 d", "touch d/new", "d", "775"),
        ("sed -i s/^3$/run/ a", "chmod 600 a", "a", "600"),
        ("sed -i s/^3$/run/ a", "chmod 664 a", "a", "664"),
        ("sed -i s/^3$/run/ a", "chmod 4755 a", "a", "755"),
        ("chmod -x d/f; sed -i s/^3$/run/ d/f", "echo host >> d/f", "d/f", "644"),
        ("chmod +x a", "chmod o-r a; echo host >> a", "a", "751"),
    ];
    for (inside, outside, path, expected) in cases {
        let scene = numbered();
        let tracked = "mkdir d untracked; cp a d/f; chmod 755 d d/f untracked; chmod 644 a";
        scene.sh(&format!("{tracked}; git add .; git commit -qm second")).ok();
        beside(&scene, &[], inside, outside).ok();
        assert_eq!(scene.sh(&format!("stat -c %a {path}")).ok(), expected, "{inside}; {outside}");
    }
}

#[test]
fn a_file_that_git_checks_out_with_other_line_ends_is_merged() {
    let scene = numbered();
    scene.write(".git/info/attributes", "* text eol=crlf\n");
    scene.sh("rm a; git checkout a; touch -d 2020-01-01 a; git status; grep -qP '\\r' a").ok();
    beside(&scene, &[], "sed -i s/^3/run/ a", "sed -i s/^18/host/ a").ok();
    assert_eq!(scene.sh("grep -o '[a-z]*' a").ok(), "run\nhost");
}

#[test]
fn what_merge_cannot_settle_is_not_sent_back_to_it() {
    let scene = numbered();
    beside(&scene, &[], "rm a", "echo host >> a").exits(123);
    let ran = scene.septum(&["apply", "--merge"]);
    assert!(!ran.exits(1).says("both sides still have").err.contains("--merge"));
}

#[test]
fn a_database_and_its_journal_are_never_from_different_sides() {
    let sql = "import os, sqlite3, sys
db = sqlite3.connect('x.db', isolation_level=None)
for statement in sys.argv[2:]: print(*(row[0] for row in db.execute(statement)), end=' ')
sys.stdout.flush()
os._exit(0) if sys.argv[1] == 'killed' else db.close()";
    let (run, host) = (
        "python3 sql.py closed 'create table u(n)'",
        "python3 sql.py killed 'insert into t values (zeroblob(9000))'",
    );
    let (start, stop) = ("r=$(septum start); septum exec $r --", "septum stop $r");
    let cases = [
        (format!("septum run -- {run}; {host}; septum undo"), "t u 1"),
        (format!("septum run -- {run}; {host}; septum undo --force"), "t 0"),
        (format!("{start} {run}; {host}; {stop}; septum apply"), "t 1"),
        (format!("{start} {run}; {host}; {stop}; septum apply --force"), "t u 0"),
        (format!("{host}; {start} {run}; sleep 0.1; {host}; {stop}"), "t 2"),
        (format!("{host}; {start} {run}; septum step; cp x.db* ..; {stop}; cp ../x.db* ."), "1"),
    ];
    for ((script, expected), ignored) in cases.iter().flat_map(|it| [(it, ""), (it, "x.db*")]) {
        let scene = numbered();
        scene.write("sql.py", sql);
        scene.write(".git/info/exclude", ignored);
        scene.sh("python3 sql.py closed 'pragma journal_mode=wal' 'create table t(n)'").ok();
        scene.sh(&format!("set +e; {script}"));
        let state = "python3 sql.py closed 'select name from sqlite_master' 'select count(*) from t' \
            'pragma integrity_check'";
        let state = scene.sh(state).ok().trim().to_owned();
        assert!(state.ends_with(&format!("{expected} ok")), "{script}; {ignored}: {state}");
    }
}
