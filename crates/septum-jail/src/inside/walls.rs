//! The restrictions that each shepherd takes on, and its command inherits.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr,
};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, CpuSet};

use super::network::unshare;
use crate::error::{During, checked};
use crate::{Access, Error, Grant, Identity, Landlock, Plan, Result, Rlimits, seccomp};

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
    /// Shepherds share it with init, so they get the rules that are added after their birth.
    ruleset: Option<OwnedFd>,
    filter: seccomp::Program,
    rlimits: Rlimits,
    processors: CpuSet,
}

/// Landlock's rules, which can be made only once the root is built.
pub(super) struct Rules<'a>(RulesetCreated, &'a Landlock);

impl Walls {
    /// The part that is the same for every plan.
    pub(super) fn new(identity: Identity, processors: CpuSet) -> Result<Self> {
        empty_bounding_set().during("drop capabilities")?;
        Ok(Self {
            cgroup_tasks: Vec::new(),
            ruleset: None,
            filter: seccomp::Program::new(identity.uid == 0),
            rlimits: Rlimits::default(),
            processors,
        })
    }

    /// The rest. Until its rules are added, Landlock would allow nothing.
    pub(super) fn fit<'a>(
        &mut self,
        plan: &'a Plan,
        cgroup_tasks: Vec<OwnedFd>,
    ) -> Result<Option<Rules<'a>>> {
        let (rules, ruleset) = plan.landlock.as_ref().map(Rules::new).transpose()?.unzip();
        self.processors =
            plan.processors.map_or(self.processors, |count| choose(&self.processors, count));
        (self.cgroup_tasks, self.ruleset, self.rlimits) =
            (cgroup_tasks, ruleset, plan.rlimits.clone());
        Ok(rules)
    }

    /// The descriptors that [`Self::raise`] needs.
    pub(super) fn cgroup_tasks(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.cgroup_tasks.iter().map(AsFd::as_fd)
    }

    /// The descriptor that [`Self::close`] needs.
    pub(super) fn ruleset(&self) -> Option<BorrowedFd<'_>> {
        self.ruleset.as_ref().map(AsFd::as_fd)
    }

    /// The restrictions that have to wait until the root is built.
    pub(super) fn close(&self) -> Result<()> {
        rustix::thread::sched_setaffinity(None, &self.processors).during("choose processors")?;
        let Some(ruleset) = &self.ruleset else { return Ok(()) };
        // SAFETY: the call takes a descriptor and flags.
        checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
            .map(drop)
            .during("enforce the Landlock rules")
    }

    /// Takes on all other restrictions, and returns the seccomp listener.
    pub(super) fn raise(&self) -> Result<OwnedFd> {
        for tasks in &self.cgroup_tasks {
            rustix::io::write(tasks, b"0").during("join the run's cgroup")?;
        }
        unshare(libc::CLONE_NEWCGROUP).during("create the cgroup namespace")?;
        self.set_rlimits().during("set resource limits")?;

        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        rustix::thread::set_capabilities(None, sets).during("drop capabilities")?;
        rustix::thread::set_no_new_privs(true).during("set no_new_privs")?;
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

impl<'a> Rules<'a> {
    const STEP: &'static str = "set up Landlock";

    /// Also gives a descriptor of the ruleset.
    fn new(plan: &'a Landlock) -> Result<(Self, OwnedFd)> {
        let missing = || {
            Error::new(Self::STEP, "this kernel does not offer it, or only its first version")
                .remedy(
                    "Septum needs Linux 5.19 or later, with `landlock` in the `lsm=` boot parameter.",
                )
        };
        if landlock_abi() < OLDEST_LANDLOCK {
            return Err(missing());
        }
        let ruleset =
            Ruleset::default().handle_access(checked_rights(plan)).and_then(Ruleset::create);
        let ruleset = ruleset.map_err(|error| Error::new(Self::STEP, error))?;
        let shared: Option<OwnedFd> = ruleset.try_clone().during(Self::STEP)?.into();
        Ok((Self(ruleset, plan), shared.ok_or_else(missing)?))
    }

    pub(super) fn add(self, root: &OwnedFd) -> Result<()> {
        let Self(mut ruleset, plan) = self;
        let all = checked_rights(plan);
        for Grant { path, access } in &plan.grants {
            let access = match access {
                Access::Read => all & (AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir),
                Access::Write => all & !AccessFs::ResolveUnix,
                Access::All => all,
            };
            let beneath = openat2(
                root,
                &path.0,
                OFlags::PATH | OFlags::CLOEXEC,
                Mode::empty(),
                ResolveFlags::IN_ROOT,
            )
            .during(format_args!("set up Landlock for {}", path.0.display()))?;
            let added = ruleset.add_rule(PathBeneath::new(beneath, access));
            ruleset = added.map_err(|error| Error::new(Self::STEP, error))?;
        }
        Ok(())
    }
}

fn checked_rights(plan: &Landlock) -> BitFlags<AccessFs> {
    let all = AccessFs::from_all(ABI::V9);
    let frequent =
        AccessFs::ReadFile | AccessFs::Truncate | AccessFs::MakeReg | AccessFs::RemoveFile;
    if plan.light { all & !frequent } else { all }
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
