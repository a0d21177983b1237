//! The host's real resolver and network.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use super::Dialler;
use crate::listeners::Listeners;

/// Uses the host's resolver and network.
pub struct SystemDialler;

impl Dialler for SystemDialler {
    fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        Ok((name, 0).to_socket_addrs()?.map(|found| found.ip()).collect())
    }

    fn is_own(&self, address: IpAddr) -> bool {
        let any: IpAddr = if address.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        // Connecting a datagram socket picks a source address and sends nothing.
        let source = UdpSocket::bind((any, 0))
            .and_then(|socket| socket.connect((address, 9)).and_then(|()| socket.local_addr()));
        source.is_ok_and(|source| source.ip() == address)
    }

    fn listens_locally(&self, port: u16) -> bool {
        static HOST: LazyLock<Option<Mutex<Listeners>>> =
            LazyLock::new(|| Listeners::of_host().ok().map(Mutex::new));
        HOST.as_ref().is_some_and(|host| host.lock().take(port).unwrap_or(false))
    }

    fn dial(&self, to: SocketAddr) -> BoxFuture<'static, io::Result<TcpStream>> {
        Box::pin(async move {
            let stream = TcpStream::connect(to).await?;
            stream.set_nodelay(true)?;
            Ok(stream)
        })
    }
}
