//! A run's cgroup, always beneath the caller's own, so that the caller's limits still bind.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::{Limit, Limits, scope};
use crate::error::{At, Result};

const MOUNT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "septum-";
/// The period of a CPU quota, in microseconds.
const PERIOD: f64 = 100_000.0;

#[derive(Debug)]
pub(crate) struct Cgroup {
    kind: Kind,
    memory: PathBuf,
    pids: PathBuf,
    cpu: Option<PathBuf>,
}

#[derive(Debug, PartialEq)]
enum Kind {
    V1,
    /// `vacated` is the caller's cgroup, where the supervisor had to leave it for a child.
    V2 {
        vacated: Option<PathBuf>,
        scope: bool,
    },
}

impl Cgroup {
    /// Chooses where the cgroup will be, or `None` where the caller may make none.
    pub(crate) fn locate(run_id: &str, limits: &Limits) -> Option<Self> {
        let name = format!("{PREFIX}{run_id}");
        let own = memberships();
        let v1 = |wanted: &str| {
            let (controllers, path) =
                own.iter().find(|(list, _)| list.split(',').any(|c| c == wanted))?;
            writable(Path::new(MOUNT).join(controllers).join(path)).map(|own| own.join(&name))
        };
        if own.iter().any(|(controllers, _)| controllers.contains("memory")) {
            let cpu = limits.cpus.and_then(|_| v1("cpu"));
            return Some(Self { kind: Kind::V1, memory: v1("memory")?, pids: v1("pids")?, cpu });
        }
        // Nothing but the root may hold processes and share controllers with its children.
        let v2 = |scope: bool| {
            let own = writable(unified()?)?;
            let offers = |file: &str, controller: &str| {
                read(&own.join(file)).split_whitespace().any(|offered| offered == controller)
            };
            let both = |file| offers(file, "memory") && offers(file, "pids");
            let ready = both("cgroup.subtree_control");
            let usable = ready
                || (both("cgroup.controllers") && occupants(&own).iter().all(|&pid| is_ours(pid)));
            let listing = if ready { "cgroup.subtree_control" } else { "cgroup.controllers" };
            let (path, cpu) = (own.join(&name), limits.cpus.is_some() && offers(listing, "cpu"));
            let kind = Kind::V2 { vacated: (!ready).then_some(own), scope };
            usable.then(|| Self {
                kind,
                memory: path.clone(),
                cpu: cpu.then(|| path.clone()),
                pids: path,
            })
        };
        v2(false).or_else(|| {
            let family: Vec<u32> =
                occupants(&unified()?).into_iter().filter(|&pid| is_ours(pid)).collect();
            scope::enter(&name, &family).then(|| v2(true))?
        })
    }

    /// Its directories, for whoever cleans up should the supervisor die.
    pub(crate) fn directories(&self) -> Vec<PathBuf> {
        let mut directories = vec![self.memory.clone(), self.pids.clone()];
        directories.extend(self.cpu.clone().into_iter().chain(self.refuge()));
        directories.dedup();
        directories
    }

    pub(crate) fn create(&self, limits: &Limits) -> Result<septum_jail::Cgroup> {
        if let (Kind::V2 { vacated: Some(own), .. }, Some(refuge)) = (&self.kind, self.refuge()) {
            fs::create_dir(&refuge).at("create the cgroup", &refuge)?;
            occupants(own).into_iter().try_for_each(|pid| set(&refuge, "cgroup.procs", pid))?;
            set(own, "cgroup.subtree_control", self.controllers('+'))?;
        }
        let mut members = vec![&self.memory, &self.pids];
        members.extend(&self.cpu);
        members.dedup();
        for directory in &members {
            fs::create_dir(directory).at("create the cgroup", directory)?;
        }
        // The shepherd comes on top. The kernel has no more than 2^22 ids.
        set(&self.pids, "pids.max", limits.pids.saturating_add(1).min(1 << 22))?;
        let quota =
            self.cpu.as_ref().zip(limits.cpus.map(|cpus| (cpus * PERIOD).max(1000.0) as u64));
        let open = |path: &Path, write: bool| {
            fs::File::options()
                .read(!write)
                .write(write)
                .open(path)
                .map(OwnedFd::from)
                .at("open", path)
        };
        if self.kind == Kind::V1 {
            set(&self.memory, "memory.limit_in_bytes", limits.memory)?;
            set_if_offered(&self.memory, "memory.memsw.limit_in_bytes", limits.memory)?;
            quota.map_or(Ok(()), |(cpu, quota)| set(cpu, "cpu.cfs_quota_us", quota))?;
            let tasks = members.iter().map(|directory| open(&directory.join("tasks"), true));
            return Ok(septum_jail::Cgroup::V1(tasks.collect::<Result<_>>()?));
        }
        set(&self.memory, "memory.max", limits.memory)?;
        set_if_offered(&self.memory, "memory.swap.max", 0)?;
        quota.map_or(Ok(()), |(cpu, quota)| set(cpu, "cpu.max", format!("{quota} {PERIOD}")))?;
        Ok(septum_jail::Cgroup::V2(open(&self.memory, false)?))
    }

    pub(crate) fn mechanism(&self) -> &'static str {
        match self.kind {
            Kind::V1 => "cgroup v1",
            Kind::V2 { scope: false, .. } => "cgroup v2",
            Kind::V2 { scope: true, .. } => "cgroup v2 in a systemd scope",
        }
    }

    pub(crate) fn limits_cpu(&self) -> bool {
        self.cpu.is_some()
    }

    /// The limit for which the kernel has killed a process or refused one.
    pub(crate) fn reached(&self, limits: &Limits) -> Option<Limit> {
        let counted = |directory: &Path, file: &str, key: &str| {
            let events = read(&directory.join(file));
            events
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
            set(&self.memory, "cgroup.freeze", u8::from(frozen))?;
            // One that is waiting for the supervisor freezes on its way out of the kernel.
            let settled =
                || read(&self.memory.join("cgroup.events")).contains("frozen 1") == frozen;
            scope::wait_for(std::time::Duration::from_secs(1), settled);
            Ok(())
        };
        (self.kind != Kind::V1).then(freeze)
    }

    /// Removes it, and leaves the caller's cgroup as it was. Systemd removes a scope by itself.
    pub(crate) fn remove(&self) {
        if let Kind::V2 { vacated: Some(own), scope: false } = &self.kind {
            remove_directories(std::slice::from_ref(&self.memory));
            let _ = set(own, "cgroup.subtree_control", self.controllers('-'));
            for pid in self.refuge().iter().flat_map(|refuge| occupants(refuge)) {
                let _ = set(own, "cgroup.procs", pid);
            }
        }
        let in_scope = matches!(self.kind, Kind::V2 { scope: true, .. });
        remove_directories(&if in_scope { vec![self.memory.clone()] } else { self.directories() });
    }

    /// Removes what a dead supervisor left.
    pub(crate) fn remove_abandoned(directories: &[PathBuf]) {
        remove_directories(directories);
    }

    /// Where the supervisor lives while the caller's cgroup has to be empty.
    fn refuge(&self) -> Option<PathBuf> {
        matches!(self.kind, Kind::V2 { vacated: Some(_), .. })
            .then(|| self.memory.with_extension("supervisor"))
    }

    fn controllers(&self, sign: char) -> String {
        format!(
            "{sign}memory {sign}pids{}",
            if self.limits_cpu() { format!(" {sign}cpu") } else { String::new() }
        )
    }
}

fn remove_directories(directories: &[PathBuf]) {
    let is_ours = |path: &&PathBuf| {
        path.starts_with(MOUNT)
            && path.file_name().is_some_and(|n| n.to_string_lossy().starts_with(PREFIX))
    };
    for directory in directories.iter().filter(is_ours) {
        // A killed process leaves its cgroup a moment after its end is reported.
        let gone =
            || !fs::remove_dir(directory).is_err_and(|e| e.kind() == io::ErrorKind::ResourceBusy);
        scope::wait_for(std::time::Duration::from_secs(2), gone);
    }
}

/// This process's cgroups: the controllers of each hierarchy, and the path within it.
fn memberships() -> Vec<(String, String)> {
    let membership = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        Some((controllers.to_owned(), path.to_owned()))
    };
    read(Path::new("/proc/self/cgroup")).lines().filter_map(membership).collect()
}

fn unified() -> Option<PathBuf> {
    let (_, path) = memberships().into_iter().find(|(controllers, _)| controllers.is_empty())?;
    Some(Path::new(MOUNT).join(path))
}

fn occupants(cgroup: &Path) -> Vec<u32> {
    read(&cgroup.join("cgroup.procs")).lines().flat_map(str::parse).collect()
}

/// Whether `pid` is this process or one of its children, such as the box's init.
fn is_ours(pid: u32) -> bool {
    let me = std::process::id();
    pid == me || read(format!("/proc/{pid}/status").as_ref()).contains(&format!("\nPPid:\t{me}\n"))
}

fn writable(directory: PathBuf) -> Option<PathBuf> {
    rustix::fs::access(&directory, Access::WRITE_OK).ok().map(|()| directory)
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn set(directory: &Path, file: &str, value: impl ToString) -> Result<()> {
    use io::Write;
    let path = directory.join(file);
    let file = fs::File::options().write(true).open(&path);
    file.and_then(|mut file| file.write_all(value.to_string().as_bytes())).at("set", &path)
}

/// A kernel without swap accounting has no such file.
fn set_if_offered(directory: &Path, file: &str, value: u64) -> Result<()> {
    if directory.join(file).exists() { set(directory, file, value) } else { Ok(()) }
}
