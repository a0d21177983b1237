//! `start`, `exec`, `stop`, `pause` and takeovers.

use septum_testkit::{Running, Scene, eventually};

use crate::{processes, python, unique_sleep};

/// `delete_module`, for a module that does not exist.
fn tripwire() -> String {
    let number = if cfg!(target_arch = "x86_64") { 176 } else { 106 };
    format!(
        "python3 -c 'import ctypes; ctypes.CDLL(None).syscall({number}, b\"no_such_module\", 0)'"
    )
}

fn spawn(scene: &Scene, run: &str, script: &str) -> Running {
    Running::spawn(scene.command("septum").args(["exec", run, "--", "bash", "-ec", script]))
}

fn state(scene: &Scene) -> String {
    scene.septum(&["ls", "--json"]).json()[0]["state"].as_str().unwrap().to_owned()
}

#[test]
fn commands_share_a_box_until_it_stops_through_the_gate() {
    let scene = Scene::with_git();
    scene.start(&["--name", "work"]);
    let sleep = unique_sleep();
    scene.exec("work", &format!("mkdir sub; echo one > file; echo two > /tmp/t; {sleep} &")).ok();
    assert_eq!(scene.exec("work", "cat file /tmp/t; exit 3").exits(3).out, "one\ntwo\n");
    eventually("the background job runs", || processes(&sleep) == 1);
    assert_eq!((state(&scene).as_str(), scene.read("file")), ("running", None));

    scene.septum(&["stop", "work"]).ok();
    assert_eq!((state(&scene).as_str(), processes(&sleep)), ("done", 0));
    assert_eq!(scene.read("file").unwrap(), "one\n");
    scene.exec("work", "true").exits(125).says("has ended");
    scene.septum(&["audit", "verify", "work"]).ok();
}

#[test]
fn commands_run_side_by_side_and_reach_each_other() {
    let scene = Scene::new();
    let run = scene.start(&[]);
    let serve = "import socket; s = socket.create_server(('localhost', 8000)); print('up', flush=True); s.accept()[0].send(b'hi')";
    let mut server = spawn(&scene, &run, &python(serve));
    server.line();
    assert_eq!(scene.exec(&run, "cat < /dev/tcp/localhost/8000").ok(), "hi");
    server.wait().ok();
}

#[test]
fn a_command_dies_with_its_client_or_its_time_and_the_run_goes_on() {
    let scene = Scene::new();
    let (run, sleep) = (scene.start(&[]), unique_sleep());
    let client = spawn(&scene, &run, &format!("setsid {sleep} & wait"));
    eventually("it runs", || processes(&sleep) == 1);
    drop(client);
    eventually("it dies", || processes(&sleep) == 0);
    scene.septum(&["exec", &run, "--timeout", "1s", "--", "sleep", "100"]).exits(124);
    scene.exec(&run, "kill -9 -1 || true");
    assert_eq!(scene.exec(&run, "echo alive").ok(), "alive");
}

#[test]
fn the_control_socket_is_out_of_reach_of_the_box_and_of_other_users() {
    let scene = Scene::new();
    let run = scene.start(&[]);
    let socket = scene.state.join(format!("runs/{run}/control"));
    let connect = python(&format!(
        "import socket; print(socket.socket(socket.AF_UNIX).connect_ex({socket:?}))"
    ));
    assert_eq!((scene.sh(&connect).ok(), scene.exec(&run, &connect).ok()), ("0", "2"));
    assert_eq!(scene.sh("stat -c %a ~/.local/state/septum/runs").ok(), "700");
    if septum_testkit::is_root() {
        // No mode stops root, but the supervisor hangs up on it.
        let mut stranger = std::os::unix::net::UnixStream::connect(socket).unwrap();
        assert_eq!(std::io::Read::read(&mut stranger, &mut [0]).unwrap(), 0);
    }
}

#[test]
fn pause_freezes_every_process_until_resume() {
    for scene in [Some(Scene::new()), Scene::as_root()].into_iter().flatten() {
        let run = scene.start(&[]);
        let ticks = "setsid sh -c 'while :; do date +%s.%N >> /tmp/ticks; sleep 0.02; done' > /dev/null 2>&1 &";
        scene.exec(&run, &format!("{ticks} until [ -s /tmp/ticks ]; do sleep 0.1; done")).ok();
        scene.septum(&["pause", &run]).ok();
        let from = scene.sh("date +%s.%N").ok().to_owned();
        assert_eq!(state(&scene), "paused");
        scene.exec(&run, "true").exits(125).says("septum resume");
        let to = scene.sh("sleep 0.5; date +%s.%N").ok().to_owned();
        scene.septum(&["resume", &run]).ok();
        let ticks =
            |test: &str| scene.exec(&run, &format!("awk '{test}' /tmp/ticks")).ok().to_owned();
        eventually("it goes on", || !ticks(&format!("$1 > {to}")).is_empty());
        assert_eq!(ticks(&format!("$1 > {from} && $1 < {to}")), "");
    }
}

#[test]
fn a_tripwire_with_nobody_there_ends_the_run_with_its_changes_held() {
    let scene = Scene::new();
    let ran = scene.run(&format!("echo work > file; {}; echo went on", tripwire()));
    assert_eq!(ran.exits(123).says("delete_module").out, "");
    assert_eq!((state(&scene).as_str(), scene.read("file")), ("held", None));
    let log = scene.log();
    let takeover = log.iter().find(|record| record["event"] == "takeover").unwrap();
    assert!(takeover["detail"]["processes"].to_string().contains("python3"));
}

#[test]
fn a_takeover_gives_its_reason_once() {
    for mode in ["--staged", "--live"] {
        let ran = Scene::new().run_with(&[mode], &format!("touch file .envrc; {}", tripwire()));
        assert_eq!(ran.exits(123).err.matches("delete_module").count(), 1, "{ran:?}");
    }
}

#[test]
fn a_person_at_the_terminal_decides_a_takeover() {
    let scene = Scene::new();
    scene.write("script", format!("{}; /bin/echo went on", tripwire()));
    let mut terminal = scene.terminal();
    terminal.enter("septum run -- sh script");
    terminal.expect("then Enter");
    assert_eq!(state(&scene), "paused");
    terminal.send("r\r");
    terminal.expect("went on");
    assert_eq!(terminal.status(), 0);

    terminal.enter("septum run -- sh script");
    terminal.expect("then Enter");
    terminal.send("n\r");
    assert!(!terminal.expect("taken over").contains("went on"));
    assert_eq!(terminal.status(), 123);
}

#[test]
fn a_log_that_is_tampered_with_starts_a_takeover() {
    let scene = Scene::new();
    let mut running = scene.spawn(&[], "echo $SEPTUM_RUN; read; /bin/echo went on; sleep 20");
    let id = running.line();
    scene.sh(&format!("rm ~/.local/state/septum/runs/{id}/audit.jsonl")).ok();
    running.send("\n");
    assert_eq!(running.wait().exits(123).says("audit log").out, "");
}
