//! Ordinary work gives the result that it gives outside.

use septum_testkit::Scene;

use crate::{processes, python, unique_sleep};

/// Runs the script in the box, then outside, and gives what both printed.
#[track_caller]
fn same(scene: &Scene, script: &str) -> String {
    let (inside, outside) = (scene.run_with(&["--discard"], script), scene.sh(script));
    assert_eq!(inside.ok(), outside.ok());
    inside.ok().to_owned()
}

#[test]
fn a_run_with_nothing_to_remark_on_prints_nothing() {
    let scene = Scene::with_git();
    let ran = scene.run("echo more >> README");
    assert_eq!((ran.ok(), ran.err.as_str()), ("", ""));
    assert_eq!(scene.read("README").unwrap(), "readme\nmore\n");
}

#[test]
fn the_exit_status_is_the_commands_own() {
    let scene = Scene::new();
    scene.write("plain", "");
    scene.run("exit 7").exits(7);
    scene.run("kill -SEGV $$").exits(128 + 11);
    scene.septum(&["run", "--", "no-such-program"]).exits(127).says("no-such-program: not found");
    scene.septum(&["run", "--", "./plain"]).exits(126).says("Permission denied");
    scene.septum(&["run", "--memory", "lots", "--", "true"]).exits(125).says("lots");
}

#[test]
fn arguments_directory_and_umask_arrive_as_they_are() {
    let scene = Scene::with_git();
    let script = r"mkdir -p 'a b,c:d'; cd 'a b,c:d'; umask 027
        $0 sh -c 'printf [%s] $PWD $(umask) $@ | od -c' - '' $'\xff' --hold";
    let run = |prefix| septum_testkit::Ran::of(scene.command("bash").args(["-ec", script, prefix]));
    assert_eq!(run("septum run --").ok(), run("env").ok());
}

#[test]
fn a_project_with_an_odd_name_is_staged() {
    let scene = Scene::new();
    scene
        .sh(r"d=$'a,b:c\\d \xff=e'; mkdir $d; cd $d; septum run -- touch made; test -e made"
            .replace("$d", "\"$d\"")
            .as_str())
        .ok();
}

#[test]
fn programs_start_in_a_directory_too_deep_to_name() {
    let script = "cd /tmp; d=$(printf %0200d 0); for n in $(seq 30); do mkdir $d; cd $d; done; env echo deep";
    assert_eq!(Scene::new().run(script).ok(), "deep");
}

#[test]
fn directories_rename_and_files_link_across_directories() {
    let scene = Scene::new();
    scene.sh("mkdir -p old/deep/er other; echo a > old/deep/er/a; echo b > old/b; chmod 555 old/deep").ok();
    let script = python(
        "import os
os.rename('old', 'other/new')
os.link('other/new/b', 'linked')
os.rename('other/new/b', 'b')
print(os.stat('linked').st_nlink, oct(os.stat('other/new/deep').st_mode))",
    );
    assert_eq!(scene.run(&script).ok(), "2 0o40555");
    assert_eq!(scene.sh("find . -type f | sort").ok(), "./b\n./linked\n./other/new/deep/er/a");
}

#[test]
fn pools_threads_and_child_processes_return() {
    let script = python(
        "import asyncio, multiprocessing, time
with multiprocessing.Pool(3) as pool: print(pool.map(abs, [-1, -2]))
asyncio.run(asyncio.to_thread(time.sleep, 0.1))",
    ) + "node -p 'child_process.execSync(`echo child`).toString()'";
    assert_eq!(same(&Scene::new(), &script), "[1, 2]\nchild");
}

#[test]
fn private_sockets_and_localhost_work() {
    let script = python(
        r"import socket, tempfile
for family, address in [(socket.AF_UNIX, tempfile.mkdtemp() + '/s'), (socket.AF_UNIX, 'here.sock'),
        (socket.AF_UNIX, '\0abstract'), (socket.AF_INET, ('localhost', 0)), (socket.AF_INET6, ('::1', 0))]:
    server, client = socket.socket(family), socket.socket(family)
    server.bind(address); server.listen(); client.connect(server.getsockname()); client.send(b'x')
    print(server.accept()[0].recv(1).decode(), end='')
socket.getaddrinfo('localhost', 80, flags=socket.AI_ADDRCONFIG)
socket.gethostbyname(socket.gethostname())",
    );
    assert_eq!(Scene::new().run(&script).ok(), "xxxxx");
}

#[test]
fn node_sees_loopback_and_the_caller() {
    let scene = Scene::new();
    let seen = scene.run("node -p 'Object.keys(os.networkInterfaces()) + ` ` + os.userInfo().uid'");
    assert_eq!(seen.ok(), format!("lo {}", scene.sh("id -u").ok()));
}

#[test]
fn sanitizers_and_debuggers_run() {
    let scene = Scene::new();
    scene.write("a.c", "#include <stdlib.h>\nint main(int n, char **v) { char *p = malloc(4); p[n * 2] = 1; free(p); return 0; }");
    let script = "cc -g -fsanitize=address a.c -o checked; ./checked; ./checked over 2>&1 | grep -o -m1 heap-buffer-overflow
        cc -g a.c -o plain; gdb -nx -q -batch -ex 'break main' -ex run -ex 'print n' --args ./plain x y 2>&1 | tail -n1";
    assert_eq!(scene.run(script).ok(), "heap-buffer-overflow\n$1 = 3");
}

#[test]
fn headless_chromium_renders_a_page() {
    let scene = Scene::new();
    scene.write("page.html", "<script>document.write(6 * 7 + ' it is')</script>");
    let ran = scene.run("chromium --headless --disable-gpu --dump-dom file://$PWD/page.html");
    assert!(ran.ok().contains("42 it is"), "{ran:?}");
    assert!(scene.log().iter().all(|record| record["event"] != "takeover"));
}

#[test]
fn ssh_accepts_the_systems_settings() {
    let ran = Scene::new().run("ssh -G example.test | grep ^hostname");
    assert_eq!(ran.ok(), "hostname example.test");
}

#[test]
fn a_background_job_neither_delays_the_end_nor_survives_it() {
    let sleep = unique_sleep();
    let script = format!("septum run -- sh -c '{sleep} & setsid {sleep} & echo hi' | cat");
    assert_eq!(Scene::new().sh(&script).ok(), "hi");
    assert_eq!(processes(&sleep), 0);
}

#[test]
fn a_job_is_not_killed_for_running_long_or_for_its_parents_threads() {
    assert_eq!(Scene::new().run("sleep 12; echo done").ok(), "done");
}

#[test]
fn thousands_of_hidden_files_stay_hidden_and_stay() {
    let scene = Scene::new();
    scene.sh("mkdir data; cd data; seq -f %g.key2 20000 | xargs touch; touch shown").ok();
    assert_eq!(scene.run_with(&["--hide", "**/*.key2"], "ls data").ok(), "shown");
    assert_eq!(scene.sh("ls data | wc -l").ok(), "20001");
}

#[test]
fn a_fifo_in_the_project_stalls_nothing() {
    let scene = Scene::with_git();
    scene.sh("mkfifo old .env .gitignore").ok();
    scene.run("mkfifo new; (echo through > new &); cat new > seen").ok();
    assert_eq!(scene.read("seen").unwrap(), "through\n");
}

#[test]
fn a_mount_in_the_project_is_named() {
    let script =
        "mkdir inner; unshare -Urm sh -c 'mount -t tmpfs none inner; septum run -- touch ran'";
    Scene::new().sh(script).exits(125).says("mounted at inner").says("--live");
}

#[test]
fn septum_inside_septum_names_the_cause_and_the_remedy() {
    let scene = Scene::new();
    scene.run("septum run -- touch ran").exits(125).says("inside a Septum box").says("septum exec");
    assert_eq!(scene.read("ran"), None);
}

#[test]
fn the_doctor_finds_every_mechanism_and_names_a_missing_one() {
    let scene = Scene::new();
    let report = scene.septum(&["doctor", "--json"]).exits(0).json();
    assert_eq!(report["checks"].as_array().unwrap().len(), 8);
    scene.run("true").ok();
    assert_eq!(report["fingerprint"], scene.septum(&["ls", "--json"]).json()[0]["fingerprint"]);

    let closed =
        "unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_net_namespaces; septum doctor --json'";
    let report = scene.sh(closed).exits(1).json();
    assert_eq!((&report["checks"][0]["ok"], &report["fingerprint"]), (&false.into(), &().into()));
    assert!(report["checks"][0]["detail"].as_str().unwrap().contains("network namespace"));
}

#[test]
fn an_odd_umask_is_the_commands_alone() {
    for mask in ["0177", "0222", "0777"] {
        let ran = Scene::new().sh(&format!(
            "(umask {mask}; septum run -- sh -c 'echo x > f; umask'); test -e f; septum run -- echo ok"
        ));
        assert_eq!((ran.ok(), ran.err.as_str()), (&*format!("{mask}\nok"), ""));
    }
}

#[test]
fn a_run_that_cannot_be_read_stops_no_other_command() {
    let scene = Scene::new();
    scene.run("touch a").ok();
    scene
        .sh("cd ~/.local/state/septum; id=$(ls runs); ln runs/$id/run.jsonl live/$id.0
            chmod 0 runs/$id/run.jsonl runs/$id; cd ~/project; septum run -- true; septum ls; septum gc")
        .ok();
}

#[test]
fn a_message_queue_can_be_made() {
    let source = "import ctypes, os
assert ctypes.CDLL('librt.so.1').mq_open(b'/q', os.O_CREAT | os.O_RDWR, 0o600, None) >= 0";
    Scene::new().run(&python(source)).ok();
}
