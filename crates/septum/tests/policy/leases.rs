//! `septum lease`, and what a lease that has ended no longer allows.

use std::thread::sleep;
use std::time::Duration;

use septum_testkit::{Ran, Running, Scene};
use serde_json::Value;

use crate::{configure, reasons, text};

/// A run in which only `bash` may start.
fn started(scene: &Scene, options: &[&str]) -> String {
    configure(scene, "commands.allow = ['bash']");
    scene.start(options)
}

fn grant(scene: &Scene, run: &str, terms: &[&str]) -> String {
    scene.septum(&[&["lease", "grant", run, "process.exec", "uname"], terms].concat()).ok().into()
}

fn uname(scene: &Scene, run: &str) -> Ran {
    scene.septum(&["exec", run, "--", "uname"])
}

fn leases(scene: &Scene, run: &str) -> Vec<Value> {
    scene.septum(&["lease", "list", run, "--all", "--json"]).json().as_array().unwrap().clone()
}

fn state(scene: &Scene, run: &str, id: &str) -> String {
    text(&leases(scene, run).iter().find(|lease| lease["id"] == id).unwrap()["state"])
}

#[test]
fn a_revoked_lease_denies_the_next_request_of_a_process_that_is_running() {
    let scene = Scene::new();
    let run = started(&scene, &[]);
    uname(&scene, &run).exits(126).says("commands.allow");
    let lease = grant(&scene, &run, &["--for", "5m"]);
    let script = "while read; do uname || echo denied; done";
    let mut shell =
        Running::spawn(scene.command("septum").args(["exec", &run, "--", "bash", "-c", script]));
    shell.send("\n");
    assert_eq!(shell.line(), "Linux");

    scene.septum(&["lease", "revoke", &run, &lease]).ok();
    shell.send("\n");
    assert_eq!(shell.line(), "denied");
    assert_eq!(state(&scene, &run, &lease), "revoked");
    assert!(reasons(&scene).contains(&format!("lease {lease} for `uname` was revoked")));

    let log = scene.log();
    let about = log.iter().filter(|record| record["lease"] == *lease);
    let story: Vec<_> = about.map(|record| text(&record["event"])).collect();
    assert_eq!(story, ["lease", "decision", "lease"]);
}

#[test]
fn a_lease_ends_with_its_time() {
    let scene = Scene::new();
    let run = started(&scene, &[]);
    let lease = grant(&scene, &run, &["--for", "1s"]);
    sleep(Duration::from_secs(1));
    uname(&scene, &run).exits(126).says("has expired");
    assert_eq!(state(&scene, &run, &lease), "expired");
    grant(&scene, &run, &["--for", "1h"]);
    uname(&scene, &run).ok();
}

#[test]
fn racing_requests_get_no_more_uses_than_were_granted() {
    let scene = Scene::new();
    let run = started(&scene, &[]);
    let lease = grant(&scene, &run, &["--uses", "3"]);
    let ran = scene.exec(&run, "for _ in {1..20}; do uname & done; wait");
    assert_eq!(ran.ok(), "Linux\nLinux\nLinux");
    assert_eq!(state(&scene, &run, &lease), "used up");
}

#[test]
fn a_lease_lifts_no_deny() {
    let scene = Scene::new();
    configure(&scene, "commands.deny = ['uname -r']");
    let run = scene.start(&[]);
    grant(&scene, &run, &[]);
    uname(&scene, &run).ok();
    scene.septum(&["exec", &run, "--", "uname", "-r"]).exits(126).says("commands.deny");
    scene.septum(&["lease", "grant", "process.exec", "uname -r"]).exits(125).says("commands.deny");
}

#[test]
fn a_run_that_is_up_is_meant_before_a_later_one_that_has_ended() {
    let scene = Scene::new();
    scene.start(&[]);
    scene.run("true").ok();
    for command in ["exec -- true", "lease list", "pause", "resume", "stop"] {
        scene.sh(&format!("septum {command}")).ok();
    }
    scene.septum(&["stop"]).exits(125).says("ended");
}

#[test]
fn revoking_a_tenant_ends_its_runs_leases_and_no_others() {
    let scene = Scene::new();
    let [first, second, other] =
        ["acme", "acme", "other"].map(|tenant| scene.start(&["--tenant", tenant]));
    uname(&scene, &first).ok();
    scene.septum(&["lease", "revoke", "--tenant", "acme"]).ok();
    for run in [&first, &second] {
        uname(&scene, run).exits(126).says("revoked");
        scene.septum(&["lease", "grant", run, "process.exec", "*"]).exits(125).says("acme");
    }
    uname(&scene, &other).ok();
}

#[test]
fn write_leases_are_enforced_at_the_gate() {
    let scene = Scene::with_git();
    let run = scene.start(&[]);
    scene.exec(&run, "echo work > file").ok();
    for lease in leases(&scene, &run).iter().filter(|l| l["capability"] == "filesystem.write") {
        scene.septum(&["lease", "revoke", &run, &text(&lease["id"])]).exits(0).says("gate");
    }
    scene.septum(&["stop", &run]).says("held");
    assert_eq!(scene.read("file"), None);
    assert!(reasons(&scene).contains("was revoked"));
}

#[test]
fn a_lease_that_cannot_be_given_is_refused_with_the_reason() {
    let scene = Scene::new();
    let run = scene.start(&[]);
    let before = leases(&scene, &run);
    for (words, complaint) in [
        (&["process.exe", "ls"][..], "process.exec"),
        (&["network.connect", "two words.test"], "words.test"),
        (&["filesystem.read", "/srv"], "no new mount"),
        (&["secret.use", "TOKEN"], "--secret"),
        (&["process.exec", "ls", "--operations", "exce"], "exec"),
        (&["filesystem.write", "src", "--operations", "GET"], "create"),
        (&["process.exec", "ls", "--for", "soon"], "soon"),
        (&["process.exec", "ls", "--uses", "0"], "above zero"),
    ] {
        scene.septum(&[&["lease", "grant", &run], words].concat()).exits(125).says(complaint);
    }
    scene.septum(&["lease", "revoke", &run, "L999"]).exits(125).says("L999");
    assert_eq!(leases(&scene, &run), before);
    scene.septum(&["stop", &run]).ok();
    scene.septum(&["lease", "list", &run]).exits(125).says("has ended");
}

#[test]
fn no_program_starts_that_a_full_disk_keeps_out_of_the_log() {
    let scene = Scene::new();
    scene.write("work", "echo ready; read; for n in {1..500}; do /bin/echo ran-$n-; done");
    let script = "mkdir ~/small; exec unshare --map-current-user --keep-caps --mount bash -ec '
        mount -t tmpfs -o size=2m,mode=700 tmpfs ~/small
        export SEPTUM_HOME=~/small/state
        coproc setpriv --inh-caps=-all --ambient-caps=-all septum run -- bash work
        exec 3<&${COPROC[0]} 4>&${COPROC[1]}; septum=$COPROC_PID; read <&3
        head -c 2M /dev/zero > ~/small/ballast || true
        echo >&4; cat <&3
        rm ~/small/ballast; cp $SEPTUM_HOME/runs/*/audit.jsonl ~/log; wait $septum'";
    let ran = scene.sh(script);
    assert!([123, 125].contains(&ran.code), "{ran:?}");
    ran.says("No space left");
    let log = scene.read("../log").unwrap();
    assert!(log.contains("bash") && ran.out.lines().count() < 500, "{ran:?}");
    ran.out.lines().for_each(|word| assert!(log.contains(word), "{word} has no record"));
}
