//! One network namespace's dealings with policy.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;
use std::{collections::HashSet, fmt, io};

use parking_lot::Mutex;
use rustix::net::{AddressFamily, SocketType};
use septum_policy::{Allowed, Authorize, Denied, HostName, Request, Verdict};
use tokio::sync::Semaphore;

use crate::BoxSockets;
use crate::dns::Names;
use crate::egress::Shared;

pub const MAX_CONNECTIONS: usize = 4096;

/// Connections beyond this many get small buffers, which are slower.
const ROOMY_CONNECTIONS: usize = 32;

/// The longest that a connection outlives its lease.
const RECHECK: Duration = Duration::from_millis(100);

pub struct Subject {
    pub run: Arc<Shared>,
    pub policy: Arc<dyn Authorize>,
    pub names: Mutex<Names>,
    /// One permit for each open connection.
    pub room: Arc<Semaphore>,
    /// Where the server was seen to speak first, so that there is no point in waiting for the client.
    pub greeters: Mutex<HashSet<Target>>,
    pub takeover: Box<dyn Fn(String) + Send + Sync>,
    sockets: Box<dyn BoxSockets>,
}

/// Where the workload wants to go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub host: HostName,
    pub port: u16,
}

/// The leases that one connection has drawn on.
#[derive(Default)]
pub struct Leases(Mutex<Vec<Allowed>>);

impl Subject {
    pub fn new(
        run: Arc<Shared>,
        policy: Arc<dyn Authorize>,
        sockets: impl BoxSockets,
        takeover: impl Fn(String) + Send + Sync + 'static,
    ) -> Self {
        Self {
            run,
            policy,
            names: Mutex::default(),
            room: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            greeters: Mutex::default(),
            takeover: Box::new(takeover),
            sockets: Box::new(sockets),
        }
    }

    /// A non-blocking socket inside the box.
    pub fn socket(&self, family: AddressFamily, kind: SocketType) -> io::Result<OwnedFd> {
        let socket = (self.sockets)(family, kind)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(socket)
    }

    pub fn is_crowded(&self) -> bool {
        self.room.available_permits() < MAX_CONNECTIONS - ROOMY_CONNECTIONS
    }

    /// Decides and records. Only a question for a person leaves this thread.
    pub async fn authorize(
        self: &Arc<Self>,
        request: Request,
        leases: &Leases,
    ) -> Result<Allowed, Denied> {
        let allowed = if self.policy.preview(&request) == Verdict::Ask {
            let subject = self.clone();
            let answer = tokio::task::spawn_blocking(move || subject.decide(&request));
            answer.await.unwrap_or_else(|_| Err(Denied::because("nobody answered")))?
        } else {
            self.decide(&request)?
        };
        let mut held = leases.0.lock();
        if held.iter().all(|earlier| earlier.lease() != allowed.lease()) {
            held.push(allowed.clone());
        }
        Ok(allowed)
    }

    /// Decides and records a request that is known to need no person.
    pub fn decide(&self, request: &Request) -> Result<Allowed, Denied> {
        self.policy.authorize(request).inspect_err(|_| self.count_denial(request))
    }

    /// Records a denial that needs no policy.
    pub fn refuse(&self, request: &Request, rule: impl Into<String>) -> Denied {
        self.refuse_with(request, Denied::because(rule))
    }

    pub fn refuse_with(&self, request: &Request, denied: Denied) -> Denied {
        let denied = self.policy.refuse(request, denied);
        self.count_denial(request);
        denied
    }

    /// Runs `work` until it ends or one of `leases` does.
    pub async fn while_allowed<T>(
        &self,
        leases: &Leases,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let lapse = async {
            while leases.0.lock().iter().all(|allowed| self.policy.still_allowed(allowed)) {
                tokio::time::sleep(RECHECK).await;
            }
        };
        tokio::select! {
            biased;
            () = lapse => None,
            done = work => Some(done),
        }
    }

    fn count_denial(&self, request: &Request) {
        if let Some(reason) = request.details.host.as_deref().and_then(|h| self.run.watch.denied(h))
        {
            (self.takeover)(reason);
        }
    }
}

impl Target {
    pub fn localhost(port: u16) -> Option<Self> {
        Some(Self { host: "localhost".parse().ok()?, port })
    }

    pub fn connect(&self) -> Request {
        Request::connect(&self.host, self.port)
    }

    /// Whether a TLS hello or a `Host` header with this name is meant for this target.
    pub fn is_called(&self, name: &HostName) -> bool {
        *name == self.host || (name.is_local() && self.host.is_local())
    }

    pub fn is_web(&self) -> bool {
        matches!(self.port, 80 | 443)
    }
}

impl From<SocketAddr> for Target {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().into(), port: address.port() }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
