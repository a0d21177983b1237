//! Connections to the box's localhost that were probably meant for the host's.
//!
//! The kernel refuses them inside the box, so policy is never asked and `why` would have nothing
//! to say. One counts if the host listens on that port and the box is never seen to. A server of
//! the workload may yet come up there, so it is put on record only when a command ends.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::net::{AddressFamily, SocketType};
use septum_policy::Reach;

use crate::dial;
use crate::listeners::Listeners;
use crate::subject::{Subject, Target};

#[derive(Default)]
pub struct Misses {
    ports: BTreeMap<u16, Port>,
    in_box: Option<Listeners>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Port {
    Missed,
    OwnServer,
}

impl Misses {
    /// Whether a connection to this address could be one.
    pub fn may_include(&self, subject: &Subject, to: SocketAddr) -> bool {
        let ip = to.ip().to_canonical();
        (ip == Ipv4Addr::LOCALHOST || ip == Ipv6Addr::LOCALHOST)
            && self.ports.get(&to.port()) != Some(&Port::OwnServer)
            && !subject.run.replays()
            && subject.run.outside.dialler.listens_locally(to.port())
            && !dial::is_closed(to)
    }

    /// Notes a TCP connection to a port that the host listens on.
    pub fn note(&mut self, subject: &Subject, port: u16) {
        let missed = matches!(self.box_listens(subject, port), Ok(false));
        self.ports.insert(port, if missed { Port::Missed } else { Port::OwnServer });
    }

    /// Asks policy about each port that is still missed, which records its denial.
    pub fn settle(&mut self, subject: &Subject) {
        let missed = self.ports.extract_if(.., |_, port| *port == Port::Missed);
        for (port, _) in missed.collect::<Vec<_>>() {
            if let (Ok(false), Some(target)) =
                (self.box_listens(subject, port), Target::localhost(port))
                && subject.policy.reach(&target.host, port) == Reach::Closed
            {
                let _ = subject.decide(&target.connect());
            }
        }
    }

    fn box_listens(&mut self, subject: &Subject, port: u16) -> io::Result<bool> {
        let listeners = match self.in_box.take() {
            Some(listeners) => listeners,
            None => Listeners(subject.socket(AddressFamily::NETLINK, SocketType::RAW)?),
        };
        self.in_box.insert(listeners).take(port)
    }
}
