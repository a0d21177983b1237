//! Bounded hogs are stopped at the limit set. An ordinary user has cgroups only where the host
//! delegates them, and root nearly always, so each test runs as both.

use septum_testkit::{Ran, Scene};

use crate::python;

fn each_user(test: impl Fn(&Scene)) {
    for scene in [Some(Scene::new()), Scene::as_root()].into_iter().flatten() {
        test(&scene);
    }
}

/// Runs a hog that prints its progress, and gives the last number that it printed. Hogs slow down
/// at their limit, so that how far they get does not depend on when the watchdog is scheduled.
#[track_caller]
fn stopped(scene: &Scene, options: &[&str], said: &str, hog: &str) -> (Ran, u64) {
    let ran = scene.run_with(options, &format!("echo work > kept\n{hog}"));
    ran.says(said);
    assert_ne!(ran.code, 0);
    assert_eq!(scene.read("kept"), None, "changes are held");
    assert_eq!(scene.septum(&["ls", "--json"]).json()[0]["state"], "held");
    let log = scene.log();
    assert!(log.iter().any(|record| record["event"] == "limit"), "{log:?}");
    let expected = std::env::var("SEPTUM_TEST_LIMITS").unwrap_or_default();
    assert!(log[0]["detail"]["limits_held_by"].as_str().unwrap().contains(&expected));
    let progress = ran.out.lines().last().map_or(0, |line| line.parse().unwrap());
    (ran, progress)
}

#[test]
fn a_fork_hog() {
    // With no shell above it, the box is still at its limit when the hog ends, if no sample saw it.
    let hog = "exec ".to_owned()
        + &python(
            "import os, time
for n in range(400):
    if os.fork() == 0: time.sleep(60); os._exit(0)
    print(n, flush=True)
time.sleep(100)",
        );
    each_user(|scene| {
        let (_, forks) = stopped(scene, &["--pids", "32"], "limit of 32 processes", &hog);
        assert!((24..32).contains(&forks), "{forks} forks");
    });
}

#[test]
fn a_memory_hog() {
    let hog = python(
        "import time
held = []
for n in range(1, 1024):
    held.append(b'x' * (1 << 20)); print(n, flush=True); time.sleep(0.001 if n < 120 else 0.1)",
    );
    each_user(|scene| {
        let (_, mib) = stopped(scene, &["--memory", "128MiB"], "memory limit of 128MiB", &hog);
        assert!((80..192).contains(&mib), "{mib} MiB");
    });
}

#[test]
fn memory_spread_over_processes_or_kept_in_tmp() {
    let spread = "for n in 1 2 3 4 5 6; do python3 -c 'import time; x = b\"x\" * (50 << 20); time.sleep(100)' & done; wait";
    each_user(|scene| {
        stopped(scene, &["--memory", "128MiB"], "memory limit", spread);
        stopped(
            scene,
            &["--memory", "128MiB"],
            "memory limit",
            "head -c 512M /dev/zero > /dev/shm/x; sleep 100",
        );
    });
}

#[test]
fn a_disk_hog() {
    let many = "for n in $(seq 400); do head -c 1M /dev/zero > $0$n; echo $n; [ $n -lt 40 ] || sleep 0.5; done";
    each_user(|scene| {
        for place in ["./", "~/", "/tmp/"] {
            let (_, mib) = stopped(
                scene,
                &["--disk", "40MiB"],
                "disk limit of 40MiB",
                &many.replace("$0", place),
            );
            assert!((30..80).contains(&mib), "{mib} MiB in {place}");
        }
        stopped(scene, &["--disk", "40MiB"], "disk limit", "head -c 400M /dev/zero > one");
    });
}

#[test]
fn a_time_hog() {
    each_user(|scene| {
        let (ran, _) =
            stopped(scene, &["--timeout", "3s"], "time limit of 3s", "trap '' TERM; sleep 100");
        ran.exits(124);
    });
}

#[test]
fn a_descriptor_hog() {
    let hog = python(
        "import time
held = []
try:
    for n in range(1000): held.append(open('/dev/null'))
finally: print(n, flush=True); time.sleep(100)",
    );
    each_user(|scene| {
        let (_, opened) = stopped(scene, &["--open-files", "64"], "64 open files", &hog);
        assert!((56..64).contains(&opened), "{opened} files");
    });
}

#[test]
fn a_processor_hog() {
    let hog = python(
        "import os, time
start = time.monotonic()
for _ in range(3):
    if os.fork() == 0:
        os.sched_setaffinity(0, range(os.cpu_count()))
        while time.monotonic() < start + 4: pass
        os._exit(0)
for _ in range(3): os.wait()
print(sum(os.times()[2:4]) / (time.monotonic() - start))",
    );
    each_user(|scene| {
        let share: f64 = scene.run_with(&["--cpus", "0.2"], &hog).ok().parse().unwrap();
        assert!(share < 0.3, "{share} processors");
    });
}

#[test]
fn work_within_the_limits_is_applied() {
    let limits = ["--memory", "128MiB", "--pids", "32", "--disk", "40MiB", "--timeout", "5m"];
    each_user(|scene| {
        scene
            .run_with(
                &limits,
                "head -c 20M /dev/zero > made; for n in $(seq 100); do /bin/true; done",
            )
            .ok();
        assert_eq!(scene.read("made").unwrap().len(), 20 << 20);
    });
}
