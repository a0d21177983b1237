//! The box's PID 1: builds the root, then serves the supervisor until either of them ends.

use std::ffi::c_char;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::EventfdFlags;
use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::freezer::{Freezer, signal_all};
use super::network::Networks;
use super::root::{self, Builder};
use super::shepherd::GoAhead;
use super::walls::{Rules, Walls};
use super::{alter, shepherd};
use crate::channel::{Channel, Descriptors, readable};
use crate::error::{During, namespace_remedy};
use crate::protocol::{Order, Reply};
use crate::signals::Signals;
use crate::{Error, Identity, JobEvent, Mount, Plan, Processes, Result, Step, fork};

struct Init {
    networks: Networks,
    shepherds: Shepherds,
    processes: Processes,
    freezer: Freezer,
    backstage: Option<OwnedFd>,
}

/// What each shepherd is born with.
struct Shepherds {
    walls: Walls,
    cgroup: Option<OwnedFd>,
}

/// Returns when the box is to end.
pub(crate) fn run(supervisor: &Channel<Reply, Order>, identity: Identity, processors: CpuSet) {
    let networks = detach(supervisor).and_then(|()| Networks::new());
    // Both orders are read even after a failure, so that the supervisor gets the cause as its reply.
    let Ok((Order::Prepare(steps), _)) = supervisor.receive() else { return };
    let early = networks.map_err(|error| error.remedy(namespace_remedy())).and_then(|networks| {
        let mut root = Builder::new(identity)?;
        root.carry_out(&steps, Vec::new())?;
        Ok((networks, root, Walls::new(identity, processors)?))
    });
    let Ok((Order::Build(plan), slots)) = supervisor.receive() else { return };
    let built = early.and_then(|early| Init::build(early, &plan, slots, processors));
    let _ = match built {
        Ok((init, threshold, handles)) => supervisor
            .send_with(&Ok(()), &handles.each_ref().map(|fd| Some(fd.as_fd())))
            .and_then(|()| match threshold.cross() {
                Ok(()) => {
                    drop(handles);
                    let _ = sched_setaffinity(None, &processors);
                    init.serve(supervisor)
                }
                Err(error) => supervisor.receive().and_then(|_| supervisor.send(&Err(error))),
            }),
        Err(error) => supervisor.send(&Err(error)),
    };
}

/// The last steps of building, which the supervisor need not wait for. The first shepherd does.
struct Threshold<'a> {
    root: OwnedFd,
    rules: Option<Rules<'a>>,
    shepherd: Channel<Reply, ()>,
}

impl Threshold<'_> {
    fn cross(self) -> Result<()> {
        // A shepherd that has gone has said why, and one that has seen enough no longer listens.
        let tell = |done: Result<()>| {
            let _ = self.shepherd.send(&done);
            done
        };
        let ruled = self.rules.map_or(Ok(()), |rules| rules.add(&self.root));
        tell(ruled.and_then(|()| root::enter(&self.root)))?;
        tell(root::drop_host())
    }
}

/// Lets go of all that the copy shares with the supervisor.
fn detach(supervisor: &Channel<Reply, Order>) -> Result<()> {
    // SAFETY: the owners are the supervisor's frames, to which this process never returns.
    unsafe { fork::close_all_but(&[supervisor.as_fd()]) }.during("close inherited descriptors")?;
    // Descriptors 0 to 2 stay taken, so that none of ours is mistaken for a standard stream.
    // The message of a panic would fill one that blocks, and hang the process.
    for _ in 0..3 {
        let placeholder = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        std::mem::forget(placeholder.during("reserve the standard streams")?);
    }
    rustix::process::setsid().during("leave the caller's session")?;
    wipe_arguments_and_environment();
    Ok(())
}

/// `/proc/1/cmdline` and `environ` show this memory, which may hold the caller's secrets.
fn wipe_arguments_and_environment() {
    unsafe extern "C" {
        static program_invocation_name: *mut c_char;
        static environ: *const *mut c_char;
    }
    let length: usize = std::env::args_os().map(|argument| argument.len() + 1).sum();
    let name = &b"septum"[..length.saturating_sub(1).min(6)];
    // SAFETY: the kernel laid the arguments out end to end from `program_invocation_name`, and
    // `environ` is a null-terminated array of C strings. All are writable, and with one thread
    // nothing reads them meanwhile.
    unsafe {
        program_invocation_name.write_bytes(0, length);
        program_invocation_name.copy_from(name.as_ptr().cast(), name.len());
        let mut entry = environ;
        while !entry.is_null() && !(*entry).is_null() {
            (*entry).write_bytes(0, libc::strlen(*entry));
            entry = entry.add(1);
        }
        libc::clearenv();
    }
}

impl Init {
    fn build(
        (networks, mut root, mut walls): (Networks, Builder, Walls),
        plan: &Plan,
        mut slots: Descriptors,
        processors: CpuSet,
    ) -> Result<(Self, Threshold<'_>, [OwnedFd; 4])> {
        let first = slots.required().during("receive a shepherd's channel")?;
        let cgroup = slots.optional();
        let is_adopted =
            |step: &&Step| matches!(step, Step::Mount { mount: Mount::Adopted { .. }, .. });
        let adopted =
            plan.steps.iter().filter(is_adopted).filter_map(|_| slots.optional()).collect();
        let rules = walls.fit(plan, slots.rest())?;
        let shepherds = Shepherds { walls, cgroup };
        // It confines itself while the root is built.
        let (shepherd, go_ahead) = Channel::pair().during("make a shepherd's channel")?;
        if let Some(shepherd) = shepherds.fork(first, None, Some(go_ahead)) {
            fork::keep_apart(shepherd, processors);
        }
        root.carry_out(&plan.steps, adopted)?;
        let (root, backstage) = root.finish(plan.tmpfs_bytes)?;
        let mounts =
            std::fs::File::open("root/proc/1/ns/mnt").during("hold the mount namespace")?;

        // Both come last: a change of credentials resets them. Should the supervisor be dead by
        // now, its channel is closed.
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .and_then(|()| rustix::process::set_parent_process_death_signal(Some(Signal::KILL)))
            .during("protect init")?;
        let open = |path: &str| {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            rustix::fs::open(path, flags, Mode::empty()).during(format_args!("open {path}"))
        };
        let datagram = networks.socket(None, AddressFamily::INET, SocketType::DGRAM)?;
        let processes = Processes::new(open("root/proc")?);
        let init = Self { networks, shepherds, processes, freezer: Freezer::default(), backstage };
        Ok((
            init,
            Threshold { root, rules, shepherd },
            [open("root")?, open("root/proc")?, mounts.into(), datagram],
        ))
    }

    fn serve(mut self, supervisor: &Channel<Reply, Order>) -> io::Result<()> {
        let children = Signals::catch(&[Signal::CHILD])?;
        loop {
            let [order, exit] = readable([Some(supervisor.as_fd()), Some(children.as_fd())], None)?;
            if exit {
                children.take();
                reap(WaitOptions::NOHANG);
            }
            if !order {
                continue;
            }
            let (order, mut slots) = supervisor.receive()?;
            let result = match order {
                Order::Shepherd => {
                    self.shepherds.fork(slots.required()?, slots.optional(), None);
                    continue;
                }
                Order::NewNetwork => self.networks.add().map(Some),
                Order::Socket { family, kind } => {
                    let (family, kind) =
                        (AddressFamily::from_raw(family), SocketType::from_raw(kind));
                    self.networks.socket(slots.optional(), family, kind).map(Some)
                }
                Order::Alter(alterations) => match &self.backstage {
                    Some(backstage) => alter::alter(backstage, &alterations).map(|()| None),
                    None => Err(Error::new("alter the box", "it has no backstage")),
                },
                Order::Freeze => self.freezer.freeze(&self.processes).map(|()| None),
                Order::Thaw => {
                    self.freezer.thaw(&self.processes);
                    Ok(None)
                }
                Order::Prepare(_) | Order::Build(_) => {
                    Err(Error::new("build the box", "it is built already"))
                }
                Order::Ping => Ok(None),
                Order::Finish => {
                    signal_all(Signal::KILL);
                    reap(WaitOptions::empty());
                    return supervisor.send(&Ok(()));
                }
            };
            match result {
                Ok(fd) => supervisor.send_with(&Ok(()), &[fd.as_ref().map(AsFd::as_fd)])?,
                Err(error) => supervisor.send(&Err(error))?,
            }
        }
    }
}

impl Shepherds {
    /// A failure is told on the channel.
    fn fork(
        &self,
        channel: OwnedFd,
        network: Option<OwnedFd>,
        go_ahead: Option<GoAhead>,
    ) -> Option<Pid> {
        let job = Channel::from(UnixStream::from(channel));
        let cgroup = self.cgroup.as_ref().map(AsFd::as_fd);
        let shepherd = || drop(shepherd::run(&job, network, go_ahead, &self.walls));
        // SAFETY: init never starts a thread.
        let forked = unsafe { fork::fork(0, cgroup, shepherd) }.during("start a process");
        forked.map_err(|error| job.send(&JobEvent::Confined(Err(error)))).ok()
    }
}

fn reap(options: WaitOptions) {
    while let Ok(Some(_)) = rustix::io::retry_on_intr(|| rustix::process::wait(options)) {}
}
