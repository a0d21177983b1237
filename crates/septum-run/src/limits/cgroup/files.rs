//! Reading and writing the kernel's cgroup tree.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::Access;

use crate::error::{At, Result};

pub(super) const MOUNT: &str = "/sys/fs/cgroup";
/// Begins the name of every cgroup that Septum makes.
pub(super) const PREFIX: &str = "septum-";
/// A killed process leaves its cgroup a moment after its end is reported.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);

/// A process's directory in the v1 hierarchy that has `controller`. The empty name finds v2.
pub(super) fn membership(listing: &str, controller: &str) -> Option<PathBuf> {
    listing.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        // A cgroup outside the reader's namespace is given as `/../name`.
        let visible = !path.split('/').any(|part| part == "..");
        (visible && controllers.split(',').any(|name| name == controller))
            .then(|| Path::new(MOUNT).join(controllers).join(path).components().collect())
    })
}

/// The cgroup and each one above it.
pub(super) fn lineage(cgroup: &Path) -> impl Iterator<Item = &Path> {
    cgroup.ancestors().take_while(|path| path.starts_with(MOUNT))
}

pub(super) fn is_ours(path: &Path) -> bool {
    path.starts_with(MOUNT)
        && path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
}

pub(super) fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, Access::WRITE_OK).is_ok()
}

pub(super) fn read(directory: impl AsRef<Path>, file: &str) -> String {
    fs::read_to_string(directory.as_ref().join(file)).unwrap_or_default()
}

pub(super) fn write(directory: &Path, file: &str, value: impl ToString) -> io::Result<()> {
    let mut file = fs::File::options().write(true).open(directory.join(file))?;
    file.write_all(value.to_string().as_bytes())
}

pub(super) fn set(directory: &Path, file: &str, value: impl ToString) -> Result<()> {
    write(directory, file, value).at("set", &directory.join(file))
}

/// Repeats `attempt` for as long as the kernel says that the cgroup is busy, within reason.
pub(super) fn while_busy(mut attempt: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    let mut result = Ok(());
    wait_for(PATIENCE, || {
        result = attempt();
        !result.as_ref().is_err_and(is_busy)
    });
    result
}

pub(super) fn is_busy(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::ResourceBusy
}

pub(super) fn wait_for(patience: Duration, mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() && started.elapsed() < patience {
        std::thread::sleep(Duration::from_micros(100) + started.elapsed() / 8);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_process_in_each_hierarchy() {
        let listing =
            "3:cpu,cpuacct:/a:b\n2:cpuset:/\n1:pids:/../outside\n0::/user.slice/x.scope\n";
        let found = |controller| membership(listing, controller);
        assert_eq!(found("cpu"), Some("/sys/fs/cgroup/cpu,cpuacct/a:b".into()));
        assert_eq!(found(""), Some("/sys/fs/cgroup/user.slice/x.scope".into()));
        assert_eq!((found("pids"), found("memory")), (None, None));
    }
}
