//! One network namespace being served, by one thread that starts on first use.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType, sockopt};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::oneshot;

use crate::doors::Doors;
use crate::intercept::{self, Steering};
use crate::misses::Misses;
use crate::subject::Subject;
use crate::{Answer, Error, RESOLVER, dns};

/// Makes sockets that belong to the box's network namespace. A netlink one is `NETLINK_SOCK_DIAG`.
pub trait BoxSockets:
    Fn(AddressFamily, SocketType) -> io::Result<OwnedFd> + Send + Sync + 'static
{
}

impl<F: Fn(AddressFamily, SocketType) -> io::Result<OwnedFd> + Send + Sync + 'static> BoxSockets
    for F
{
}

/// Dropping this closes every connection.
pub struct Attached {
    subject: Arc<Subject>,
    resolver: UdpSocket,
    misses: Mutex<Misses>,
    /// `Some(None)`: the thread could not be started.
    worker: OnceLock<Option<Worker>>,
}

struct Worker {
    steering: Arc<Steering>,
    /// Dropping it ends the thread.
    wanted: oneshot::Sender<()>,
    ended: Mutex<mpsc::Receiver<()>>,
}

impl Attached {
    /// Whether a `connect` to this address belongs to [`Self::on_connect`]. If not, it stays in
    /// the box and can simply continue.
    pub fn wants(&self, to: SocketAddr) -> bool {
        intercept::destination(&self.subject, to).is_some()
            || self.misses.lock().may_include(&self.subject, to)
    }

    /// Carries out a `connect` of the workload. `socket` is a duplicate of its descriptor, and is
    /// closed before the answer, or the workload's own `close` would not end the connection.
    pub fn on_connect(&self, to: SocketAddr, socket: OwnedFd) -> Answer {
        match intercept::screen(&self.subject, to, &socket) {
            Ok(None) => {
                // `getaddrinfo` connects datagram sockets, for a server too.
                let is_tcp = sockopt::socket_type(&socket) == Ok(SocketType::STREAM);
                if is_tcp && to.ip().to_canonical().is_loopback() {
                    self.misses.lock().note(&self.subject, to.port());
                }
                Answer::Continue
            }
            Ok(Some(call)) => Answer::Done(match self.worker() {
                Some(worker) => worker.steering.steer(call, to, &socket),
                None => Err(Errno::NETDOWN),
            }),
            Err(errno) => Answer::Done(Err(errno)),
        }
    }

    /// Records the ports of the host's localhost that the workload has tried without a grant.
    pub fn command_ended(&self) {
        self.misses.lock().settle(&self.subject);
    }

    /// Until the thread runs: a descriptor that turns readable when [`Self::wake`] is due.
    pub fn sleeping(&self) -> Option<BorrowedFd<'_>> {
        self.worker.get().is_none().then(|| self.resolver.as_fd())
    }

    /// Starts the thread.
    pub fn wake(&self) {
        self.worker();
    }

    pub(crate) fn new(subject: Subject, doors: Doors) -> Result<Self, Error> {
        let resolver = subject.socket(AddressFamily::INET, SocketType::DGRAM)?;
        rustix::net::bind(&resolver, &SocketAddr::from((RESOLVER, 53))).map_err(io::Error::from)?;
        let (subject, resolver) = (Arc::new(subject), UdpSocket::from(resolver));
        let worker = match doors.is_empty() {
            true => OnceLock::new(),
            false => Some(Worker::start(&subject, &resolver, doors)?).into(),
        };
        Ok(Self { subject, resolver, misses: Mutex::default(), worker })
    }

    fn worker(&self) -> Option<&Worker> {
        let start = || Worker::start(&self.subject, &self.resolver, Doors::default()).ok();
        self.worker.get_or_init(start).as_ref()
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        if let Some(Some(Worker { wanted, ended, .. })) = self.worker.take() {
            drop(wanted);
            // Not a join: a hostile socket that is being steered can hold the thread up.
            let _ = ended.lock().recv_timeout(Duration::from_secs(1));
        }
    }
}

impl Worker {
    fn start(subject: &Arc<Subject>, resolver: &UdpSocket, doors: Doors) -> io::Result<Self> {
        // Each connection takes two descriptors, and the usual soft limit is 1024.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        septum_jail::tuning::keep_freed_memory(4 << 20);

        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(64)
            .build()?;
        let (wanted, unwanted) = oneshot::channel();
        let (running, ended) = mpsc::channel();
        let (subject, resolver) = (subject.clone(), resolver.try_clone()?);
        let steering = {
            let _entered = runtime.enter();
            runtime.spawn(dns::serve(subject.clone(), resolver.try_into()?));
            doors.serve(&subject)?;
            Steering::start(&subject)?
        };
        std::thread::Builder::new().name("egress".into()).spawn(move || {
            let _ = runtime.block_on(unwanted);
            runtime.shutdown_background();
            drop(running);
        })?;
        Ok(Self { steering, wanted, ended: Mutex::new(ended) })
    }
}
