//! Published ports, which lead into the box, and Unix sockets, which lead out.

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::net::{AddressFamily, SocketType};
use septum_policy::{Capability, Network, Request};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream};

use crate::error::Stop;
use crate::subject::{Leases, Subject};
use crate::{Error, Furnishings, relay};

/// Listeners on the host, bound before the command starts.
#[derive(Default)]
pub struct Doors {
    published: Vec<(std::net::TcpListener, u16)>,
    sockets: Vec<(std::os::unix::net::UnixListener, PathBuf)>,
}

impl Doors {
    pub fn open(
        network: &Network,
        directory: &Path,
        furnishings: &mut Furnishings,
    ) -> Result<Self, Error> {
        let mut doors = Self::default();
        for &port in &network.publish {
            if doors.published.iter().all(|(_, earlier)| *earlier != port) {
                let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port));
                doors
                    .published
                    .push((listener.map_err(|source| Error::Publish { port, source })?, port));
            }
        }
        for path in &network.sockets {
            if doors.sockets.iter().all(|(_, earlier)| earlier != path) {
                let name = format!("socket-{}", doors.sockets.len());
                let listener = stand_in_for(path, directory, &name)
                    .map_err(|source| Error::Socket { path: path.clone(), source })?;
                furnishings.sockets.push((directory.join(name), path.clone()));
                doors.sockets.push((listener, path.clone()));
            }
        }
        Ok(doors)
    }

    pub fn is_empty(&self) -> bool {
        self.published.is_empty() && self.sockets.is_empty()
    }

    /// Must be called within the runtime.
    pub fn serve(self, subject: &Arc<Subject>) -> io::Result<()> {
        for (listener, port) in self.published {
            listener.set_nonblocking(true)?;
            let (listener, subject) = (TcpListener::from_std(listener)?, subject.clone());
            let request =
                Request::new(Capability::NetworkConnect, format!("publish:{port}"), "accept");
            tokio::spawn(async move {
                loop {
                    let (visitor, _) = next(|| listener.accept()).await;
                    admit(&subject, &request, enter(subject.clone(), visitor, port));
                }
            });
        }
        for (listener, path) in self.sockets {
            listener.set_nonblocking(true)?;
            let (listener, subject) = (UnixListener::from_std(listener)?, subject.clone());
            let resource = format!("unix:{}", path.display());
            let request = Request::new(Capability::NetworkConnect, resource, "connect");
            tokio::spawn(async move {
                loop {
                    let (client, _) = next(|| listener.accept()).await;
                    admit(&subject, &request, leave(client, path.clone()));
                }
            });
        }
        Ok(())
    }
}

/// The next connection. A listener fails only for want of descriptors or memory, which passes.
pub async fn next<T, F: Future<Output = io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        match accept().await {
            Ok(accepted) => return accepted,
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
}

fn stand_in_for(
    real: &Path,
    directory: &Path,
    name: &str,
) -> io::Result<std::os::unix::net::UnixListener> {
    if !real.metadata()?.file_type().is_socket() {
        return Err(io::Error::other("it is not a Unix socket"));
    }
    // A socket's address holds 107 bytes, and the directory's path may be longer.
    let directory = File::open(directory)?;
    let short = format!("/proc/self/fd/{}/{name}", directory.as_raw_fd());
    std::os::unix::net::UnixListener::bind(short)
}

/// Starts `work` if policy allows `request`, and ends it with the lease.
fn admit(
    subject: &Arc<Subject>,
    request: &Request,
    work: impl Future<Output = io::Result<()>> + Send + 'static,
) {
    let Ok(place) = subject.room.clone().try_acquire_owned() else { return };
    let (subject, request) = (subject.clone(), request.clone());
    tokio::spawn(async move {
        let (leases, _place) = (Leases::default(), place);
        subject.authorize(request, &leases).await?;
        subject.while_allowed(&leases, work).await;
        Ok::<_, Stop>(())
    });
}

async fn enter(subject: Arc<Subject>, visitor: TcpStream, port: u16) -> io::Result<()> {
    let connect = async |family, ip: IpAddr| {
        let socket = subject.socket(family, SocketType::STREAM)?;
        TcpSocket::from_std_stream(socket.into()).connect(SocketAddr::new(ip, port)).await
    };
    // Development servers often listen on one loopback address only.
    let server = match connect(AddressFamily::INET, Ipv4Addr::LOCALHOST.into()).await {
        Ok(server) => server,
        Err(_) => connect(AddressFamily::INET6, Ipv6Addr::LOCALHOST.into()).await?,
    };
    visitor.set_nodelay(true)?;
    server.set_nodelay(true)?;
    relay::splice(visitor, server).await
}

/// Only bytes pass: descriptors sent along with them are dropped.
async fn leave(mut client: UnixStream, path: PathBuf) -> io::Result<()> {
    let mut server = UnixStream::connect(path).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
