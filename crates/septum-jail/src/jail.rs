//! The supervisor's handle on a box.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::channel::{Channel, Descriptors};
use crate::error::{During, namespace_remedy};
use crate::protocol::{Order, Reply};
use crate::remains::Remains;
use crate::watch::View;
use crate::{
    Alteration, Command, Error, Identity, Job, JobEvent, JobOrder, Listener, Mount, Plan,
    Processes, Result, Stdio, Step, fork, inside,
};

/// A box with its namespaces and nothing in them yet. Init makes the slow ones while the
/// supervisor works out the plan.
#[derive(Debug)]
pub struct Shell {
    init: Arc<Init>,
    pid: Pid,
    identity: Identity,
    prepared: bool,
}

/// A built box. Dropping the last handle on it kills all inside.
#[derive(Debug)]
pub struct Jail {
    init: Arc<Init>,
    view: Arc<View>,
    processes: Processes,
    /// A shepherd that has no command yet.
    spare: Mutex<Option<Shepherd>>,
    remains: Mutex<Option<Remains>>,
}

type Shepherd = Channel<JobOrder, JobEvent>;

/// The cgroup that commands are born into.
#[derive(Debug, Default)]
pub enum Cgroup {
    #[default]
    None,
    /// The `tasks` file of each controller. A thread that moves itself takes no global lock.
    V1(Vec<OwnedFd>),
    /// The directory.
    V2(OwnedFd),
}

/// One of a box's network namespaces.
#[derive(Clone, Debug)]
pub struct BoxNet {
    init: Arc<Init>,
    namespace: Option<Arc<OwnedFd>>,
}

#[derive(Debug)]
struct Init {
    pidfd: OwnedFd,
    /// `None` once it may be another process's.
    pid: Mutex<Option<Pid>>,
    processors: CpuSet,
    channel: Mutex<Channel<Order, Reply>>,
    /// Every box needs one for DNS, just when init is busy with the first shepherd.
    udp_socket: Mutex<Option<OwnedFd>>,
}

impl Shell {
    /// Starts init. The process must still have one thread, and that thread must outlive the box.
    pub fn new() -> Result<Self> {
        if !fork::single_threaded() {
            return Err(Error::new("make a box", "the process already has several threads"));
        }
        crate::signals::expect_children();
        let identity = Identity::current();
        let (ours, theirs) = Channel::pair().during("make init's channel")?;
        let namespaces = libc::CLONE_NEWUSER | libc::CLONE_NEWPID | libc::CLONE_NEWNS;
        let processors = sched_getaffinity(None).during("count the processors")?;
        // SAFETY: the process has one thread, as just checked.
        let pid = unsafe {
            fork::fork(namespaces, None, || inside::init::run(&theirs, identity, processors))
        };
        let refused = |error: Error| error.remedy(namespace_remedy());
        let pid: Pid = pid.during("create the box's namespaces").map_err(refused)?;
        fork::keep_apart(pid, processors);
        let pidfd = rustix::process::pidfd_open(pid, PidfdFlags::empty()).during("watch init")?;
        let init = Arc::new(Init {
            pidfd,
            pid: Mutex::new(Some(pid)),
            processors,
            channel: Mutex::new(ours),
            udp_socket: Mutex::default(),
        });
        identity.map(pid).during("map the user into the box").map_err(refused)?;
        Ok(Self { init, pid, identity, prepared: false })
    }

    /// Init's process id.
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid().unsigned_abs()
    }

    pub fn identity(&self) -> Identity {
        self.identity
    }

    /// Has init start on steps that do not depend on the plan. A failure shows in [`Self::build`].
    pub fn prepare(&mut self, steps: Vec<Step>) -> Result<()> {
        self.prepared = true;
        self.init.channel.lock().send(&Order::Prepare(steps)).during("reach the box")
    }

    /// Has init carry out the plan, and runs `meanwhile` until all is mounted. Init then enters the
    /// new root, for which the first command waits. [`Jail::check`] tells how that went.
    pub fn build<T>(
        mut self,
        plan: Plan,
        cgroup: &Cgroup,
        meanwhile: impl FnOnce() -> T,
    ) -> Result<(Jail, T)> {
        if !self.prepared {
            self.prepare(Vec::new())?;
        }
        let (first, theirs) = Channel::pair().during("make a shepherd's channel")?;
        let mut adopted = Vec::new();
        for step in &plan.steps {
            if let Step::Mount { mount: Mount::Adopted { source, uid, gid }, .. } = step {
                adopted.push(self.identity.adopt(&source.0, *uid, *gid)?);
            }
        }
        let (directory, tasks) = match cgroup {
            Cgroup::None => (None, &[][..]),
            Cgroup::V1(tasks) => (None, &tasks[..]),
            Cgroup::V2(directory) => (Some(directory.as_fd()), &[][..]),
        };
        let rest = adopted.iter().chain(tasks).map(|fd| Some(fd.as_fd()));
        let slots: Vec<_> = [Some(theirs.as_fd()), directory].into_iter().chain(rest).collect();
        self.init.keep_apart();
        let mut remains = Remains::of(&plan);
        let (mut built, result) = self.init.call_while(&Order::Build(plan), &slots, meanwhile)?;
        let mut next = || built.required().during("receive the box");
        let view = Arc::new(View::new(next()?).during("open /proc")?);
        let processes = Processes::new(next()?);
        remains.hold(next()?);
        let (spare, remains) = (Mutex::new(Some(first)), Mutex::new(Some(remains)));
        *self.init.udp_socket.lock() = Some(next()?);
        Ok((Jail { init: self.init, view, processes, spare, remains }, result))
    }
}

impl Jail {
    /// Starts a command, in the given network namespace.
    pub fn spawn(&self, command: Command, stdio: Stdio, network: &BoxNet) -> Result<Job> {
        let order = JobOrder::Start(command);
        let spare = network.namespace.is_none().then(|| self.spare.lock().take()).flatten();
        // The workload may have killed the spare.
        match spare.map(|spare| self.start(spare, &order, &stdio)) {
            Some(Ok(job)) => Ok(job),
            _ => self.start(self.shepherd(network.slot())?, &order, &stdio),
        }
    }

    /// Gets ready for a further command in the shared network namespace.
    pub fn expect_command(&self) {
        let mut spare = self.spare.lock();
        *spare = spare.take().or_else(|| self.shepherd(None).ok());
    }

    fn shepherd(&self, network: Option<BorrowedFd>) -> Result<Shepherd> {
        let (ours, theirs) = Channel::pair().during("make a shepherd's channel")?;
        let sent =
            self.init.channel.lock().send_with(&Order::Shepherd, &[Some(theirs.as_fd()), network]);
        sent.map(|()| ours).during("reach the box")
    }

    fn start(&self, shepherd: Shepherd, order: &JobOrder, stdio: &Stdio) -> Result<Job> {
        // One that could not confine itself has left, and says why.
        let sent = shepherd.send_with(order, &stdio.slots());
        match shepherd.receive().during("start a command in the box")? {
            (JobEvent::Confined(confined), mut slots) => {
                confined?;
                let fd =
                    sent.and_then(|()| slots.required()).during("reach the command's shepherd")?;
                Ok(Job { shepherd, listener: Listener::new(fd, self.view.clone()) })
            }
            (event, _) => Err(Error::new("start a command", format_args!("unexpected {event:?}"))),
        }
    }

    /// The network namespace that commands share.
    pub fn network(&self) -> BoxNet {
        BoxNet { init: self.init.clone(), namespace: None }
    }

    /// A further network namespace, for a command with grants of its own.
    pub fn new_network(&self) -> Result<BoxNet> {
        let fd = self.init.call(&Order::NewNetwork, &[])?.required().during("add a network")?;
        Ok(BoxNet { init: self.init.clone(), namespace: Some(Arc::new(fd)) })
    }

    /// The master side of a new terminal in the box's own `/dev/pts`.
    pub fn open_pty(&self) -> Result<OwnedFd> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        rustix::fs::openat2(self.root(), "dev/pts/ptmx", flags, Mode::empty(), resolve)
            .and_then(|master| rustix::pty::unlockpt(&master).map(|()| master))
            .during("open a terminal in the box")
    }

    /// The box's `/`. All beneath it is hostile: resolve with `RESOLVE_IN_ROOT` or stricter.
    pub fn root(&self) -> BorrowedFd<'_> {
        self.view.root.as_fd()
    }

    pub fn processes(&self) -> &Processes {
        &self.processes
    }

    /// Changes the box's mounts, in order.
    pub fn alter(&self, alterations: Vec<Alteration>) -> Result<()> {
        self.init.call(&Order::Alter(alterations), &[]).map(drop)
    }

    /// Stops every process with SIGSTOP. Calling it again stops any that a timer has woken.
    pub fn freeze(&self) -> Result<()> {
        self.init.call(&Order::Freeze, &[]).map(drop)
    }

    /// Continues what [`Self::freeze`] stopped.
    pub fn thaw(&self) -> Result<()> {
        self.init.call(&Order::Thaw, &[]).map(drop)
    }

    /// Becomes readable once init has gone.
    pub fn end_notice(&self) -> BorrowedFd<'_> {
        self.init.pidfd.as_fd()
    }

    /// Fails unless the box is whole and init answers. One that is dying does not, though its end
    /// has yet to show.
    pub fn check(&self) -> Result<()> {
        self.init.call(&Order::Ping, &[]).map(drop)
    }

    /// Kills every process, and returns when none can act any more. The kernel takes the
    /// namespaces apart meanwhile.
    pub fn finish(&self) {
        // Its exit is work that this thread need not wait behind.
        self.init.keep_apart();

        if self.init.call(&Order::Finish, &[]).is_err() {
            self.init.end();
        }
        self.remains.lock().iter_mut().for_each(Remains::clear);
    }

    /// Does the part of the clean-up that can be done while commands run.
    pub fn sweep(&self) {
        self.remains.lock().iter_mut().for_each(Remains::sweep);
    }

    /// Keeps a copy of a descriptor that is slow to close, for the kernel to close after [`Self::wait`].
    pub fn close_with_remains(&self, fd: BorrowedFd) {
        if let Some((remains, fd)) = self.remains.lock().as_mut().zip(fd.try_clone_to_owned().ok())
        {
            remains.hold(fd);
        }
    }

    /// Kills the box if it still stands, and waits until no process of it is left. The kernel takes
    /// its mounts apart in the background.
    pub fn wait(&self) {
        self.init.end();
        self.remains.lock().take();
    }
}

impl BoxNet {
    /// A new socket in this namespace.
    pub fn socket(&self, family: AddressFamily, kind: SocketType) -> io::Result<OwnedFd> {
        let usual =
            self.namespace.is_none() && (family, kind) == (AddressFamily::INET, SocketType::DGRAM);
        if let Some(socket) = self.init.udp_socket.lock().take_if(|_| usual) {
            return Ok(socket);
        }
        let order = Order::Socket { family: family.as_raw(), kind: kind.as_raw() };
        self.init.call(&order, &[self.slot()]).map_err(io::Error::other)?.required()
    }

    fn slot(&self) -> Option<BorrowedFd<'_>> {
        self.namespace.as_ref().map(AsFd::as_fd)
    }
}

impl Init {
    fn call(&self, order: &Order, slots: &[Option<BorrowedFd>]) -> Result<Descriptors> {
        self.call_while(order, slots, || ()).map(|(slots, ())| slots)
    }

    fn call_while<T>(
        &self,
        order: &Order,
        slots: &[Option<BorrowedFd>],
        meanwhile: impl FnOnce() -> T,
    ) -> Result<(Descriptors, T)> {
        let channel = self.channel.lock();
        channel.send_with(order, slots).during("reach the box")?;
        let result = meanwhile();
        let (reply, slots) = channel.receive().during("hear from the box")?;
        reply.map(|()| (slots, result))
    }

    fn keep_apart(&self) {
        self.pid.lock().inspect(|pid| fork::keep_apart(*pid, self.processors));
    }

    /// The kernel kills a PID namespace with its init, and reports the exit once all are gone.
    fn end(&self) {
        *self.pid.lock() = None;
        let _ = rustix::process::pidfd_send_signal(&self.pidfd, Signal::KILL);
        let wait =
            || rustix::process::waitid(WaitId::PidFd(self.pidfd.as_fd()), WaitIdOptions::EXITED);
        let _ = rustix::io::retry_on_intr(wait);
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        self.end();
    }
}
