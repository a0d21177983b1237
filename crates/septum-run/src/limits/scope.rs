//! Asking systemd for a delegated cgroup, which a login over SSH gets in no other way.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Never from `PATH`, which may lead into the project.
const BUSCTL: [&str; 3] = ["/usr/bin/busctl", "/bin/busctl", "/run/current-system/sw/bin/busctl"];

/// Moves the processes into a new scope, and says whether that worked.
pub(super) fn enter(name: &str, pids: &[u32]) -> bool {
    let busctl = BUSCTL.iter().find(|path| Path::new(path).exists());
    let Some(busctl) = busctl.filter(|_| Path::new("/run/systemd/system").is_dir()) else {
        return false;
    };
    let (unit, uid) = (format!("{name}.scope"), rustix::process::geteuid());
    let started = Command::new(busctl)
        .env_clear()
        .env("XDG_RUNTIME_DIR", format!("/run/user/{}", uid.as_raw()))
        .args([if uid.is_root() { "--system" } else { "--user" }, "--timeout=5", "call"])
        .args(["org.freedesktop.systemd1", "/org/freedesktop/systemd1"])
        .args(["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"])
        .args([&unit, "fail", "3", "Delegate", "b", "true"])
        .args(["CollectMode", "s", "inactive-or-failed", "PIDs", "au", &pids.len().to_string()])
        .args(pids.iter().map(u32::to_string))
        .arg("0")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
    // The call only queues the move.
    let moved = |pid: &u32| {
        let cgroups = std::fs::read_to_string(format!("/proc/{pid}/cgroup"));
        cgroups.is_ok_and(|cgroups| cgroups.contains(&unit))
    };
    started.is_ok_and(|status| status.success())
        && wait_for(Duration::from_secs(5), || pids.iter().all(moved))
}

/// Polls until `done`, and says whether that came in time.
pub(super) fn wait_for(patience: Duration, mut done: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !done() {
        if started.elapsed() > patience {
            return false;
        }
        std::thread::sleep(Duration::from_micros(100) + started.elapsed() / 8);
    }
    true
}
