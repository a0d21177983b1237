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

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketType, sockopt};
use septum_policy::{Denied, Reach};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::subject::{Subject, Target};
use crate::{RESOLVER, connection, lock};

/// How a `connect` of the workload ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The kernel carries it out, inside the box.
    Continue,
    /// The call returns this.
    Done(Result<(), Errno>),
}

pub struct Call {
    pub to: SocketAddr,
    pub socket: OwnedFd,
    pub answer: Box<dyn FnOnce(Answer) + Send>,
}

/// What the workload means by an address; `None` if it means the box itself.
pub fn destination(subject: &Subject, to: SocketAddr) -> Option<Target> {
    let (ip, port) = (to.ip().to_canonical(), to.port());
    if ip.is_loopback() {
        let by_name = Target { host: "localhost".parse().ok()?, port };
        let granted = |target: &Target| subject.policy.reach(&target.host, port) != Reach::Closed;
        let usual = ip == Ipv4Addr::LOCALHOST || ip.is_ipv6();
        return usual.then_some(by_name).into_iter().chain([to.into()]).find(granted);
    }
    match ip {
        _ if ip.is_unspecified() || ip == RESOLVER => None,
        IpAddr::V4(ip) => match lock(&subject.names).name_at(ip) {
            Some(host) => Some(Target { host: host.clone(), port }),
            None => Some(to.into()),
        },
        IpAddr::V6(_) => Some(to.into()),
    }
}

/// Serves until the sender of `calls` is dropped.
pub async fn serve(subject: Arc<Subject>, mut calls: UnboundedReceiver<Call>) {
    let mut steering = Steering { subject, listener: None, expected: HashMap::new() };
    loop {
        tokio::select! {
            biased;
            (client, from) = accept(&steering.listener) => steering.welcome(client, from),
            call = calls.recv() => {
                let Some(Call { to, socket, answer }) = call else { return };
                let outcome = steering.steer(to, &socket);
                // Or the workload's own `close` would not end the connection.
                drop(socket);
                answer(outcome.unwrap_or_else(|errno| Answer::Done(Err(errno))));
            }
        }
    }
}

struct Steering {
    subject: Arc<Subject>,
    listener: Option<(TcpListener, SocketAddr)>,
    /// By source address. A denied connection is let in only to be told why.
    expected: HashMap<SocketAddr, (Target, Option<Denied>)>,
}

impl Steering {
    fn steer(&mut self, to: SocketAddr, socket: &OwnedFd) -> Result<Answer, Errno> {
        let subject = &self.subject;
        let Some(target) = destination(subject, to) else { return Ok(Answer::Continue) };
        let by_name = target.host.ip().is_none();
        if sockopt::socket_type(socket)? != SocketType::STREAM {
            // `getaddrinfo` connects a datagram socket to each answer just to sort them.
            if !by_name
                && !target.host.is_local()
                && !subject.run.watch.just_denied(target.host.as_str())
            {
                subject.refuse(&target.connect(), "only TCP can leave the box");
            }
            return Ok(Answer::Continue);
        }
        let denied = match subject.policy.reach(&target.host, target.port) {
            Reach::Closed => subject.decide(&target.connect()).err(),
            _ => None,
        };
        if denied.is_some() && !(by_name && subject.run.authority.is_some()) {
            return Err(Errno::ACCESS);
        }
        if subject.room.available_permits() == 0 {
            return Err(Errno::NOBUFS);
        }

        let port = self.listen().map_err(|_| Errno::NETDOWN)?.port();
        let ip = match to {
            SocketAddr::V4(_) => IpAddr::V4(Ipv4Addr::LOCALHOST),
            SocketAddr::V6(_) => {
                // Fails on a bound socket, which then may or may not be able to reach IPv4.
                let _ = sockopt::set_ipv6_v6only(socket, false);
                IpAddr::V6(Ipv4Addr::LOCALHOST.to_ipv6_mapped())
            }
        };
        let outcome = net::connect(socket, &SocketAddr::new(ip, port));
        if let Ok(()) | Err(Errno::INPROGRESS) = outcome {
            let from = SocketAddr::try_from(net::getsockname(socket)?)?;
            // Entries stay behind only if the workload sabotages its own handshakes.
            if self.expected.len() > 4096 {
                self.expected.clear();
            }
            self.expected.insert((from.ip().to_canonical(), from.port()).into(), (target, denied));
        }
        Ok(Answer::Done(outcome))
    }

    fn listen(&mut self) -> io::Result<SocketAddr> {
        if let Some((_, address)) = self.listener {
            return Ok(address);
        }
        let socket = self.subject.socket(AddressFamily::INET, SocketType::STREAM)?;
        sockopt::set_tcp_nodelay(&socket, true)?;
        net::bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))?;
        net::listen(&socket, 4096)?;
        let listener = TcpListener::from_std(socket.into())?;
        let address = listener.local_addr()?;
        self.listener = Some((listener, address));
        Ok(address)
    }

    fn welcome(&mut self, client: TcpStream, from: SocketAddr) {
        let Some((target, denied)) = self.expected.remove(&from) else { return };
        let Ok(place) = self.subject.room.clone().try_acquire_owned() else { return };
        let subject = self.subject.clone();
        tokio::spawn(async move {
            connection::serve(subject, client, target, denied).await;
            drop(place);
        });
    }
}

async fn accept(listener: &Option<(TcpListener, SocketAddr)>) -> (TcpStream, SocketAddr) {
    match listener {
        Some((listener, _)) => crate::doors::next(|| listener.accept()).await,
        None => std::future::pending().await,
    }
}
