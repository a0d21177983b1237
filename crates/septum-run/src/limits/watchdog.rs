//! Samples a box from outside: notices what the kernel has stopped, and stops what it has not.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use septum_jail::{Jail, Process};

use super::{Cgroup, Disk, Limit, Limits, Usage};

/// How much processor time a run may use in a burst before it is throttled.
const BURST: f64 = 0.05;

pub(crate) struct Watchdog {
    limits: Limits,
    disk: Disk,
    started: Instant,
    /// The last sample of processor time, and how far over its share the run was then.
    cpu: (Instant, f64, f64),
    /// When open files are next looked at, and the memory that they held last time.
    sweep: (Instant, u64),
}

pub(crate) enum Verdict {
    /// Look again after this long.
    Fine(Duration),
    /// The run is ahead of its share of the processors: freeze it for this long.
    Throttle(Duration),
    Reached(Limit),
}

impl Watchdog {
    /// The first look: a short command is over by then.
    pub(crate) const FIRST: Duration = Duration::from_millis(10);

    pub(crate) fn new(limits: Limits, disk: Disk) -> Self {
        let now = Instant::now();
        Self { limits, disk, started: now, cpu: (now, 0.0, 0.0), sweep: (now + Self::FIRST, 0) }
    }

    pub(crate) fn look(&mut self, jail: &Jail, cgroup: Option<&Cgroup>) -> Verdict {
        let (limits, began) = (self.limits, Instant::now());
        let left = limits.timeout.map(|timeout| timeout.saturating_sub(self.started.elapsed()));
        if let Some(timeout) = limits.timeout.filter(|_| left == Some(Duration::ZERO)) {
            return Verdict::Reached(Limit::Time(timeout));
        }
        let (processes, temporary) = (jail.processes().list(), temporary_bytes(jail));
        let usage = usage(jail, &processes, temporary);
        let unnamed = || open_files(jail, &processes).unnamed_bytes;
        if self.disk.fills(limits.disk.saturating_sub(temporary), false, unnamed) {
            return Verdict::Reached(Limit::Disk(limits.disk));
        }
        if let Some(limit) = cgroup.and_then(|cgroup| cgroup.reached(&limits)) {
            return Verdict::Reached(limit);
        }
        if began >= self.sweep.0 {
            let open = open_files(jail, &processes);
            self.sweep = (began + (began.elapsed() * 200).max(Self::FIRST * 5), open.memory_bytes);
            if open.most >= limits.open_files {
                return Verdict::Reached(Limit::OpenFiles(limits.open_files));
            }
        }
        let mut pause = Duration::from_millis(50);
        if cgroup.is_none() {
            // Resident sizes count shared pages many times over, so they only raise the question.
            let exact = |p: &Process| {
                jail.processes().proportional_bytes(p.pid).unwrap_or(p.resident_bytes)
            };
            let held = usage.memory_bytes + self.sweep.1;
            let exactly =
                || (processes.iter().map(exact).sum::<u64>() + temporary).max(self.sweep.1);
            if held > limits.memory && exactly() > limits.memory {
                return Verdict::Reached(Limit::Memory(limits.memory));
            }
            if usage.processes >= limits.pids {
                return Verdict::Reached(Limit::Pids(limits.pids));
            }
            // The nearer a limit, the sooner it can be reached: a process takes about 100 µs to
            // make, and a megabyte about 250 µs to fill.
            let memory = limits.memory.saturating_sub(held) / (4 << 10);
            pause =
                pause.min(Duration::from_micros(memory.min((limits.pids - usage.processes) * 100)));
        }
        pause = pause.min(Duration::from_micros(limits.disk / super::disk::FASTEST));
        let shared_by_kernel = cgroup.is_some_and(Cgroup::limits_cpu);
        if let Some(wait) = self.ahead_by(usage.cpu_seconds).filter(|_| !shared_by_kernel) {
            return Verdict::Throttle(wait);
        }
        let affordable = (began.elapsed() * 2).max(Duration::from_micros(500));
        Verdict::Fine(pause.max(affordable).min(left.unwrap_or(Duration::MAX)))
    }

    /// What only shows once the command has ended, before what it left behind is killed.
    pub(crate) fn last_look(
        &mut self,
        jail: &Jail,
        cgroup: Option<&Cgroup>,
        status: u8,
    ) -> Option<Limit> {
        let limits = self.limits;
        let file_too_large = i32::from(status) == 128 + rustix::process::Signal::XFSZ.as_raw();
        let full = file_too_large
            || self.disk.fills(limits.disk.saturating_sub(temporary_bytes(jail)), true, || 0);
        let crowded = || {
            // No run makes a process every microsecond, and looking takes time.
            if self.started.elapsed().as_micros() < limits.pids.into() {
                return None;
            }
            // The command itself, now gone, was one of them.
            let count = usage(jail, &jail.processes().list(), 0).processes;
            (count > 0 && count + 1 >= limits.pids).then_some(Limit::Pids(limits.pids))
        };
        let counted = || cgroup.map_or_else(crowded, |cgroup| cgroup.reached(&limits));
        full.then_some(Limit::Disk(limits.disk)).or_else(counted)
    }

    pub(crate) fn usage(jail: &Jail, limits: &Limits) -> Usage {
        let (memory_limit, cpu_limit, process_limit) =
            (Some(limits.memory), limits.cpus, Some(limits.pids));
        Usage {
            memory_limit,
            cpu_limit,
            process_limit,
            ..usage(jail, &jail.processes().list(), temporary_bytes(jail))
        }
    }

    fn ahead_by(&mut self, cpu_seconds: f64) -> Option<Duration> {
        let (cpus, (then, used, debt)) = (self.limits.cpus?, self.cpu);
        // A sample can miss a process that is just being reaped.
        let cpu_seconds = cpu_seconds.max(used);
        let debt = (debt + (cpu_seconds - used) - then.elapsed().as_secs_f64() * cpus).max(0.0);
        self.cpu = (Instant::now(), cpu_seconds, debt);
        (debt > BURST * cpus).then(|| Duration::from_secs_f64((debt / cpus).min(0.5)))
    }
}

fn usage(jail: &Jail, processes: &[Process], temporary: u64) -> Usage {
    // Init's children are the shepherds, which are not the workload's.
    let workload = || processes.iter().filter(|process| process.parent != 1);
    Usage {
        memory_bytes: workload().map(|process| process.resident_bytes).sum::<u64>() + temporary,
        cpu_seconds: processes.iter().chain(&jail.processes().init()).map(|p| p.cpu).sum(),
        processes: workload().map(|process| process.threads).sum(),
        ..Usage::default()
    }
}

/// The box's `/tmp` and its like share one tmpfs with its root.
fn temporary_bytes(jail: &Jail) -> u64 {
    rustix::fs::fstatvfs(jail.root())
        .map_or(0, |space| (space.f_blocks - space.f_bfree) * space.f_frsize)
}

#[derive(Default)]
struct OpenFiles {
    /// The most that any one process has.
    most: u64,
    /// In files that have no name: on disk, and in memory (`memfd_create`).
    unnamed_bytes: u64,
    memory_bytes: u64,
}

fn open_files(jail: &Jail, processes: &[Process]) -> OpenFiles {
    let memory = rustix::fs::memfd_create("probe", rustix::fs::MemfdFlags::CLOEXEC);
    let memory = memory.and_then(rustix::fs::fstat).map(|stat| stat.st_dev).ok();
    let temporary = rustix::fs::fstat(jail.root()).map(|stat| stat.st_dev).ok();
    let (mut found, mut seen) = (OpenFiles::default(), HashSet::new());
    for process in processes {
        let files = jail.processes().open_files(process.pid);
        found.most = found.most.max(files.len() as u64);
        for file in files.iter().filter(|f| f.st_nlink == 0 && seen.insert((f.st_dev, f.st_ino))) {
            match Some(file.st_dev) {
                device if device == memory => found.memory_bytes += file.st_blocks as u64 * 512,
                device if device == temporary => {}
                _ => found.unnamed_bytes += file.st_blocks as u64 * 512,
            }
        }
    }
    found
}
