//! After any end, nothing is left but the record and the changes.

use rustix::process::Signal;
use septum_testkit::{Ran, Scene, eventually};

use crate::{processes, unique_sleep};

fn cgroups(id: &str) -> usize {
    let mut find = std::process::Command::new("find");
    Ran::of(find.args(["/sys/fs/cgroup", "-name", &format!("septum-{id}*")])).out.lines().count()
}

#[test]
fn a_killed_supervisor_leaves_no_process_and_its_changes_are_held() {
    for scene in [Some(Scene::new()), Scene::as_root()].into_iter().flatten() {
        let sleep = unique_sleep();
        let script = format!(
            "echo work > file; setsid {sleep} & (trap '' TERM HUP; {sleep}) & echo $SEPTUM_RUN; wait"
        );
        let mut running = scene.spawn(&[], &script);
        let id = running.line();
        eventually("both sleep", || processes(&sleep) == 2);
        running.signal(Signal::KILL);
        running.wait();
        eventually("the box dies", || processes(&sleep) == 0);

        scene.run("true").exits(0).says("cut short");
        assert_eq!((scene.run("true").err.as_str(), scene.read("file")), ("", None));
        eventually("its cgroups go", || cgroups(&id) == 0);
        let verified = scene.septum(&["audit", "verify", &id]);
        assert!((verified.out + &verified.err).contains("unfinished"));
        scene.septum(&["apply", &id]).ok();
        assert_eq!(scene.read("file").unwrap(), "work\n");
    }
}

#[test]
fn a_supervisor_killed_at_any_moment_loses_nothing_and_leaves_nothing() {
    let scene = Scene::new();
    let sleep = unique_sleep();
    for moment in 0..60 {
        let mut running = scene.spawn(&[], &format!("{sleep} & echo {moment} > a; cp a b"));
        std::thread::sleep(std::time::Duration::from_micros(moment * moment * 25));
        running.signal(Signal::KILL);
        running.wait();
        assert!(!scene.septum(&["ls"]).exits(0).err.contains("cannot"));
        assert_eq!(scene.read("a"), scene.read("b"));
    }
    eventually("every box dies", || processes(&sleep) == 0);
    let left = "septum ls > /dev/null; ls ~/.local/state/septum/live";
    eventually("every run is cleared away", || scene.sh(left).ok().is_empty());
}

#[test]
fn a_run_without_changes_leaves_only_its_record() {
    for scene in [Some(Scene::new()), Scene::as_root()].into_iter().flatten() {
        let id = scene
            .run("mkdir -p ~/.config/x; touch /tmp/x; chmod 0 ~/.config/x; echo $SEPTUM_RUN")
            .ok()
            .to_owned();
        assert_eq!(
            scene.sh(&format!("ls ~/.local/state/septum/runs/{id}")).ok(),
            "audit.jsonl\nrun.jsonl"
        );
        eventually("its cgroups go", || cgroups(&id) == 0);
        assert!(!std::fs::read_to_string("/proc/self/mountinfo").unwrap().contains(&id));
    }
}

#[test]
fn many_runs_at_once_all_end_well() {
    let scene = Scene::with_git();
    let script = "for n in $(seq 40); do septum run -- touch file$n & p=\"$p $!\"; done; for n in $p; do wait $n; done";
    scene.sh(script).ok();
    assert_eq!(scene.sh("ls file* | wc -l; ls ~/.local/state/septum/live").ok(), "40");
}

#[test]
fn a_box_killed_from_outside_ends_its_run_with_the_changes_held() {
    let scene = Scene::new();
    // The sleeper's parent is its shepherd, whose parent is init.
    let kill_init_above = |sleep: &str| {
        eventually("it sleeps", || processes(sleep) == 1);
        let init = format!("$(ps -o ppid= -p $(ps -o ppid= -p $(pgrep -xf '{sleep}')))");
        scene.sh(&format!("kill -KILL {init}")).ok();
    };
    let state = || scene.septum(&["ls", "--json"]).json()[0]["state"].clone();

    let sleep = unique_sleep();
    let mut running = scene.spawn(&[], &format!("echo half > file; exec {sleep}"));
    kill_init_above(&sleep);
    running.wait().exits(125).says("killed from outside");
    assert_eq!((state(), scene.read("file")), ("held".into(), None));

    let (run, sleep) = (scene.start(&[]), unique_sleep());
    scene.exec(&run, &format!("echo half > file; {sleep} &")).ok();
    kill_init_above(&sleep);
    eventually("the run ends", || state() == "held");
    assert_eq!(scene.read("file"), None);
}

#[test]
fn the_kernel_gets_every_mount_namespace_back() {
    let runs = "echo 40 > /proc/sys/user/max_mnt_namespaces; for n in $(seq 100); do septum run -- true; done";
    Scene::new().sh(&format!("unshare -Ur sh -ec '{runs}'")).ok();
}
