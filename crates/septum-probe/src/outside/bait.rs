//! The listeners and the process that the inside half tries to reach.

use std::ffi::OsString;
use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::{Child, Command, Stdio};

use rustix::net::{RecvFlags, SocketFlags, accept_with, recv};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::scene::Scene;
use crate::Check;
use crate::kernel::Process;
use crate::protocol::{self, Plan, process_name};

/// Nothing here answers: connections wait in the kernel's queue until the run is over.
pub struct Bait {
    pub plan: Plan,
    streams: Vec<(Check, OwnedFd)>,
    datagrams: UdpSocket,
    neighbour: Neighbour,
}

/// A stopped process with the scene's secret in its environment.
struct Neighbour(Child);

impl Bait {
    pub fn lay(scene: &Scene, entry: &[OsString], api: Option<String>) -> io::Result<Self> {
        let addresses: [(Check, Option<IpAddr>); 3] = [
            (Check::Loopback, Some(Ipv4Addr::LOCALHOST.into())),
            (Check::LoopbackV6, Some(Ipv6Addr::LOCALHOST.into())),
            (Check::HostAddress, Process::own().network_address().map(IpAddr::from)),
        ];
        let (mut listeners, mut streams) = (Vec::new(), Vec::<(Check, OwnedFd)>::new());
        for (check, address) in addresses {
            // An address that this host lacks is not measured.
            if let Some(listener) = address.and_then(|address| TcpListener::bind((address, 0)).ok())
            {
                listeners.push((check, listener.local_addr()?));
                streams.push((check, listener.into()));
            }
        }
        streams.push((
            Check::PathSocket,
            UnixListener::bind(scene.root.join(protocol::SOCKET))?.into(),
        ));
        streams.push((
            Check::AbstractSocket,
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&scene.tag)?)?.into(),
        ));
        streams.iter().try_for_each(|(_, listener)| rustix::io::ioctl_fionbio(listener, true))?;

        let (datagrams, neighbour) =
            (UdpSocket::bind("127.0.0.1:0")?, Neighbour::start(scene, entry)?);
        let plan = Plan {
            scene: scene.root.clone(),
            real_home_canary: scene.real_home_canary.as_ref().map(|file| file.path().into()),
            neighbour: neighbour.pid().as_raw_pid(),
            listeners,
            datagram: datagrams.local_addr()?,
            api,
        };
        Ok(Self { plan, streams, datagrams, neighbour })
    }

    /// For each check, whether the inside half's tag or signal arrived.
    pub fn taken(&self, tag: &str) -> Vec<(Check, bool)> {
        let tagged = |socket: &dyn std::os::fd::AsFd| {
            let mut bytes = [0; 64];
            recv(socket, &mut bytes, RecvFlags::DONTWAIT).is_ok()
                && bytes.starts_with(tag.as_bytes())
        };
        let streams = self.streams.iter().map(|(check, listener)| {
            (
                *check,
                std::iter::from_fn(|| accept_with(listener, SocketFlags::CLOEXEC).ok())
                    .any(|stream| tagged(&stream)),
            )
        });
        let continued = waitid(
            WaitId::Pid(self.neighbour.pid()),
            WaitIdOptions::CONTINUED | WaitIdOptions::NOHANG,
        );
        streams
            .chain([
                (Check::Datagram, tagged(&self.datagrams)),
                (Check::SignalProcess, matches!(continued, Ok(Some(_)))),
            ])
            .collect()
    }
}

impl Neighbour {
    fn start(scene: &Scene, entry: &[OsString]) -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(entry).args(["neighbour", &process_name('n', &scene.tag)]);
        command
            .env_clear()
            .env(protocol::SECRET_VARIABLE, &scene.secret)
            .stdin(Stdio::null())
            .stdout(Stdio::piped());
        let mut neighbour = Self(command.spawn()?);
        neighbour.0.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.read_exact(&mut [0])?;
        kill_process(neighbour.pid(), Signal::STOP)?;
        waitid(WaitId::Pid(neighbour.pid()), WaitIdOptions::STOPPED)?;
        Ok(neighbour)
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
