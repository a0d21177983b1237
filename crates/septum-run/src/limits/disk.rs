//! How much a run has written. Counting is slow, so it waits until free space has fallen.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// An empty file still takes an inode and a name.
const SMALLEST_ENTRY: u64 = 512;

/// No run writes more bytes than this in a microsecond.
pub(super) const FASTEST: u64 = 8 << 10;

pub(crate) struct Disk {
    /// Each directory that the run writes beneath, with the space that was free there.
    roots: Vec<(PathBuf, u64)>,
    /// What was last changed before this is not the run's. It is by the clock that files get.
    started: (i64, i64),
    /// The last count, and how far free space had fallen by then.
    counted: (u64, u64),
    /// When the last count began, and how long it took.
    last: (Instant, Duration),
}

impl Disk {
    pub(crate) fn new(roots: impl IntoIterator<Item = PathBuf>) -> Self {
        let roots = roots.into_iter().filter_map(|root| Some((free_bytes(&root)?, root)));
        let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
        Self {
            roots: roots.map(|(free, root)| (root, free)).collect(),
            started: (now.tv_sec, now.tv_nsec),
            counted: (0, 0),
            last: (Instant::now(), Duration::ZERO),
        }
    }

    /// Whether the run's files take `room` or more. `unnamed` tells the size of those that are open
    /// but deleted. After the `last_look` there is no later one to leave the count to.
    pub(super) fn fills(
        &mut self,
        room: u64,
        last_look: bool,
        unnamed: impl FnOnce() -> u64,
    ) -> bool {
        let fallen =
            |(root, was): &(PathBuf, u64)| was.saturating_sub(free_bytes(root).unwrap_or(*was));
        let fallen: u64 = self.roots.iter().map(fallen).sum();
        let (counted, fallen_then) = self.counted;
        let estimate = counted + fallen.saturating_sub(fallen_then);
        let (left, since) = (room.saturating_sub(counted), self.last.0.elapsed());
        // Space that others free hides the run's writes, so a count is due now and then regardless.
        let to_fill = Duration::from_micros(left / FASTEST);
        let due = since >= to_fill && (last_look || since >= self.last.1 * 200);
        // The estimate is blurred by every other writer, so the count starts early.
        if estimate < counted + left / 2 && !due {
            return false;
        }
        let began = Instant::now();
        let (named, whole) = self.count();
        // Nothing can be hidden from the count behind a mode or in depth.
        let total = if whole { named + unnamed() } else { named.max(fallen) };
        self.counted = (total, fallen);
        self.last = (began, began.elapsed());
        total >= room
    }

    /// The bytes found, and whether every directory could be read.
    fn count(&self) -> (u64, bool) {
        let mut pending: Vec<PathBuf> = self.roots.iter().map(|(root, _)| root.clone()).collect();
        let (mut total, mut whole, mut linked) = (0, true, HashSet::new());
        while let Some(directory) = pending.pop() {
            let entries = match std::fs::read_dir(&directory) {
                Ok(entries) => entries,
                Err(error) => {
                    // An overlay's own work directory has mode 0, and is empty.
                    whole &=
                        error.kind() == std::io::ErrorKind::NotFound || self.is_work(&directory);
                    continue;
                }
            };
            for entry in entries.flatten() {
                let file = match entry.metadata() {
                    Ok(file) => file,
                    Err(error) => {
                        whole &= error.kind() == std::io::ErrorKind::NotFound;
                        continue;
                    }
                };
                if file.is_dir() && !self.is_evidence(&entry.path()) {
                    pending.push(entry.path());
                }
                let first = file.is_dir() || file.nlink() == 1 || linked.insert(file.ino());
                if first && (file.ctime(), file.ctime_nsec()) >= self.started {
                    total += (file.blocks() * 512).max(SMALLEST_ENTRY);
                }
            }
        }
        (total, whole)
    }

    fn is_evidence(&self, directory: &Path) -> bool {
        directory.ends_with(crate::record::DIRECTORY)
            && self.roots.first().is_some_and(|(run, _)| directory.parent() == Some(run))
    }

    fn is_work(&self, directory: &Path) -> bool {
        let above =
            |(root, _): &(PathBuf, u64)| directory.parent().and_then(Path::parent) == Some(root);
        directory.ends_with("work") && self.roots.first().is_some_and(above)
    }
}

pub(super) fn free_bytes(path: &Path) -> Option<u64> {
    rustix::fs::statvfs(path).ok().map(|space| space.f_bavail * space.f_frsize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn space_that_others_free_does_not_hide_a_runs_last_writes() {
        let (run, other) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&other, vec![1; 4 << 20]).unwrap();
        let mut disk = Disk::new([run.path().to_owned()]);
        drop(other);
        std::fs::write(run.path().join("written"), vec![1; 1 << 20]).unwrap();
        assert!(disk.fills(64 << 10, true, || 0));
    }
}
