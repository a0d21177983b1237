//! The restrictions that each shepherd takes on, and its command inherits.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use landlock::{
    ABI, Access as _, AccessFs, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, CpuSet};

use super::network::unshare;
use crate::error::{During, checked};
use crate::{Access, Error, Grant, Identity, Plan, Result, Rlimits, seccomp};

/// Before ABI 2, any ruleset forbids renames between directories.
const OLDEST_LANDLOCK: u32 = 2;

/// The version of Landlock that this kernel offers, or 0.
pub fn landlock_abi() -> u32 {
    const VERSION: u32 = 1;
    // SAFETY: asking for the version takes a null pointer and a size of 0.
    let abi = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) };
    abi.try_into().unwrap_or(0)
}

/// Prepared once by init.
pub(super) struct Walls {
    cgroup_tasks: Vec<OwnedFd>,
    ruleset: Option<OwnedFd>,
    filter: seccomp::Program,
    rlimits: Rlimits,
    processors: CpuSet,
}

impl Walls {
    /// The part that is the same for every plan.
    pub(super) fn new(identity: Identity, processors: CpuSet) -> Result<Self> {
        empty_bounding_set().during("drop capabilities")?;
        let filter = seccomp::Program::new(identity.uid == 0);
        Ok(Self {
            cgroup_tasks: Vec::new(),
            ruleset: None,
            filter,
            rlimits: Rlimits::default(),
            processors,
        })
    }

    /// The rest, from within the new root.
    pub(super) fn fit(&mut self, plan: &Plan, cgroup_tasks: Vec<OwnedFd>) -> Result<()> {
        self.ruleset = plan.landlock.as_deref().map(ruleset).transpose()?;
        self.processors =
            plan.processors.map_or(self.processors, |count| choose(&self.processors, count));
        (self.cgroup_tasks, self.rlimits) = (cgroup_tasks, plan.rlimits.clone());
        Ok(())
    }

    /// The descriptors that [`Self::raise`] needs.
    pub(super) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.cgroup_tasks.iter().chain(&self.ruleset).map(AsFd::as_fd)
    }

    /// Confines this process for good, and returns its seccomp listener.
    pub(super) fn raise(&self) -> Result<OwnedFd> {
        for tasks in &self.cgroup_tasks {
            rustix::io::write(tasks, b"0").during("join the run's cgroup")?;
        }
        unshare(libc::CLONE_NEWCGROUP).during("create the cgroup namespace")?;
        rustix::thread::sched_setaffinity(None, &self.processors).during("choose processors")?;
        self.set_rlimits().during("set resource limits")?;

        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        rustix::thread::set_capabilities(None, sets).during("drop capabilities")?;
        rustix::thread::set_no_new_privs(true).during("set no_new_privs")?;
        if let Some(ruleset) = &self.ruleset {
            // SAFETY: the call takes a descriptor and flags.
            checked(unsafe {
                libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0)
            })
            .during("enforce the Landlock rules")?;
        }
        self.filter.load().during("load the seccomp filter").map_err(|error| {
            let remedy = match error.is(libc::EBUSY) {
                true => {
                    "Something else already supervises this process's system calls. On WSL2, \
                         turn mirrored networking off."
                }
                false => "Septum needs Linux 5.19 or later, with seccomp.",
            };
            error.remedy(remedy)
        })
    }

    fn set_rlimits(&self) -> io::Result<()> {
        let Rlimits { processes, open_files, file_size } = self.rlimits;
        // A core limit of 1 also stops dumps from being piped to the host's handler.
        let limits = [
            (Resource::Core, Some(1)),
            (Resource::Nproc, processes),
            (Resource::Nofile, open_files),
            (Resource::Fsize, file_size),
        ];
        for (resource, limit) in limits {
            let Some(limit) = limit else { continue };
            let lower = |now: Option<u64>| Some(now.map_or(limit, |now| now.min(limit)));
            let Rlimit { current, maximum } = getrlimit(resource);
            setrlimit(resource, Rlimit { current: lower(current), maximum: lower(maximum) })?;
        }
        Ok(())
    }
}

fn ruleset(grants: &[Grant]) -> Result<OwnedFd> {
    let step = "set up Landlock";
    let missing = || {
        Error::new(step, "this kernel does not offer it, or only its first version").remedy(
            "Septum needs Linux 5.19 or later, with `landlock` in the `lsm=` boot parameter.",
        )
    };
    if landlock_abi() < OLDEST_LANDLOCK {
        return Err(missing());
    }
    let build = || -> Result<Option<OwnedFd>, Box<dyn std::error::Error>> {
        // Each check walks up the path, and file work asks for these four all the time. The mounts
        // decide them already: all that the box shows may be read, all without a grant to write is
        // read-only, and no descriptor leads outside.
        let left_to_mounts =
            AccessFs::ReadFile | AccessFs::Truncate | AccessFs::MakeReg | AccessFs::RemoveFile;
        let all = AccessFs::from_all(ABI::V9) & !left_to_mounts;
        let mut rules = Ruleset::default().handle_access(all)?.create()?;
        for Grant { path, access } in grants {
            let access = match access {
                Access::Read => AccessFs::Execute | AccessFs::ReadDir,
                Access::Write => all & !AccessFs::ResolveUnix,
                Access::All => all,
            };
            rules = rules.add_rule(PathBeneath::new(PathFd::new(&path.0)?, access))?;
        }
        Ok(rules.into())
    };
    build().map_err(|error| Error::new(step, error))?.ok_or_else(missing)
}

/// Init keeps the capabilities it has; no program executed later can gain any.
fn empty_bounding_set() -> io::Result<()> {
    for capability in 0..64 {
        let capability = CapabilitySet::from_bits_retain(1 << capability);
        match rustix::thread::remove_capability_from_bounding_set(capability) {
            Err(rustix::io::Errno::INVAL) => break,
            dropped => dropped?,
        }
    }
    Ok(())
}

/// `count` of the allowed processors, starting from the current one so that runs spread out.
fn choose(allowed: &CpuSet, count: usize) -> CpuSet {
    let first = rustix::thread::sched_getcpu();
    let mut chosen = CpuSet::new();
    let candidates = (first..CpuSet::MAX_CPU).chain(0..first).filter(|&cpu| allowed.is_set(cpu));
    candidates.take(count).for_each(|cpu| chosen.set(cpu));
    chosen
}
