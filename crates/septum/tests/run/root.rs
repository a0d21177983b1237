//! A caller who is root.

use septum_testkit::Scene;

#[test]
fn root_sees_no_more_of_the_system_than_a_guest() {
    let Some(scene) = Scene::as_root() else { return };
    // A canary in a private copy of /etc stands in for the real private files.
    let script = "mkdir ~/etc; cp /etc/passwd /etc/group ~/etc; echo canary > ~/etc/private; chmod 600 ~/etc/private
        echo control > ~/etc/public
        unshare -m sh -c 'mount --bind ~/etc /etc; septum run -- sh -c \"cat /etc/private /etc/public\"'";
    assert_eq!(scene.sh(script).out, "control\n");
    let writable = "find /proc/sys /proc/sysrq-trigger /sys /dev/kmsg -type f -writable 2>/dev/null | head -n1";
    assert_eq!(scene.run(writable).ok(), "");
}

#[test]
fn the_loaders_cache_can_be_replaced_in_a_writable_etc() {
    let Some(scene) = Scene::as_root() else { return };
    let script = "mkdir ~/etc; cp /etc/passwd /etc/group ~/etc; : > ~/etc/ld.so.cache
        unshare -m sh -c 'mount --bind ~/etc /etc
            septum run --write /etc -- sh -c \"echo new > /etc/x; mv /etc/x /etc/ld.so.cache\"'
        cat ~/etc/ld.so.cache";
    assert_eq!(scene.sh(script).ok(), "new");
}

#[test]
fn root_works_on_another_users_tree_and_leaves_it_theirs() {
    let Some(scene) = Scene::as_root() else { return };
    scene.sh("git init -q; mkdir dir; echo old > dir/file; git add .; git commit -qm first; chown -R 4321:4321 .; chmod 700 .").ok();
    scene.run("echo new >> dir/file; git mv dir moved; echo new > added; git add .; git commit -qm second").ok();
    assert_eq!(scene.read("moved/file").unwrap(), "old\nnew\n");
    assert_eq!(scene.sh("find . -printf '%U:%G\\n' | sort -u").ok(), "4321:4321");
}

#[test]
fn a_tree_of_mixed_owners_can_be_edited() {
    let Some(scene) = Scene::as_root() else { return };
    scene.sh("mkdir dir; echo old > dir/file; chown -R 4321:4322 dir").ok();
    scene.run("echo new >> dir/file; tar cf - --owner 77 dir | tar xf - -C /tmp").ok();
    assert_eq!(
        scene.sh("cat dir/file; stat -c %u:%g dir dir/file").ok(),
        "old\nnew\n4321:4322\n4321:4322"
    );
}

#[test]
fn what_root_moves_keeps_its_owner() {
    let Some(scene) = Scene::as_root() else { return };
    scene.sh("mkdir -p src/sub; echo a > src/sub/a; echo b > b; chown -R 4321:4322 src b").ok();
    scene.run("mv src lib; mv b c; touch own").ok();
    assert_eq!(
        scene.sh("stat -c %u lib lib/sub lib/sub/a c own | xargs").ok(),
        "4321 4321 4321 4321 0"
    );
}

#[test]
fn others_files_are_as_writable_as_outside_and_cost_the_run_no_disk() {
    if !septum_testkit::is_root() {
        return septum_testkit::skip("it needs root");
    }
    let scene = Scene::new();
    std::fs::create_dir(scene.project.join("volume")).unwrap();
    for name in ["volume/closed", "shared"] {
        std::fs::write(scene.project.join(name), vec![1; 30 << 20]).unwrap();
    }
    rustix::fs::chmod(scene.project.join("shared"), 0o666.into()).unwrap();
    let script = "sleep 1.5; (echo >> volume/closed) 2> /dev/null || touch refused; test -w shared";
    scene.run_with(&["--disk", "20MiB"], script).ok();
    assert!(scene.read("refused").is_some());
}

#[test]
fn a_project_in_opt_sees_installed_software_and_none_of_its_owners_other_work() {
    for (owner, caller) in [(0, 0), (4321, 0), (4321, 4321)] {
        let Some(scene) = Scene::as_root() else { return };
        scene.program("../opt/tool-1/bin/tool", "#!/bin/sh\necho ran");
        scene.write("../opt/vendor/data", "data\n");
        scene.write("../opt/other/.env", "A=canary");
        let ran = scene.sh(&format!(
            "chown -R {caller}:{caller} ~; cd ~/opt; mkdir app; ln -s tool-1 tool; ln -s vendor current
            chown -R {owner}:{owner} app other tool-1; chown -R 0:0 vendor
            unshare -m sh -ec 'mount --bind ~/opt /opt; cd /opt/app
                PATH=/opt/tool/bin:$PATH setpriv --reuid {caller} --regid {caller} --clear-groups \\
                septum run -- sh -ec \"tool; cat /opt/current/data; touch a; test ! -e /opt/other; ! mkdir ../b\"'
            test -e app/a"
        ));
        assert_eq!(ran.ok(), "ran\ndata", "{owner} {caller}");
    }
}
