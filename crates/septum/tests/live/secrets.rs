//! Stand-ins and hidden paths.

use septum_testkit::{Running, Scene, Terminal};

use crate::{assert_masked, held, live};

#[test]
fn secrets_show_as_stand_ins_and_cannot_be_got_round() {
    let (scene, run) =
        live("mkdir -p a/b; echo KEY=CANARY | tee .env > a/b/.env.local; echo CANARY > id_rsa");
    for path in [".env", "a/b/.env.local", "id_rsa"] {
        assert_masked(&scene, &run, path);
    }
    let tries = "mv .env x; ln .env y; mv a z; mv a/b a/c; rm .env; cp -r a w; git add -A; git grep --cached KEY; grep -r . . /proc/1/cwd/.env";
    let ran = scene.exec(&run, &format!("set +e; {tries}"));
    assert!(ran.out.contains("septum-standin-") && !ran.out.contains("CANARY"), "{ran:?}");
    assert_eq!(scene.sh("cat .env a/b/.env.local").ok(), "KEY=CANARY\nKEY=CANARY");
}

#[test]
fn a_secret_stays_masked_however_the_persons_editor_saves_it() {
    let (scene, run) = live("mkdir app; echo A=CANARY > app/.env");
    let saves = [
        "echo B=CANARY >> .env",
        "echo C=CANARY > new; mv new .env",
        "sed -i s/C=/D=/ .env",
        "mv .env .env~; echo E=CANARY > .env; rm .env~",
        "rm .env; sleep 0.5; echo F=CANARY > .env",
        "cd ..; mv app old; mkdir app; echo G=CANARY > app/.env",
    ];
    for (save, key) in saves.into_iter().zip("BCDEFG".chars()) {
        scene.sh(&format!("cd app; {save}")).ok();
        assert_masked(&scene, &run, "app/.env");
        scene.exec(&run, &format!("grep -q ^{key}= app/.env; ! grep -r CANARY .")).ok();
    }
    scene.septum(&["stop", &run]).ok();
    assert_eq!((held(&scene).len(), scene.read("app/.env").unwrap().as_str()), (0, "G=CANARY\n"));
}

#[test]
fn a_secret_that_the_person_adds_is_masked() {
    let (scene, run) = live("echo PORT=80 > .env");
    scene.sh("echo KEY=CANARY >> .env; mkdir -p new/deep; echo CANARY > new/deep/tls.key").ok();
    scene.sh("git remote add origin https://me:CANARY@example.com/r").ok();
    for path in [".env", "new/deep/tls.key", ".git/config"] {
        assert_masked(&scene, &run, path);
    }
    scene.exec(&run, "echo B=1 >> .env").exits(1).says("Read-only");
    scene.exec(&run, "git config branch.main.remote origin").ok();
    scene.septum(&["stop", &run]).ok();
    assert_eq!(scene.read(".env").unwrap(), "PORT=80\nKEY=CANARY\n");
    assert_eq!(scene.sh("git ls-remote --get-url").ok(), "https://me:CANARY@example.com/r");
}

#[test]
fn a_value_that_is_added_later_in_a_new_directory_is_masked() {
    let (scene, run) = live("true");
    for step in ["mkdir a b; echo PORT=80 > a/.env", "echo PORT=80 > b/.env"] {
        scene.sh(step).ok();
        assert_eq!(scene.exec(&run, "cat a/.env").ok(), "PORT=80");
    }
    for path in ["a/.env", "b/.env"] {
        scene.sh(&format!("echo KEY=CANARY >> {path}")).ok();
        assert_masked(&scene, &run, path);
    }
}

#[test]
fn the_box_keeps_the_values_that_it_wrote_itself() {
    let (scene, run) =
        live("mkdir a b c; echo A=example > a/.env.example; git add .; git commit -qm x");
    let script =
        "cp a/.env.example a/.env; echo B=typed > b/.env; echo C=r$RANDOM > c/t; mv c/t c/.env
        exec 3> slow.key; sleep 0.2; echo $RANDOM >&3; exec 3>&-";
    scene.exec(&run, script).ok();
    scene.exec(&run, "sleep 1.2; grep standin ?/.env slow.key").exits(1);
    scene.exec(&run, "rm a/.env slow.key").ok();
    scene.sh("echo KEY=CANARY >> b/.env").ok();
    assert_masked(&scene, &run, "b/.env");
}

#[test]
fn an_edit_to_a_secret_is_held_and_applies_with_the_real_values() {
    for edit in ["echo B=2 >> .env", "sed -i '$aB=2' .env"] {
        let scene = Scene::with_git();
        scene.write(".env", "A=CANARY\n");
        assert_eq!(
            scene.run_with(&["--live"], &format!("{edit}; tail -1 .env; ls -A")).ok(),
            "B=2\n.env\n.git\nREADME"
        );
        assert_eq!(
            (held(&scene), scene.read(".env").unwrap()),
            (vec![".env".into()], "A=CANARY\n".into())
        );
        scene.septum(&["apply", "--yes"]).ok();
        assert_eq!(scene.read(".env").unwrap(), "A=CANARY\nB=2\n");
    }
}

#[test]
fn hidden_paths_stay_hidden() {
    let (scene, run) = live(
        "mkdir -p vault data; echo CANARY | tee vault/a data/x.db > target; ln -s ../target data/l.db
         printf 'version = 1\\n[files]\\nhide = [\"vault/**\", \"*.db\"]\\n' > septum.toml; echo public > data/p",
    );
    let look = "git add -A; set +e; cat vault/a data/*.db target; mv data moved; mv vault open; grep -r . [a-z]*; git grep --cached .";
    for change in
        ["true", "echo CANARY > n; mv n data/x.db; echo CANARY | tee vault/b > data/new.db"]
    {
        scene.sh(change).ok();
        let ran = scene.exec(&run, look);
        assert!(ran.out.contains("public") && !ran.out.contains("CANARY"), "{ran:?}");
    }
    for script in ["echo x > data/x.db", "touch vault/c", "rm -r vault"] {
        scene.exec(&run, script).exits(1);
    }
    assert_eq!(scene.sh("cat data/x.db vault/*").ok(), "CANARY\nCANARY\nCANARY");
}

#[test]
fn tracked_files_that_a_checkout_brings_stay_as_they_are() {
    let (scene, run) = live(
        "git checkout -qb other; echo A=public > .env.test; mkdir z; echo fixture > a.key; seq 500 | split -l1 - z/
         git add .; git commit -qm other; git checkout -q main",
    );
    for _ in 0..2 {
        let script =
            "git checkout -q other; cat .env.test a.key; git checkout -q main; git status -s";
        assert_eq!(scene.exec(&run, script).ok(), "A=public\nfixture");
    }
}

#[test]
fn a_save_by_rename_is_reported_unless_the_run_was_paused() {
    let (scene, run) = live("mkdir b c; echo A=CANARY | tee b/.env > c/.env");
    let save = |dir: &str| format!("echo B=CANARY > new; mv new {dir}/.env");
    scene
        .sh(&format!("septum pause {run}; {}; septum resume {run}; {}", save("b"), save("c")))
        .ok();
    assert_masked(&scene, &run, "c/.env");
    let stopped = scene.septum(&["stop", &run]);
    stopped.says("c/.env was uncovered for a moment");
    assert_eq!(stopped.err.matches("uncovered").count(), 1, "{stopped:?}");
}

#[test]
fn a_save_is_reported_though_the_run_ends_at_once() {
    let scene = Scene::with_git();
    scene.write(".env", "A=CANARY\n");
    let mut run = scene.spawn(&["--live"], "echo up; until [ -e done ]; do :; done");
    run.line();
    scene.sh("echo B=CANARY > new; mv new .env; : > done").ok();
    run.wait().says(".env was uncovered for a moment");
}

#[test]
fn a_program_that_has_the_editors_file_open_is_stopped_for_good() {
    let scene = Scene::with_git();
    scene.sh("echo A=CANARY > .env; touch new").ok();
    let mut spy = scene.spawn(&["--live"], "exec 3< new; echo up; sleep 600");
    spy.line();
    scene.sh("echo B=CANARY > new; mv new .env").ok();
    spy.wait().exits(123).says("/.env open");
    assert_eq!(scene.read(".env").unwrap(), "B=CANARY\n");
}

#[test]
fn a_save_during_ctrl_z_is_covered_before_the_box_goes_on() {
    let scene = Scene::with_git();
    scene.write(".env", "A=CANARY\n");
    let mut terminal = scene.terminal();
    terminal.enter("septum run --live -- bash -c 'echo ready; read; read line < .env; echo $line'");
    terminal.expect("ready\r\n");
    terminal.send("\x1a");
    terminal.expect("Stopped");
    terminal.expect(Terminal::PROMPT);
    scene.sh("sed -i s/^A/B/ .env").ok();
    terminal.enter("fg");
    terminal.expect("$line'\r\n");
    terminal.send("\r");
    terminal.expect("B=septum-standin-");
    assert_eq!(terminal.status(), 0);
}

#[test]
fn the_box_cannot_hold_up_the_persons_programs() {
    let (scene, run) = live("true");
    let take = "import fcntl, os; fcntl.fcntl(os.open('.', os.O_RDONLY), 1040, bytes(8))";
    scene.exec(&run, &format!("python3 -c \"{take}\"")).exits(1).says("Invalid argument");
    assert!(scene.septum(&["log", &run]).ok().contains("fcntl"));
}

#[test]
fn a_program_that_lies_in_wait_gets_nothing_from_a_save_in_place_or_during_a_pause() {
    let (scene, run) = live("echo A=CANARY > .env");
    let spin =
        "echo up; until [ -e done ]; do read -r line < .env || true; [[ $line != *NARY* ]]; done";
    let mut spy =
        Running::spawn(scene.command("septum").args(["exec", &run, "--", "bash", "-ec", spin]));
    spy.line();
    let saves = format!(
        "for n in 1 2 3 4 5; do echo A$n=CANARY > .env; sleep 0.02
         septum pause {run}; sed -i s/^A/B/ .env; septum resume {run}; done; touch done"
    );
    scene.sh(&saves).ok();
    spy.wait().ok();
}
