//! What one `stat` says about a directory entry.

use rustix::fs::{FileType, Stat, Timespec};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// Seconds and nanoseconds.
pub type Time = (i64, i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Row", into = "Row")]
pub struct Node {
    /// The file type and the permissions.
    pub mode: u32,
    /// For a device, its number.
    pub size: u64,
    pub mtime: Time,
    pub ctime: Time,
    pub inode: u64,
    pub links: u64,
    pub owner: (u32, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Dir,
    Link,
    /// An overlay's mark for a deleted entry.
    Whiteout,
    /// A FIFO, a socket or a device.
    Special,
}

impl Node {
    pub fn kind(&self) -> Kind {
        match FileType::from_raw_mode(self.mode) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Dir,
            FileType::Symlink => Kind::Link,
            FileType::CharacterDevice if self.size == 0 => Kind::Whiteout,
            _ => Kind::Special,
        }
    }

    pub fn is_dir(&self) -> bool {
        self.kind() == Kind::Dir
    }

    pub fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }

    /// Whether both look like the same version of an entry, which may have been moved or copied
    /// in between. A directory is only its mode: its entries are nodes of their own.
    pub fn same(&self, other: &Self) -> bool {
        self.mode == other.mode
            && (self.is_dir() || (self.size, self.mtime) == (other.size, other.mtime))
    }

    /// Whether anything at all happened to the entry after `time`.
    pub fn touched_since(&self, time: Time) -> bool {
        // Some filesystems keep whole seconds.
        self.ctime > time || self.ctime == (time.0, 0)
    }
}

pub fn now() -> Time {
    let Timespec { tv_sec, tv_nsec } = clock_gettime(ClockId::Realtime);
    (tv_sec, tv_nsec)
}

impl From<Stat> for Node {
    // The widths of these fields differ between architectures.
    #[allow(clippy::unnecessary_cast)]
    fn from(stat: Stat) -> Self {
        let device = matches!(
            FileType::from_raw_mode(stat.st_mode),
            FileType::CharacterDevice | FileType::BlockDevice
        );
        Self {
            mode: stat.st_mode,
            size: if device { stat.st_rdev as u64 } else { stat.st_size as u64 },
            mtime: (stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            ctime: (stat.st_ctime as i64, stat.st_ctime_nsec as i64),
            inode: stat.st_ino as u64,
            links: stat.st_nlink as u64,
            owner: (stat.st_uid, stat.st_gid),
        }
    }
}

/// The stored form. A ledger has two nodes for each changed file, so it leaves out field names.
type Row = (u32, u64, Time, Time, u64, u64, (u32, u32));

impl From<Row> for Node {
    fn from((mode, size, mtime, ctime, inode, links, owner): Row) -> Self {
        Self { mode, size, mtime, ctime, inode, links, owner }
    }
}

impl From<Node> for Row {
    fn from(node: Node) -> Self {
        (node.mode, node.size, node.mtime, node.ctime, node.inode, node.links, node.owner)
    }
}
