//! Apply and undo, killed or out of disk at each system call that changes anything. Needs `strace`.

use septum_testkit::{Ran, Scene};

use crate::tree::Tree;

const START: &str = "mkdir -p gone/deep shut swap; for f in edit kept gone/deep/x shut/y swap/z was-file; do echo old > $f; done; \
    chmod 555 shut";
const CHANGE: &str = "echo new > edit; rm -r gone swap was-file; echo new > swap; mkdir -p was-file fresh/deep; \
    echo new > fresh/deep/x; ln -s edit link; chmod 755 shut; echo new > shut/y; chmod 500 shut";
/// A question mark lets `strace` skip a call that this architecture lacks.
const CHANGING: &str = "renameat2 ?renameat ?rename mkdirat ?mkdir unlinkat ?chmod fchmodat utimensat lremovexattr \
    symlinkat fdatasync write copy_file_range";

/// A run whose changes are held, with the tree before and after them.
struct Bench {
    scene: Scene,
    /// The state directory.
    state: String,
    _elsewhere: Option<tempfile::TempDir>,
}

impl Bench {
    fn new(other_filesystem: bool) -> Option<Self> {
        let scene = Scene::new();
        if !scene.can_trace() {
            return None;
        }
        let elsewhere = other_filesystem.then(|| tempfile::tempdir_in("/dev/shm").unwrap());
        let state = elsewhere.as_ref().map_or(scene.state.clone(), |dir| dir.path().join("state"));
        let open = std::os::unix::fs::PermissionsExt::from_mode(0o777);
        elsewhere.as_ref().map(|dir| std::fs::set_permissions(dir, open)).transpose().unwrap();
        scene.sh(START).ok();
        Some(Self { scene, state: state.to_str().unwrap().into(), _elsewhere: elsewhere })
    }

    fn sh(&self, script: &str) -> Ran {
        self.scene.sh(&format!("export SEPTUM_HOME={}; {script}", self.state))
    }

    fn tree(&self) -> Tree {
        Tree::of(&self.scene.project)
    }

    /// Runs `command` with `fault` at the first such call, then the second, until it meets none.
    /// `check` is told which. Returns how many faults there were.
    fn each_fault(&self, calls: &str, fault: &str, command: &str, check: &dyn Fn(&str)) -> usize {
        let faults_at = |call: &str| {
            let is_hit = |number: &usize| {
                let inject =
                    format!("-e inject={call}:{}", fault.replace('#', &number.to_string()));
                self.sh(&format!("strace -o ../trace -e trace={call} {inject} {command}"));
                let trace = self.scene.read("../trace").unwrap();
                self.sh("septum diff --stat").ok();
                check(&format!("after `{command}` with {inject}"));
                trace.contains("INJECTED") || trace.contains("killed by SIGKILL")
            };
            (1..).take_while(is_hit).count()
        };
        calls.split_whitespace().map(faults_at).sum()
    }

    fn apply_and_undo(&self, calls: &str, fault: &str, at_least: usize) {
        let old = self.tree();
        self.sh(&format!("septum run --hold -- bash -ec '{CHANGE}'; septum apply")).ok();
        let new = self.tree();
        assert_ne!(old, new);
        for (command, from, to) in [("septum undo", &new, &old), ("septum apply", &old, &new)] {
            let faults = self.each_fault(calls, fault, command, &|when| {
                if self.tree() == *to {
                    self.sh("septum undo").ok();
                }
                self.tree().assert_is(from, when);
            });
            assert!(faults >= at_least, "only {faults} faults in `{command}`");
            self.sh(command).ok();
            self.tree().assert_is(to, command);
        }
    }
}

#[test]
fn a_killed_apply_or_undo_leaves_the_tree_wholly_old_or_new() {
    Bench::new(false).inspect(|bench| bench.apply_and_undo(CHANGING, "signal=KILL:when=#", 25));
}

#[test]
fn so_it_does_with_the_state_on_another_filesystem() {
    Bench::new(true).inspect(|bench| bench.apply_and_undo(CHANGING, "signal=KILL:when=#", 50));
}

#[test]
fn so_does_a_disk_that_fills_up() {
    for other_filesystem in [false, true] {
        let Some(bench) = Bench::new(other_filesystem) else { return };
        bench.apply_and_undo(
            "renameat2 mkdirat write copy_file_range fdatasync",
            "error=ENOSPC:when=#+",
            15,
        );
    }
}

#[test]
fn a_supervisor_killed_at_the_gate_loses_no_change() {
    let Some(bench) = Bench::new(false) else { return };
    let (run, old) = (format!("septum run -- bash -ec '{CHANGE}'"), bench.tree());
    bench.sh(&run).ok();
    let new = bench.tree().timeless();
    bench.sh("septum undo").ok();
    let faults =
        bench.each_fault("renameat2 lremovexattr fdatasync", "signal=KILL:when=#", &run, &|when| {
            if bench.tree() == old {
                bench.sh("septum apply").ok();
            }
            bench.tree().timeless().assert_is(&new, when);
            bench.sh("septum undo").ok();
            bench.tree().assert_is(&old, when);
        });
    assert!(faults >= 15, "only {faults} faults");
}

#[test]
fn an_edit_made_between_a_crash_and_its_recovery_survives() {
    let Some(bench) = Bench::new(false) else { return };
    bench.sh("septum run --hold -- bash -ec 'echo new | tee edit > kept'").ok();
    bench
        .sh("strace -o /dev/null -e inject=renameat2:signal=KILL:when=3 septum apply || true")
        .ok();
    assert_eq!(
        bench.sh("cat edit kept; echo mine > edit; septum diff > /dev/null; cat edit kept").ok(),
        "new\nold\nmine\nold"
    );
    assert_eq!(bench.sh("septum undo --force; cat edit; septum undo; cat edit").ok(), "old\nmine");
}
