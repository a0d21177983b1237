//! Asks the kernel whether anything listens on a port of loopback. No packet is sent.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::OwnedFd;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: [u8; 2] = 20_u16.to_ne_bytes();

/// The listeners of one network namespace, seen through a `NETLINK_SOCK_DIAG` socket made in it.
pub struct Listeners(pub OwnedFd);

impl Listeners {
    pub fn of_host() -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let protocol = Some(netlink::SOCK_DIAG);
        Ok(Self(net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, protocol)?))
    }

    /// Whether a TCP connection to `localhost` on this port would find one.
    pub fn take(&mut self, port: u16) -> io::Result<bool> {
        Ok(self.find(AddressFamily::INET, &Ipv4Addr::LOCALHOST.octets(), port)?
            || self.find(AddressFamily::INET6, &Ipv6Addr::LOCALHOST.octets(), port)?)
    }

    fn find(&mut self, family: AddressFamily, address: &[u8], port: u16) -> io::Result<bool> {
        const REQUEST: u16 = 1;
        const TCP: u8 = 6;

        // `nlmsghdr`: length, type, flags. From 16, `inet_diag_req_v2`: family and protocol, then
        // the local port, the local address, and a cookie that stands for any socket.
        let mut question = [0; 72];
        let mut put =
            |at: usize, bytes: &[u8]| question[at..][..bytes.len()].copy_from_slice(bytes);
        put(0, &72_u32.to_ne_bytes());
        put(4, &SOCK_DIAG_BY_FAMILY);
        put(6, &REQUEST.to_ne_bytes());
        put(16, &[family.as_raw() as u8, TCP]);
        put(24, &port.to_be_bytes());
        put(28, address);
        put(64, &[0xff; 8]);
        net::send(&self.0, &question, SendFlags::empty())?;
        // One message answers: the socket's description, or an error.
        let mut header = [0; 16];
        net::recv(&self.0, &mut header, RecvFlags::empty())?;
        Ok(header[4..6] == SOCK_DIAG_BY_FAMILY)
    }
}
