//! What both sides see of each other.

use septum_testkit::Scene;

use crate::{held, live};

const SETTINGS: &str = "mkdir -p .vscode app/.idea; echo {} > .vscode/settings.json; echo a > app/.idea/x
    echo A=CANARY > app/.env; echo .env > .gitignore; echo fund=false > .npmrc; git add .; git commit -qm more";

#[test]
fn edits_and_commits_show_on_both_sides_at_once() {
    let (scene, run) = live(SETTINGS);
    scene.exec(&run, "echo box > app/a; git add .; git commit -qm box").ok();
    assert_eq!(scene.sh("cat app/a; git log -1 --format=%s; git status -s").ok(), "box\nbox");
    scene.sh("sed -i s/box/host/ app/a; git commit -qam host").ok();
    assert_eq!(
        scene.exec(&run, "cat app/a; git log -1 --format=%s; git status -s").ok(),
        "host\nhost"
    );
    scene.septum(&["stop", &run]).ok();
    assert_eq!(held(&scene), [""; 0]);
    assert_eq!(scene.sh("git fsck; git status -s").ok(), "");
}

#[test]
fn files_move_and_link_across_guarded_directories() {
    let (scene, run) = live(SETTINGS);
    let script = "import os; os.rename('README', 'app/r'); os.link('app/r', '.git/r'); os.rename('.git/r', 'r')";
    scene
        .exec(&run, &format!("python3 -c \"{script}\"; mkdir d; touch d/f; git add d; git mv d e"))
        .ok();
    assert_eq!(scene.sh("stat -c %h r; ls e").ok(), "2\nf");
}

#[test]
fn nothing_is_put_in_the_project_even_when_the_supervisor_is_killed() {
    let scene = Scene::with_git();
    scene.sh(SETTINGS).ok();
    let list = || scene.sh("find . -printf '%p %m %T@\\n' | sort").ok().to_owned();
    let before = list();
    let mut running = scene.spawn(&["--live"], "echo up; read");
    running.line();
    assert_eq!(list(), before);
    drop(running);
    scene.run_with(&["--live"], "true").ok();
    assert_eq!(list(), before);
    assert_eq!(scene.sh("find ~/.local/state -name covers").ok(), "");
}

#[test]
fn the_hosts_sockets_and_fifos_are_out_of_reach() {
    let scene = Scene::with_git();
    let listen = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.bind('host.sock'); s.listen(); print('up', flush=True); sys.stdin.read()";
    let mut server = septum_testkit::Running::spawn(scene.command("python3").args(["-c", listen]));
    server.line();
    scene.sh("mkfifo host.fifo").ok();
    let connect =
        "python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('host.sock')\"";
    scene.sh(connect).ok();
    scene.run_with(&["--live"], connect).exits(1);
    scene.run_with(&["--live"], "exec 3<> host.fifo").exits(1);
    let own = "import socket; s = socket.socket(socket.AF_UNIX); s.bind('own.sock'); s.listen(); socket.socket(socket.AF_UNIX).connect('own.sock')";
    scene.run_with(&["--live"], &format!("python3 -c \"{own}\"; rm own.sock")).ok();
}

#[test]
fn a_linked_worktree_commits_and_keeps_its_repository_guarded() {
    let scene = Scene::with_git();
    scene.sh("git remote add origin https://CANARY@example.com/r; git worktree add -q ../fix; git worktree add -q ../other").ok();
    let script = "echo x > f; git add f; git commit -qm fix; git config branch.fix.remote origin
        git worktree prune || true; git config core.pager evil; git remote -v";
    let ran = scene.sh(&format!("cd ../fix; septum run --live -- bash -ec '{script}'"));
    assert!(ran.ok().contains("septum-standin-") && !ran.ok().contains("CANARY"));
    let check = "git log -1 --format=%s fix; git config branch.fix.remote; git config core.pager || git -C ../other status -sb";
    assert_eq!(scene.sh(check).ok(), "fix\norigin\n## other");
}

#[test]
fn root_works_live_in_someone_elses_project() {
    let Some(scene) = Scene::as_root() else { return };
    scene.sh(&format!("git init -q; {SETTINGS}; chown -R 42421:42421 .")).ok();
    let script =
        "cat app/.env; echo x > .vscode/settings.json; git config branch.a.remote b; touch new";
    assert!(scene.run_with(&["--live"], script).ok().contains("septum-standin-"));
    assert_eq!(
        scene.sh("cat .vscode/settings.json; stat -c %u new .git/config").ok(),
        "{}\n42421\n42421"
    );
}
