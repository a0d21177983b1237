//! The directory index, which lets a repeat survey stat each directory instead of listing it.
//!
//! It holds names only. What a file contains, and whether git tracks it, is looked up every time.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::Statx;
use serde::{Deserialize, Serialize};

use super::scan::Dir;
use super::{SurveyOptions, state_file};
use crate::state::written_beside;

/// Changes with the layout, and with the rules on which names are noted.
const FORMAT: &str = concat!("septum survey 6  ", env!("CARGO_PKG_VERSION"));

/// File systems on which every change to a directory moves its ctime, by this machine's clock:
/// ext, XFS, Btrfs, tmpfs, F2FS, ZFS, overlay, bcachefs.
const RELIABLE: [u32; 8] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0x0102_1994,
    0xf2f5_2010,
    0x2fc1_2fc1,
    0x794c_7630,
    0xca45_1a4e,
];

pub(super) struct Cache {
    path: PathBuf,
    /// All that the notes depend on besides the tree.
    header: Vec<u8>,
}

impl Cache {
    pub fn new(root: &Path, options: &SurveyOptions) -> Self {
        let hide: Vec<_> = options.hide.0.iter().map(ToString::to_string).collect();
        let header = format!("{FORMAT} {:?} {hide:?}\n", options.owner).into_bytes();
        Self { path: state_file(options.state_dir, root, "index"), header }
    }

    /// An index that is missing, damaged or made for other options is an empty one.
    pub fn load(&self) -> Dir {
        let bytes = std::fs::read(&self.path).unwrap_or_default();
        let stored = bytes.strip_prefix(&*self.header).and_then(<[u8]>::split_last_chunk);
        let whole = stored.filter(|(body, sum)| crc32fast::hash(body).to_le_bytes() == **sum);
        whole.and_then(|(body, _)| postcard::from_bytes(body).ok()).unwrap_or_default()
    }

    /// A failure only makes the next survey slower.
    pub fn save(&self, root: &Dir) {
        if let Ok(body) = postcard::to_stdvec(root)
            && let Ok(file) = written_beside(
                &self.path,
                &[&*self.header, &body, &crc32fast::hash(&body).to_le_bytes()].concat(),
            )
        {
            drop(file.persist(&self.path));
        }
    }
}

/// One state of one directory. No unprivileged process can set a ctime.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    device: (u32, u32),
    inode: u64,
    changed: (i64, u32),
}

impl Stamp {
    pub fn of(stat: &Statx) -> Self {
        let changed = (stat.stx_ctime.tv_sec, stat.stx_ctime.tv_nsec);
        Self { device: (stat.stx_dev_major, stat.stx_dev_minor), inode: stat.stx_ino, changed }
    }

    /// Whether every change after `started` is sure to give another stamp. One within the same tick of
    /// the file system's clock would not.
    pub fn is_settled(&self, started: SystemTime, file_system: u32) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let tick = Duration::from_millis(if nanoseconds == 0 { 2000 } else { 25 });
        let changed = Duration::new(seconds.max(0).unsigned_abs(), nanoseconds);
        RELIABLE.contains(&file_system)
            && started.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|now| changed + tick < now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_in_an_earlier_tick_is_settled() {
        let settled = |changed, file_system| {
            let now = SystemTime::UNIX_EPOCH + Duration::from_millis(100_500);
            Stamp { device: (0, 0), inode: 1, changed }.is_settled(now, file_system)
        };
        assert!(settled((100, 400_000_000), RELIABLE[0]));
        assert!(!settled((100, 490_000_000), RELIABLE[0]));
        assert!(!settled((100, 0), RELIABLE[0]), "a file system that counts in seconds");
        assert!(!settled((200, 1), RELIABLE[0]), "the clock was set back");
        assert!(!settled((1, 1), 0x6969), "NFS");
    }
}
