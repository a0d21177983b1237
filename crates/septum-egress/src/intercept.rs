//! Steers the workload's `connect` calls to the proxy.
//!
//! A listener on the port that was dialled would take that port from the workload's own servers.
//! So the supervisor connects the workload's socket itself, to one listener on a port of no
//! interest, and knows the connection again by its source address.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketType, sockopt};
use septum_policy::{Denied, Reach};
use tokio::net::TcpListener;

use crate::burst::Burst;
use crate::subject::{MAX_CONNECTIONS, Subject, Target};
use crate::{RESOLVER, connection};

/// How a `connect` of the workload ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The kernel carries it out, inside the box.
    Continue,
    /// The call returns this.
    Done(Result<(), Errno>),
}

/// What the workload means by an address; `None` if it means the box itself.
pub fn destination(subject: &Subject, to: SocketAddr) -> Option<Target> {
    let (ip, port) = (to.ip().to_canonical(), to.port());
    if ip.is_loopback() {
        let by_name = Target::localhost(port)?;
        let granted = |target: &Target| subject.policy.reach(&target.host, port) != Reach::Closed;
        let usual = ip == Ipv4Addr::LOCALHOST || ip.is_ipv6();
        return usual.then_some(by_name).into_iter().chain([to.into()]).find(granted);
    }
    match ip {
        _ if ip.is_unspecified() || ip == RESOLVER => None,
        IpAddr::V4(ip) => match subject.names.lock().name_at(ip) {
            Some(host) => Some(Target { host: host.clone(), port }),
            None => Some(to.into()),
        },
        IpAddr::V6(_) => Some(to.into()),
    }
}

/// Leads connections to one listener in the box.
pub struct Steering {
    port: u16,
    /// By source address. A denied connection is let in only to be told why.
    expected: Mutex<HashMap<SocketAddr, Call>>,
}

/// A `connect` that the proxy is to take.
pub struct Call {
    target: Target,
    denied: Option<Denied>,
}

/// `None` if the kernel is to carry the call out, inside the box.
pub fn screen(subject: &Subject, to: SocketAddr, socket: &OwnedFd) -> Result<Option<Call>, Errno> {
    let Some(target) = destination(subject, to) else { return Ok(None) };
    let by_name = target.host.ip().is_none();
    if sockopt::socket_type(socket)? != SocketType::STREAM {
        // `getaddrinfo` connects a datagram socket to each answer just to sort them.
        if !by_name
            && !target.host.is_local()
            && !subject.run.watch.just_denied(target.host.as_str())
        {
            subject.refuse(&target.connect(), "only TCP can leave the box");
        }
        return Ok(None);
    }
    let denied = match subject.policy.reach(&target.host, target.port) {
        Reach::Closed => subject.decide(&target.connect()).err(),
        _ => None,
    };
    if denied.is_some() && !(by_name && subject.run.authority.get().is_some()) {
        return Err(Errno::ACCESS);
    }
    if subject.room.available_permits() == 0 {
        return Err(Errno::NOBUFS);
    }
    Ok(Some(Call { target, denied }))
}

impl Steering {
    /// Must be called within the runtime, which then serves the connections.
    pub fn start(subject: &Arc<Subject>) -> io::Result<Arc<Self>> {
        let socket = subject.socket(AddressFamily::INET, SocketType::STREAM)?;
        sockopt::set_tcp_nodelay(&socket, true)?;
        // Loopback has no congestion, and BBR would pace it with a timer for each packet.
        let _ = sockopt::set_tcp_congestion(&socket, "reno");
        net::bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))?;
        net::listen(&socket, 4096)?;
        let listener = TcpListener::from_std(socket.into())?;
        let steering =
            Arc::new(Self { port: listener.local_addr()?.port(), expected: Mutex::default() });
        tokio::spawn(steering.clone().serve(listener, subject.clone()));
        Ok(steering)
    }

    /// Connects the workload's socket, and gives what its own call is to return.
    pub fn steer(&self, call: Call, to: SocketAddr, socket: &OwnedFd) -> Result<(), Errno> {
        let ip = match to {
            SocketAddr::V4(_) => IpAddr::V4(Ipv4Addr::LOCALHOST),
            SocketAddr::V6(_) => {
                // Fails on a bound socket, which then may or may not be able to reach IPv4.
                let _ = sockopt::set_ipv6_v6only(socket, false);
                IpAddr::V6(Ipv4Addr::LOCALHOST.to_ipv6_mapped())
            }
        };
        // Locked first: the connection can be accepted before its source address is known here.
        let mut expected = self.expected.lock();
        let outcome = net::connect(socket, &SocketAddr::new(ip, self.port));
        if let Ok(()) | Err(Errno::INPROGRESS) = outcome {
            let from = SocketAddr::try_from(net::getsockname(socket)?)?;
            // Entries stay behind only if the workload sabotages its own handshakes.
            if expected.len() > 2 * MAX_CONNECTIONS {
                expected.clear();
            }
            expected.insert((from.ip().to_canonical(), from.port()).into(), call);
        }
        outcome
    }

    async fn serve(self: Arc<Self>, listener: TcpListener, subject: Arc<Subject>) {
        let mut burst = Burst::default();
        loop {
            let (client, from) = burst.next(crate::doors::next(|| listener.accept())).await;
            let Some(Call { target, denied }) = self.expected.lock().remove(&from) else {
                continue;
            };
            let Ok(place) = subject.room.clone().try_acquire_owned() else { continue };
            let subject = subject.clone();
            tokio::spawn(async move {
                connection::serve(subject, client, target, denied).await;
                drop(place);
            });
        }
    }
}
