//! A workload that asks without end fills neither the disk nor the supervisor's hands.

use crate::*;

fn log_bytes(scene: &Scene, id: &str) -> u64 {
    log_path(scene, id).metadata().unwrap().len()
}

#[test]
fn the_log_of_a_flood_of_commands_counts_towards_the_disk_limit() {
    let scene = Scene::new();
    // Unchecked, this would log 90 MB.
    let script =
        "big=$(printf %030000d 0); for n in $(seq 3000); do /bin/true $big; done; echo all";
    let ran = scene.run_with(&["--disk", "2MiB"], script);
    assert_eq!(ran.says("the disk limit").out, "");
    let id = latest(&scene);
    assert!(log_bytes(&scene, &id) < 8 << 20, "{}", log_bytes(&scene, &id));
    assert!(scene.septum(&["why"]).ok().contains("disk"));
    assert!(scene.septum(&["audit", "verify"]).ok().contains("whole"));
}

#[test]
fn huge_arguments_make_a_small_record() {
    let scene = Scene::new();
    scene.run("big=$(printf %0100000d 0); /bin/true $big $big $big $big $big; true").ok();
    assert!(log_bytes(&scene, &latest(&scene)) < 16 << 10);
    assert!(scene.septum(&["log"]).ok().contains("/true"));
}

#[test]
fn repeated_denials_are_thinned_and_still_counted() {
    let scene = Scene::new();
    let script = "import os\nfor _ in range(3000):\n try: os.execv('/bin/uname', ['uname'])\n except OSError: pass";
    let rules = policy(&scene, "commands.deny = ['uname']");
    scene
        .septum(&["run", rules[0], rules[1], "--", "python3", "-c", script])
        .says("1 request was denied")
        .ok();
    assert_eq!(scene.log().iter().filter(|record| record["decision"] == "deny").count(), 38);
    let why = scene.septum(&["why"]);
    assert!(why.says("2962 more denials").ok().contains("(38 times)"), "{why:?}");
}

#[test]
fn a_person_keeps_control_during_floods_of_commands_connections_and_denials() {
    let scene = Scene::new();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    std::thread::spawn(move || server.incoming().for_each(drop));
    let rules =
        policy(&scene, &format!("commands.deny = ['uname']\nnetwork.allow = ['localhost:{port}']"));
    let flood = format!(
        "import os, socket, subprocess, time
kind, end = (os.fork() > 0) + 2 * (os.fork() > 0), time.time() + 450
for n in range(1_000_000):
    try:
        if kind == 0: subprocess.run('/bin/true')
        if kind == 1: os.execv('/bin/uname', ['uname', str(n)])
        if kind == 2: socket.create_connection(('127.0.0.1', {port})).close()
        if kind == 3: socket.gethostbyname(f'n{{n % 20}}.test')
    except OSError: pass
    if n == (11_000 if kind == 1 else 50): os.write(1, b'flooding\\n')
    if time.time() > end: break"
    );
    let id = scene.start(&rules);
    let mut command = scene.command(scene.binary());
    let mut flood =
        septum_testkit::Running::spawn(command.args(["exec", &id, "--", "python3", "-c", &flood]));
    (0..4).for_each(|_| assert_eq!(flood.line(), "flooding"));

    assert_eq!(scene.exec(&id, "echo answered").ok(), "answered");
    scene
        .sh(&format!(
            "septum lease list {id}; septum pause {id}; septum resume {id}; septum stop {id}"
        ))
        .ok();
    let log = records(&scene, &id);
    let time =
        |record: &Value| record["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let seconds = time(log.last().unwrap()).duration_since(time(&log[0])).as_secs() as usize;
    let denials = log.iter().filter(|record| record["decision"] == "deny").count();
    assert!((10_000..=10_000 + 10 * seconds).contains(&denials), "{denials} in {seconds} s");
    assert!(
        log.iter().any(|it| it["capability"] == "network.connect" && it["decision"] == "allow")
    );
    assert!(scene.septum(&["audit", "verify"]).ok().contains("whole"));
}
