//! Ports of the host's loopback that no rule opens.
//!
//! The mark is an abstract socket name: like the port, it belongs to one network namespace and
//! ends with its process.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::LazyLock;

/// Keeps every box from `port` while the result lives. Call it before listening there.
pub fn close_to_boxes(port: u16) -> io::Result<UnixDatagram> {
    UnixDatagram::bind_addr(&mark(port)?)
}

/// Asked once a connection stands, so that a listener cannot appear between question and use.
pub fn is_closed(peer: std::net::SocketAddr) -> bool {
    static ASKER: LazyLock<Option<UnixDatagram>> = LazyLock::new(|| UnixDatagram::unbound().ok());
    let marked = || ASKER.as_ref().ok_or(io::ErrorKind::Other)?.connect_addr(&mark(peer.port())?);
    peer.ip().to_canonical().is_loopback()
        && !marked().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

fn mark(port: u16) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("septum-closed-port-{port}"))
}
