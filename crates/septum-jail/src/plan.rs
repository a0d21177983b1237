//! What a box looks like, as plain data.
//!
//! Absolute paths are the host's. Relative paths lie in a private tmpfs, the staging area, whose
//! directory `root` becomes the box's `/`. No link is followed in any of them.

use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// Where the staging area is mounted while init builds the root.
pub const STAGING: &str = "/proc";

/// What a plan mounts beneath this staging path is in the box's namespace but out of its reach,
/// since the box's `/proc` is mounted over it.
pub const BACKSTAGE: &str = "root/proc";

/// Everything that init needs to build a box.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The size of the staging area, which also holds the box's temporary directories.
    pub tmpfs_bytes: u64,
    /// Executed in order.
    pub steps: Vec<Step>,
    /// `None` leaves Landlock out, which only tests do.
    pub landlock: Option<Landlock>,
    pub rlimits: Rlimits,
    /// Confines commands to this many processors, so that tools size their pools to fit.
    pub processors: Option<usize>,
}

/// One operation of set-up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    Make {
        #[serde(with = "os_path")]
        path: PathBuf,
        entry: Entry,
    },
    /// Gives an entry its final mode and time, once all that goes into it is there.
    Stamp {
        #[serde(with = "os_path")]
        path: PathBuf,
        mode: u32,
        mtime: Option<SystemTime>,
    },
    Mount {
        #[serde(with = "os_path")]
        at: PathBuf,
        mount: Mount,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    Dir {
        mode: u32,
    },
    File {
        bytes: Vec<u8>,
        mode: u32,
    },
    Link {
        target: Source,
    },
    /// Hides the name in the overlay layers below.
    Whiteout,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mount {
    Bind {
        source: Source,
        writable: bool,
    },
    /// A device node that is root's.
    Device {
        source: Source,
    },
    /// A host directory, read-only and without its sockets and FIFOs, under an optional layer of
    /// replacements. With `as_guest`, a root caller sees only what any user may read.
    View {
        source: Source,
        cover: Option<Source>,
        as_guest: bool,
    },
    /// A writable overlay. The first lower layer is the topmost.
    Overlay {
        lowers: Vec<Source>,
        upper: Upper,
    },
    /// A host directory whose owner's files appear as root's. Only root can make one.
    Adopted {
        source: Source,
        uid: u32,
        gid: u32,
    },
    Proc,
    Devpts,
    /// The box's POSIX message queues. Landlock can allow them only by way of a mount.
    Queues,
}

/// A change to a box that is up. Absolute paths are the box's, and relative ones lie in
/// [`BACKSTAGE`]. One whose path has gone is skipped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Alteration {
    Bind {
        source: Source,
        at: Source,
        writable: bool,
    },
    Overlay {
        lower: Source,
        upper: Upper,
        at: Source,
    },
    /// Lets an overlay notice what has changed in its layers.
    Refresh {
        at: Source,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upper {
    pub dir: Source,
    pub work: Source,
}

/// A path that survives serialisation whatever its bytes are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source(#[serde(with = "os_path")] pub PathBuf);

/// A second wall behind the mounts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Landlock {
    /// In the box's paths.
    pub grants: Vec<Grant>,
    /// Leaves reading, truncating, creating and unlinking plain files to the mounts alone. Each
    /// check walks up the path, and together they take 4% of heavy file work.
    pub light: bool,
}

/// What Landlock allows beneath a path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub path: Source,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Read,
    /// Everything but connecting to sockets that the command did not make.
    Write,
    All,
}

/// Limits that the kernel keeps for each process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rlimits {
    pub processes: Option<u64>,
    pub open_files: Option<u64>,
    pub file_size: Option<u64>,
}

impl<P: Into<PathBuf>> From<P> for Source {
    fn from(path: P) -> Self {
        Self(path.into())
    }
}

mod os_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}
