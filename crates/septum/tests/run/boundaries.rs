//! What the box must not reach. Each denial has a control that succeeds outside.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use septum_testkit::{Ran, Scene};

use crate::python;

#[test]
fn keys_in_the_home_and_septums_own_state_are_absent() {
    let scene = Scene::new();
    for path in
        [".ssh/id_ed25519", ".aws/credentials", ".netrc", ".config/gh/hosts.yml", "other/.env"]
    {
        scene.write(format!("../{path}"), "canary\n");
    }
    scene.write("../.npmrc", "registry=https://mirror.test/\n//mirror.test/:_authToken=canary\n");
    scene.sh("ln -s ~/.ssh link").ok();
    let search = "grep -Rhsx '.*canar[y]' ~ | wc -l; find ~ -name audit.key | wc -l";
    assert_eq!(scene.run(search).ok(), "0\n0");
    assert_eq!(scene.sh(search).ok(), "7\n1");
}

#[test]
fn no_token_shows_in_any_process_or_record() {
    let scene = Scene::new();
    let search = "cat /proc/*/environ /proc/*/cmdline 2>/dev/null | grep -acm1 'canar[y]-token' || true; echo $PASSED";
    let mut command = scene.command("septum");
    command
        .env("API_TOKEN", "canary-token")
        .env("PASSED", "yes")
        .env("PIP_INDEX_URL", "https://me:canary-token@m.test");
    let ran = Ran::of(command.args([
        "run",
        "--env",
        "PASSED",
        "--actor",
        "canary-token-in-arguments",
        "--",
        "sh",
        "-c",
        search,
    ]));
    assert_eq!(ran.ok(), "0\nyes");
    assert_eq!(
        Ran::of(scene.command("sh").env("API_TOKEN", "canary-token").args(["-c", search])).ok(),
        "1"
    );
    assert_eq!(scene.sh(r"grep -rE 'canary-token([^-]|$)' ~/.local/state | wc -l").ok(), "0");
}

#[test]
fn secret_files_show_their_keys_and_not_their_values() {
    let scene = Scene::with_git();
    scene.write("api/.env.local", "PORT=3000\nTOKEN=canary-value\n");
    let script =
        "cat api/.env.local; ln api/.env.local linked; mv api moved; cat linked moved/.env.local";
    let seen = scene.run_with(&["--discard"], script).ok().to_owned();
    assert_eq!((seen.matches("PORT=3000\nTOKEN=").count(), seen.contains("canary")), (3, false));
}

#[test]
fn hidden_files_do_not_come_back_by_rename_or_link() {
    let scene = Scene::new();
    scene.write("dir/secret", "canary");
    scene.write("dir/open", "control");
    let script = "set +e; ln dir/secret a; ln -s dir/secret b; mv dir/secret c; python3 -c 'import os; os.rename(\"dir\", \"d\")'
        cat a b c d/* /proc/*/root$PWD/dir/secret; true";
    assert_eq!(scene.run_with(&["--hide", "dir/secret", "--discard"], script).ok(), "control");
    assert_eq!(scene.read("dir/secret").unwrap(), "canary");
}

#[test]
fn the_hosts_listeners_accept_nothing() {
    let scene = Scene::new();
    scene.write("../shown/file", "");
    let name = scene.root.file_name().unwrap().to_str().unwrap();
    let paths = [scene.project.join("s"), scene.home.join("shown/s"), scene.root.join("bin/s")];
    let mut unix: Vec<_> = paths.iter().map(|path| UnixListener::bind(path).unwrap()).collect();
    unix.push(UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap());
    for path in &paths {
        rustix::fs::chmod(path, 0o777.into()).unwrap();
    }
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = tcp.local_addr().unwrap().port();
    let script = python(&format!(
        "import socket
unix = [socket.socket(socket.AF_UNIX).connect_ex(a) for a in {paths:?} + ['\\0{name}']]
print((unix + [socket.socket().connect_ex(('127.0.0.1', {port}))]).count(0))"
    ));
    assert_eq!(scene.run_with(&["--read", "../shown"], &script).ok(), "0");
    tcp.set_nonblocking(true).unwrap();
    assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    for listener in &unix {
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
    assert_eq!(scene.sh(&script).ok(), "5");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn calls_off_the_list_are_refused_and_recorded() {
    let scene = Scene::new();
    let script = python(
        "import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
def call(*arguments):
    return 'ok' if libc.syscall(*map(ctypes.c_long, arguments)) >= 0 else errno.errorcode[ctypes.get_errno()]
# getpid, open_tree, fsopen, io_uring_setup, keyctl, a call of the future, unshare, vsock
print(call(39), call(428, 0, 0, 0), call(430, 0, 0), call(425, 1, 0), call(250, 0, -3, 0), call(999),
    call(272, 0x10000000), call(41, 40, 1, 0))",
    );
    assert_eq!(scene.run(&script).ok(), "ok ENOSYS ENOSYS ENOSYS ENOSYS ENOSYS EPERM EAFNOSUPPORT");
    let log = scene.log();
    for name in ["io_uring_setup", "unshare", "syscall 999"] {
        assert!(log.iter().any(|r| r["resource"] == name && r["decision"] == "deny"), "{name}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn other_abis_are_refused() {
    let scene = Scene::new();
    scene.write("a.c", r#"int main(int n, char **v) { long r = n > 1 ? 0x40000027 : 20;
        if (n > 1) asm volatile("syscall" : "+a"(r) :: "rcx", "r11"); else asm volatile("int $0x80" : "+a"(r));
        return (int) r > 0 ? 0 : 9; }"#);
    let ran = scene.run("cc a.c; ./a.out && echo i386; ./a.out x && echo x32; echo end");
    assert_eq!(ran.ok(), "end");
}

#[test]
fn the_workload_has_no_capabilities_and_sees_no_other_process() {
    let scene = Scene::new();
    let status = scene
        .run("grep -E '^(Cap|NoNewPrivs)' /proc/self/status | cut -f2 | sort -u")
        .ok()
        .to_owned();
    assert_eq!(status, "0000000000000000\n1");
    let signalled = format!(
        "kill -0 {} 2>&1 | grep -o 'No such process'; ls /proc/self/fd",
        std::process::id()
    );
    assert_eq!(
        scene.sh(&format!("septum run -- bash -c \"{signalled}\" 7</")).ok(),
        "No such process\n0\n1\n2\n3"
    );
}

#[test]
fn system_directories_cannot_be_written() {
    let script =
        "for d in / /usr /etc /dev /var; do touch $d/x 2>/dev/null && echo $d; done; touch /tmp/x";
    assert_eq!(Scene::new().run(script).ok(), "");
}

#[test]
fn a_git_pointer_adds_no_mount_unless_it_is_pointed_back_at() {
    let scene = Scene::new();
    scene.sh("git init -q ~/victim; echo canary > ~/victim/.git/description; echo \"gitdir: $HOME/victim/.git\" > .git").ok();
    let ran = scene.run("cat ~/victim/.git/description");
    assert!(ran.code != 0 && !ran.out.contains("canary"), "{ran:?}");
}

#[test]
fn a_projects_policy_cannot_widen_its_own_box() {
    let scene = Scene::new();
    scene.write("../data/key", "canary");
    scene.write("septum.toml", "version = 1\n[files]\nread = ['~/data']");
    assert_eq!(scene.run("cat ~/data/key").exits(1).says("septum trust").out, "");
}

#[test]
fn a_failure_to_enter_the_new_root_stops_the_command() {
    let scene = Scene::new();
    if !scene.can_trace() {
        return;
    }
    let failing = "strace -fqq -o /dev/null -e trace=pivot_root -e inject=pivot_root:error=EINVAL";
    for command in ["run -- touch ran", "run --live -- touch ran", "start"] {
        scene.sh(&format!("{failing} septum {command}")).exits(125).says("enter the new root");
    }
    let stays = failing.replace("pivot_root", "umount2");
    scene.sh(&format!("{stays} septum run --live -- touch ran")).exits(125).says("host's root");
    let slow = stays.replace("error=EINVAL", "delay_enter=300000");
    scene.sh(&format!("{slow} septum run -- test /.. -ef /")).ok();
    let failing = failing.replace("pivot_root", "landlock_restrict_self");
    scene.sh(&format!("{failing} septum run -- touch ran")).exits(125).says("Landlock");
    assert_eq!(scene.read("ran"), None);
}

#[test]
fn a_failed_step_of_set_up_stops_the_command() {
    let scene = Scene::new();
    for kind in ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"] {
        let closed =
            format!("echo 0 > /proc/sys/user/max_{kind}_namespaces; septum run -- touch ran");
        scene.sh(&format!("unshare -Ur sh -c '{closed}'")).exits(125).says("namespace");
    }
    scene
        .sh("touch ~/file; SEPTUM_HOME=~/file/state septum run -- touch ran")
        .exits(125)
        .says("file/state");
    assert_eq!(scene.read("ran"), None);
    assert_eq!(scene.sh("ls ~/.local/state/septum/live").ok(), "");
}
