//! `--record` and `septum replay`.

use septum_testkit::{Ran, Running, Scene};
use serde_json::{Value, json};

use crate::client::{Client, question};
use crate::web::Web;

const RANDOM: &str = "head -c 16 /dev/urandom | od -An -tx1";

#[track_caller]
fn same(scene: &Scene, options: &[&str]) -> Value {
    let verdict = scene.septum(&[&["replay", "--json"], options].concat()).exits(0).json();
    assert_eq!(verdict["same"], true);
    verdict
}

#[track_caller]
fn difference(scene: &Scene, options: &[&str]) -> Value {
    let ran = scene.septum(&[&["replay", "--json"], options].concat());
    serde_json::from_str::<Value>(&ran.exits(1).out).unwrap()["difference"].take()
}

#[test]
fn http_replays_with_the_server_gone_and_the_project_changed() {
    let (scene, web) = (Scene::with_git(), Web::start());
    let host = web.host();
    let script = format!(
        "pwd; cat README; curl -s http://{host}/a | tee reply; curl -s http://{host}/a; rm README; exit 4"
    );
    let ran =
        scene.run_with(&[&Web::pin()[..], &["--record", "--allow-net", &host]].concat(), &script);
    assert!(ran.exits(4).out.ends_with("readme\nanswer 1\nanswer 2\n"));
    same(&scene, &["--exact"]);
    assert_eq!(web.seen().len(), 2);

    drop(web);
    scene.sh("echo other > README; rm reply").ok();
    let state = || {
        scene
            .sh("find . -printf '%p %C@\\n'; septum ls --json; ls ~/.local/state/septum/replays")
            .out
    };
    let before = state();
    assert_eq!(same(&scene, &["--exact"])["http_exchanges"], 2);
    assert_eq!(state(), before);
    let id = scene.log()[0]["run_id"].as_str().unwrap().to_owned();
    scene.sh(&format!("cd; rm -rf project; septum replay {id}; mkdir project")).ok();
}

#[test]
fn random_bytes_differ_at_their_step() {
    let scene = Scene::new();
    let run = scene.start(&["--record"]);
    for script in ["echo one > a", "cat a", &format!("echo steady; {RANDOM}"), RANDOM] {
        scene.exec(&run, script).ok();
    }
    scene.septum(&["replay"]).exits(125).says("not ended");
    scene.septum(&["stop", &run]).ok();
    let found = difference(&scene, &[]);
    assert_eq!(
        [&found["step"], &found["what"], &found["line"]],
        [&json!(3), &json!("stdout"), &json!(2)]
    );
    assert!(
        scene.septum(&["replay", &run]).exits(1).out.starts_with("different at step 3 of 4: bash")
    );
    same(&scene, &["--ignore", "( [0-9a-f]{2}){16}"]);
}

#[test]
fn a_difference_names_the_files_that_were_edited_on_the_host() {
    let notes = |script, finishes_a_step| {
        let scene = Scene::new();
        scene.sh("touch gone kept old read written").ok();
        let run = scene.start(&["--record"]);
        scene.exec(&run, "echo own | tee new > kept; rm old").ok();
        if finishes_a_step {
            scene.septum(&["step", &run]).ok();
        }
        scene.sh("echo edited | tee read > written; rm gone").ok();
        scene.exec(&run, script).ok();
        scene.septum(&["stop", &run]);
        scene.septum(&["replay"]).out
    };
    let script = "cat read; echo own >> written";
    assert!(notes(script, false).ends_with("as at its start: gone, read, written\n"));
    assert!(notes(script, true).ends_with("as at its start: gone, read\n"));
    assert!(notes("cat kept", false).starts_with("same"));
}

#[test]
fn a_difference_names_the_variables_that_were_masked() {
    let scene = Scene::new();
    let options = ["--record", "--env", "SORT_KEY=customer_id", "--env", "NOTE=masked ball"];
    scene.run_with(&options, "echo $SORT_KEY | cksum").ok();
    assert!(scene.septum(&["replay"]).exits(1).out.ends_with("other values: SORT_KEY\n"));
}

#[test]
fn output_that_was_thrown_away_is_compared() {
    let scene = Scene::new();
    scene.sh("septum run --record -- head -c 16 /dev/urandom > /dev/null 2>&1").ok();
    assert_eq!(difference(&scene, &[])["what"], "stdout");
}

#[test]
fn input_that_the_command_did_not_read_is_left_for_the_next() {
    let scene = Scene::new();
    let twice = "{ septum run --record -- sh -c 'read line; echo got $line'; cat; }";
    for script in [format!("seq 3 | {twice}"), format!("seq 3 > ../in; {twice} < ../in")] {
        assert_eq!(scene.sh(&script).ok(), "got 1\n2\n3");
        same(&scene, &["--exact"]);
    }
}

#[test]
fn an_interrupted_replay_is_no_verdict() {
    let scene = Scene::new();
    scene.write("../shown/flag", "");
    scene.run_with(&["--record", "--read", "../shown"], "test -e ../shown/flag || sleep 100").ok();
    scene.sh("rm ../shown/flag").ok();
    let mut replay = Running::spawn(scene.command(scene.binary()).arg("replay"));
    let sleeping = "grep -q bin/sleep ~/.local/state/septum/replays/*/state/runs/*/audit.jsonl";
    septum_testkit::eventually("the command", || scene.sh(sleeping).code == 0);
    replay.signal(rustix::process::Signal::INT);
    replay.wait().exits(125).says("interrupted");
    assert_eq!(scene.sh("ls ~/.local/state/septum/replays").ok(), "");
}

#[test]
fn status_and_changes_are_compared_too() {
    let scene = Scene::new();
    scene.run_with(&["--record"], &format!("{RANDOM} > out")).ok();
    assert_eq!(difference(&scene, &[])["path"], "out");
    same(&scene, &["--ignore-path", "out"]);

    scene.write("../shown/flag", "");
    scene.run_with(&["--record", "--read", "../shown"], "test -e ../shown/flag").ok();
    scene.sh("rm ../shown/flag").ok();
    let found = difference(&scene, &[]);
    assert_eq!([&found["what"], &found["recorded"], &found["replayed"]], ["exit status", "0", "1"]);
}

#[test]
fn the_clock_s_noise_is_ignored_and_said_to_be() {
    let scene = Scene::with_git();
    scene
        .run_with(
            &["--record"],
            "echo passed in 0.$(date +%N)s; echo x > a; git add a; git commit -m next",
        )
        .ok();
    assert!(same(&scene, &[])["notes"].to_string().contains("durations"));
    assert_eq!(difference(&scene, &["--exact"])["line"], 1);
}

#[test]
fn input_and_the_shape_of_the_tree_are_kept() {
    let scene = Scene::new();
    scene.write("../lib/a", "1");
    scene.sh("git init -q; mkdir -p sub/empty; ln -s nowhere link; echo x > $'odd\\xff'; chmod 750 sub; touch -d 2001-02-03 sub; seq 200000 > ../input").ok();
    let script = "sha256sum; umask; stat -c '%n %a %Y' . ../*; echo 2 >> ../../lib/a; cat ../../lib/a; echo $NOTE >&2";
    scene.write("../script", script);
    scene.sh("cd sub; umask 027; septum run --record --env NOTE=n --write ../../lib -- sh -c \"$(cat ~/script)\" < ~/input").says("n\n").ok();
    same(&scene, &["--exact"]);
    assert_eq!(scene.read("../lib/a").unwrap(), "12\n");
}

#[test]
fn a_terminal_session_replays_with_its_keys() {
    let scene = Scene::new();
    let mut terminal = scene.terminal();
    // The echo of Ctrl-C would race with the end that it brings.
    terminal.enter("septum run --record -- sh -c 'test -t 1 && printf name:; read n; stty -echo; echo $n > who; echo hello $n; read n'");
    terminal.expect("name:");
    terminal.enter("ada");
    terminal.expect("hello ada");
    terminal.send("\x03");
    assert_eq!(terminal.status(), 130);
    same(&scene, &[]);
}

#[test]
fn a_run_that_was_cut_short_is_compared_that_far() {
    let scene = Scene::new();
    scene.run_with(&["--record", "--timeout", "1s"], "echo begun; sleep 100").exits(124);
    assert!(same(&scene, &[])["notes"].to_string().contains("cut short"));
    scene.sh("septum run --record -- yes | head -1").ok();
    same(&scene, &[]);
}

#[test]
fn commands_overlap_as_they_did() {
    let scene = Scene::new();
    let run = scene.start(&["--record"]);
    let waits = "mkfifo /tmp/pipe; echo ready; cat /tmp/pipe";
    let mut first =
        Running::spawn(scene.command(scene.binary()).args(["exec", &run, "--", "sh", "-c", waits]));
    first.line();
    scene.exec(&run, "until test -p /tmp/pipe; do sleep .1; done; echo across > /tmp/pipe").ok();
    assert_eq!(first.wait().ok(), "across");
    scene.septum(&["stop", &run]).ok();
    assert_eq!(same(&scene, &[])["steps"], 2);
}

#[test]
fn what_a_person_allowed_is_allowed_again() {
    let (scene, web) = (Scene::new(), Web::start());
    scene.write("../policy.toml", "commands.ask = ['date']");
    let run = scene.start(&[&Web::pin()[..], &["--record", "--policy", "../policy.toml"]].concat());
    let fetch = format!("curl -sf http://{}/", web.host());
    assert_ne!(scene.exec(&run, &fetch).code, 0);
    let lease =
        scene.septum(&["lease", "grant", &run, "network.connect", &web.host(), "--for", "5m"]);
    scene.exec(&run, &fetch).ok();
    scene.septum(&["lease", "revoke", &run, lease.ok()]).ok();
    assert_ne!(scene.exec(&run, &fetch).code, 0);
    let mut asks =
        Running::spawn(scene.command(scene.binary()).args(["exec", &run, "--", "date", "+fixed"]));
    scene.septum(&["approve", &question(&scene)]).ok();
    assert_eq!(asks.wait().ok(), "fixed");
    scene.septum(&["stop", &run]).ok();
    same(&scene, &["--exact"]);
}

#[test]
fn tool_calls_are_made_again() {
    let scene = Scene::with_git();
    let policy = format!("[tools]\nrun_test = ['cat', 'a']\ndice = ['sh', '-c', '{RANDOM}']");
    scene.write(".env", "A_TOKEN=CANARY-0123456789\n");
    for dice in [false, true] {
        let mut client = Client::new(&scene, &policy, &["--record"]);
        client.write("a", &dice.to_string()).ok();
        client.call("edit_file", json!({"path": ".env", "old": "A_", "new": "B_"})).ok();
        client.read("../outside").fails("out of the project");
        client.call(if dice { "dice" } else { "run_test" }, json!({})).ok();
        for tool in ["git_diff", "git_commit", "finish_step", "list_files", "history"] {
            client.call(tool, json!({"message": "m"})).ok();
        }
        client.leave().exits(0);
        assert_eq!(scene.sh("git ls-files").ok(), "README\na");
        match dice {
            false => assert_eq!(same(&scene, &[])["steps"], 9),
            true => assert_eq!(difference(&scene, &[])["step"], 4),
        }
    }
}

#[test]
fn a_recording_holds_no_secret() {
    let scene = Scene::with_git();
    scene.write(".env", "DB_PASSWORD=CANARY-in-a-file\n");
    let mut command = scene.command(scene.binary());
    command.env("BOUND", "CANARY-bound").env("RAW_TOKEN", "CANARY-passed");
    command.args(["run", "--record", "--secret", "BOUND@api.test", "--env", "RAW_TOKEN", "--"]);
    let ran = Ran::of(command.args(["sh", "-c", "cat .env; echo $BOUND $RAW_TOKEN"]));
    assert!(ran.ok().contains("CANARY-passed"));
    scene.sh("cd ~/.local/state/septum/runs; grep -rq DB_PASSWORD */evidence; stat -c %a */evidence | grep -qx 700").ok();
    scene.sh("grep -r CANARY ~/.local/state/septum/runs/*/{evidence,audit.jsonl}").exits(1);
    same(&scene, &["--exact"]);
}

#[test]
fn a_password_is_masked_under_its_short_names_too() {
    let scene = Scene::new();
    let mut command = scene.command(scene.binary());
    command.env("DB_PASS", "CANARY-one").env("MYSQL_PWD", "CANARY-two");
    command.args(["run", "--record", "--env", "DB_PASS", "--env", "MYSQL_PWD", "--", "sh", "-c"]);
    assert!(Ran::of(command.arg("/bin/echo $DB_PASS $MYSQL_PWD")).ok().contains("CANARY-two"));
    scene.sh("grep -r CANARY ~/.local/state/septum/runs/*/{evidence,audit.jsonl}").exits(1);
}

#[test]
fn only_a_whole_recording_is_replayed() {
    let scene = Scene::with_git();
    scene.run("true").ok();
    scene.septum(&["replay"]).exits(125).says("--record");
    scene.septum(&["replay", "nothing"]).exits(125);
    scene.run_with(&["--record"], "cat README").ok();
    scene.septum(&["replay", "--ignore", "("]).exits(125).says("cannot ignore");
    scene.sh("grep -rlZa 'readme$' ~/.local/state/septum/runs/*/evidence | xargs -0 sed -i s/readme/forged/").ok();
    scene.septum(&["replay"]).exits(125).says("was changed");
}

#[test]
fn a_tree_of_many_packs_comes_back_as_it_was_and_is_stored_once() {
    let scene = Scene::new();
    scene.sh("for d in $(seq 20); do mkdir $d; for f in $(seq 100); do seq $d $f > $d/$f; done; done").ok();
    scene.sh("seq 50000 > large; touch empty; ln -s large link; chmod 751 3; chmod 600 4/4").ok();
    let describe =
        "find . -mindepth 1 -printf '%p %m %T@ %l\\n' | sort; find . -type f | sort | xargs cksum";
    scene.run_with(&["--record"], describe).ok();
    scene.write("5/new", "new\n");
    scene.run_with(&["--record"], &format!("{describe}; rm 7/7; echo more >> 8/8")).ok();
    same(&scene, &["--exact"]);
    let pieces = |links| {
        let count =
            format!("find ~/.local/state/septum/runs/*/evidence -type f -links {links} | wc -l");
        scene.sh(&count).ok().parse::<usize>().unwrap()
    };
    assert!(pieces(2) > 10 && pieces(1) + pieces(2) < 100);
}
