//! The caller's umask, which is meant for the command and not for Septum's own state.

use std::io::Read;
use std::sync::OnceLock;

use rustix::fs::Mode;

static CALLERS: OnceLock<u32> = OnceLock::new();

/// Lets this process use what it creates, whatever the caller's umask. Call it before any thread starts.
pub fn set_umask_aside() {
    let callers = rustix::process::umask(Mode::from(0o022));
    if callers != Mode::from(0o022) {
        rustix::process::umask(callers - Mode::RWXU);
    }
    CALLERS.get_or_init(|| callers.bits());
}

pub(crate) fn umask() -> u32 {
    CALLERS.get().copied().unwrap_or_else(current)
}

/// Read from `/proc`: the system call can only tell by changing it, under other threads' feet.
fn current() -> u32 {
    let mut head = [0; 256];
    let _ = std::fs::File::open("/proc/self/status").and_then(|mut file| file.read(&mut head));
    let status = String::from_utf8_lossy(&head);
    let mask = status.lines().find_map(|line| line.strip_prefix("Umask:\t"));
    mask.and_then(|mask| u32::from_str_radix(mask, 8).ok()).unwrap_or(0o077)
}
