//! The box's network namespaces: a loopback device and no route out.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::error::{During, checked};
use crate::{GATEWAY, Result};

/// The kernel gives `lo` this index in every namespace.
const LOOPBACK: u32 = 1;

/// Holds the namespace that commands share, to which init always returns.
pub(super) struct Networks(OwnedFd);

impl Networks {
    pub(super) fn new() -> Result<Self> {
        unshare(libc::CLONE_NEWIPC | libc::CLONE_NEWUTS).during("create the box's namespaces")?;
        enter_new().map(Self)
    }

    pub(super) fn add(&self) -> Result<OwnedFd> {
        let namespace = enter_new();
        enter(&self.0).and(namespace)
    }

    pub(super) fn socket(
        &self,
        namespace: Option<OwnedFd>,
        family: AddressFamily,
        kind: SocketType,
    ) -> Result<OwnedFd> {
        // All that the supervisor asks of netlink is who listens where.
        let protocol = (family == AddressFamily::NETLINK).then_some(netlink::SOCK_DIAG);
        let make = || {
            rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, protocol)
                .during("make a socket in the box")
        };
        let Some(namespace) = namespace else { return make() };
        let socket = enter(&namespace).and_then(|()| make());
        enter(&self.0).and(socket)
    }
}

pub(super) fn enter(namespace: &OwnedFd) -> Result<()> {
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
        .during("enter a network namespace")
}

pub(super) fn unshare(namespaces: i32) -> io::Result<()> {
    // SAFETY: callers pass namespace flags only, which leave memory and descriptors as they are.
    checked(unsafe { libc::unshare(namespaces) }).map(drop)
}

fn enter_new() -> Result<OwnedFd> {
    unshare(libc::CLONE_NEWNET).during("create a network namespace")?;
    let netlink = raise_loopback().during("bring up the box's loopback device")?;
    // A convenience that lets a root caller's servers bind port 80 with no capability.
    let _ = std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    const SIOCGSKNS: libc::Ioctl = 0x894C;
    // SAFETY: this request takes no argument and returns a new descriptor, which nothing else owns.
    unsafe {
        use std::os::fd::{AsRawFd, FromRawFd};
        let fd = checked(libc::ioctl(netlink.as_raw_fd(), SIOCGSKNS)).during("hold the network")?;
        Ok(OwnedFd::from_raw_fd(fd as i32))
    }
}

fn raise_loopback() -> io::Result<OwnedFd> {
    let socket = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        None,
    )?;
    let (index, up) = (LOOPBACK.to_ne_bytes(), (libc::IFF_UP as u32).to_ne_bytes());
    // `ifinfomsg`: family and type, index, flags, the flags to change.
    request(&socket, libc::RTM_NEWLINK, 0, &[[0; 4], index, up, up])?;
    // `ifaddrmsg`: family, prefix, flags, scope; index. Then the attribute IFA_LOCAL.
    let ([a, b], [c, d]) = (8u16.to_ne_bytes(), libc::IFA_LOCAL.to_ne_bytes());
    let address = [[libc::AF_INET as u8, 32, 0, 0], index, [a, b, c, d], GATEWAY.octets()];
    request(&socket, libc::RTM_NEWADDR, libc::NLM_F_CREATE, &address)?;
    Ok(socket)
}

fn request(socket: &OwnedFd, kind: u16, flags: i32, body: &[[u8; 4]; 4]) -> io::Result<()> {
    let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    let header = [&32u32.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]];
    rustix::net::send(
        socket,
        &[&header.concat(), body.as_flattened()].concat(),
        SendFlags::empty(),
    )?;
    // The acknowledgement is a header of four words, then a negated error number.
    let mut reply = [[0; 4]; 32];
    rustix::net::recv(socket, reply.as_flattened_mut(), RecvFlags::empty())?;
    match i32::from_ne_bytes(reply[4]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}
