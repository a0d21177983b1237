//! What a run may use, and the means that hold it to that from outside the box.

mod cgroup;
mod disk;
mod watchdog;

use std::fmt;
use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

pub(crate) use cgroup::Cgroup;
pub(crate) use disk::Disk;
use septum_jail::Rlimits;
use septum_policy::{Cpus, Policy, Size, Span};
use serde::{Deserialize, Serialize};
pub(crate) use watchdog::{Verdict, Watchdog};

/// The limits in force.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Limits {
    pub memory: u64,
    /// Only where it is fewer than the host offers.
    pub cpus: Option<f64>,
    pub pids: u64,
    pub open_files: u64,
    pub disk: u64,
    pub timeout: Option<Duration>,
}

/// A limit that a run has reached.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Limit {
    Memory(u64),
    Pids(u64),
    OpenFiles(u64),
    Disk(u64),
    Time(Duration),
}

/// What a run is using.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub memory_bytes: u64,
    pub cpu_seconds: f64,
    /// Threads count too.
    pub processes: u64,
    pub memory_limit: Option<u64>,
    pub cpu_limit: Option<f64>,
    pub process_limit: Option<u64>,
}

impl Limits {
    /// The defaults leave the rest of the machine a share of its memory, disk and process table.
    pub(crate) fn new(policy: &Policy, state: &Path) -> Self {
        let system = rustix::system::sysinfo();
        let memory = system.totalram * u64::from(system.mem_unit) / 4 * 3;
        let disk = disk::free_bytes(state).map_or(u64::MAX / 2, |free| free / 5 * 4);
        let cores = rustix::thread::sched_getaffinity(None).map_or(1, |cores| cores.count());
        let limits = policy.limits_over(septum_policy::Limits {
            memory: Some(Size(memory)),
            cpus: Some(Cpus(cores.into())),
            pids: NonZeroU64::new(u64::from(cores.max(16)) * 256),
            open_files: NonZeroU64::new(1 << 19),
            disk: Some(Size(disk)),
            timeout: None,
        });
        let count = |limit: Option<NonZeroU64>| limit.map_or(u64::MAX / 2, NonZeroU64::get);
        Self {
            memory: limits.memory.map_or(memory, |size| size.0),
            cpus: limits.cpus.map(|cpus| cpus.0).filter(|&cpus| cpus < cores.into()),
            pids: count(limits.pids),
            open_files: count(limits.open_files),
            disk: limits.disk.map_or(disk, |size| size.0),
            timeout: limits.timeout.map(|span| span.0),
        }
    }

    pub(crate) fn rlimits(&self, cgroup: Option<&Cgroup>) -> Rlimits {
        Rlimits {
            // Init and a shepherd come on top. With a cgroup this would hide the hit from it.
            processes: cgroup.is_none().then_some(self.pids.saturating_add(2)),
            open_files: Some(self.open_files),
            // One `fallocate` is quicker than any watchdog.
            file_size: Some(self.disk),
        }
    }
}

impl Limit {
    /// Its key under `[limits]`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Memory(_) => "memory",
            Self::Pids(_) => "pids",
            Self::OpenFiles(_) => "open_files",
            Self::Disk(_) => "disk",
            Self::Time(_) => "timeout",
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Memory(bytes) => write!(f, "the memory limit of {}", Size(bytes)),
            Self::Pids(count) => write!(f, "the limit of {count} processes"),
            Self::OpenFiles(count) => write!(f, "the limit of {count} open files"),
            Self::Disk(bytes) => write!(f, "the disk limit of {}", Size(bytes)),
            Self::Time(time) => write!(f, "the time limit of {}", Span(time)),
        }?;
        write!(f, " (--{})", self.key().replace('_', "-"))
    }
}
