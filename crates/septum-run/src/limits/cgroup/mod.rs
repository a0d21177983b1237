//! A run's cgroup: beneath the caller's own, or else in a systemd scope with the caller's caps.

mod files;
mod scope;
mod subtree;

use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use files::{PREFIX, is_ours, is_writable, lineage, membership, read, set};

use super::{Limit, Limits};
use crate::error::{At, Result};

/// The period of a CPU quota, in microseconds.
const PERIOD: f64 = 100_000.0;

#[derive(Debug)]
pub(crate) struct Cgroup {
    kind: Kind,
    memory: PathBuf,
    pids: PathBuf,
    cpu: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    V1,
    Delegated,
    Scope,
}

impl Cgroup {
    /// Chooses where the cgroup will be, or `None` where the caller may make none. A scope takes
    /// the box's `init` out of the caller's cgroup, so `limits` are then lowered to that one's.
    pub(crate) fn locate(run_id: &str, init: u32, limits: &mut Limits) -> Option<Self> {
        let (name, listing) = (format!("{PREFIX}{run_id}"), read("/proc/self", "cgroup"));
        if membership(&listing, "memory").is_some() {
            let v1 = |controller| {
                Some(membership(&listing, controller).filter(|own| is_writable(own))?.join(&name))
            };
            let cpu = limits.cpus.and_then(|_| v1("cpu"));
            return Some(Self { kind: Kind::V1, memory: v1("memory")?, pids: v1("pids")?, cpu });
        }
        let own = membership(&listing, "")?;
        let (kind, parent) = match subtree::delegated(&own) {
            Some(parent) => (Kind::Delegated, parent),
            None => {
                let scope = scope::start(&name, init)?;
                lineage(&own).for_each(|cgroup| inherit_caps(cgroup, limits));
                (Kind::Scope, Some(scope).filter(|scope| subtree::is_usable(scope))?)
            }
        };
        let path = parent.join(name);
        let cpu = (limits.cpus.is_some() && subtree::offers(&parent, "cpu")).then(|| path.clone());
        Some(Self { kind, memory: path.clone(), pids: path, cpu })
    }

    /// Its directories, for whoever cleans up should the supervisor die.
    pub(crate) fn directories(&self) -> Vec<PathBuf> {
        let mut directories = vec![self.memory.clone(), self.pids.clone()];
        directories.extend(self.cpu.clone());
        directories.dedup();
        directories
    }

    pub(crate) fn create(&self, limits: &Limits) -> Result<septum_jail::Cgroup> {
        let quota = limits.cpus.map(|cpus| (cpus * PERIOD).max(1000.0) as u64);
        let quota = self.cpu.as_ref().zip(quota);
        let joined = if self.kind == Kind::V1 {
            let mut tasks = Vec::new();
            for directory in self.directories() {
                fs::create_dir(&directory).at("create the cgroup", &directory)?;
                let file = fs::File::options().write(true).open(directory.join("tasks"));
                tasks.push(OwnedFd::from(file.at("open", &directory)?));
            }
            set(&self.memory, "memory.limit_in_bytes", limits.memory)?;
            set_if_offered(&self.memory, "memory.memsw.limit_in_bytes", limits.memory)?;
            quota.map_or(Ok(()), |(cpu, quota)| set(cpu, "cpu.cfs_quota_us", quota))?;
            septum_jail::Cgroup::V1(tasks)
        } else {
            let controllers = if quota.is_some() { "+memory +pids +cpu" } else { "+memory +pids" };
            subtree::add(&self.memory, controllers)?;
            set(&self.memory, "memory.max", limits.memory)?;
            set_if_offered(&self.memory, "memory.swap.max", 0)?;
            quota
                .map_or(Ok(()), |(cpu, quota)| set(cpu, "cpu.max", format!("{quota} {PERIOD}")))?;
            septum_jail::Cgroup::V2(fs::File::open(&self.memory).at("open", &self.memory)?.into())
        };
        // The shepherd comes on top. The kernel has no more than 2^22 ids.
        set(&self.pids, "pids.max", limits.pids.saturating_add(1).min(1 << 22))?;
        Ok(joined)
    }

    pub(crate) fn mechanism(&self) -> &'static str {
        match self.kind {
            Kind::V1 => "cgroup v1",
            Kind::Delegated => "cgroup v2 in a delegated subtree",
            Kind::Scope => "cgroup v2 in a systemd scope",
        }
    }

    pub(crate) fn limits_cpu(&self) -> bool {
        self.cpu.is_some()
    }

    /// The limit for which the kernel has killed a process or refused one.
    pub(crate) fn reached(&self, limits: &Limits) -> Option<Limit> {
        let counted = |directory: &Path, file: &str, key: &str| {
            read(directory, file)
                .lines()
                .any(|line| line.split_once(' ').is_some_and(|(k, count)| k == key && count != "0"))
        };
        let memory_events =
            if self.kind == Kind::V1 { "memory.oom_control" } else { "memory.events" };
        if counted(&self.memory, memory_events, "oom_kill") {
            return Some(Limit::Memory(limits.memory));
        }
        counted(&self.pids, "pids.events", "max").then_some(Limit::Pids(limits.pids))
    }

    /// Freezes or thaws. `None` where this cgroup cannot.
    pub(crate) fn freeze(&self, frozen: bool) -> Option<Result<()>> {
        let freeze = || {
            // The kernel keeps it so, for new processes too.
            if read(&self.memory, "cgroup.freeze").trim_end() == u8::from(frozen).to_string() {
                return Ok(());
            }
            set(&self.memory, "cgroup.freeze", u8::from(frozen))?;
            // One that is waiting for the supervisor freezes only on its way out of the kernel.
            let settled = || read(&self.memory, "cgroup.events").contains("frozen 1") == frozen;
            files::wait_for(Duration::from_secs(1), settled);
            Ok(())
        };
        (self.kind != Kind::V1).then(freeze)
    }

    /// Removes it, and leaves the caller's cgroup as it was.
    pub(crate) fn remove(&self) {
        // Systemd removes a scope, with all beneath it, when init has gone.
        if self.kind != Kind::Scope {
            Self::remove_abandoned(&self.directories());
        }
    }

    /// Removes what a dead supervisor left.
    pub(crate) fn remove_abandoned(directories: &[PathBuf]) {
        for directory in directories.iter().filter(|directory| is_ours(directory)) {
            let _ = files::while_busy(|| fs::remove_dir(directory));
            let _ = directory.parent().map(subtree::restore);
        }
    }
}

fn inherit_caps(cgroup: &Path, limits: &mut Limits) {
    // Each file reads `max` where there is no cap.
    let cap = |file| read(cgroup, file).trim_end().parse().unwrap_or(u64::MAX);
    limits.memory = limits.memory.min(cap("memory.max"));
    limits.pids = limits.pids.min(cap("pids.max"));
    let cpu: Vec<f64> = read(cgroup, "cpu.max").split_whitespace().flat_map(str::parse).collect();
    if let [quota, period] = cpu[..] {
        limits.cpus = Some(limits.cpus.unwrap_or(f64::MAX).min(quota / period));
    }
}

/// A kernel without swap accounting has no such file.
fn set_if_offered(directory: &Path, file: &str, value: u64) -> Result<()> {
    if directory.join(file).exists() { set(directory, file, value) } else { Ok(()) }
}
